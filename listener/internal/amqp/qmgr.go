package amqp

import (
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// A host is the gateway.Duplex that runs a connection.
type host interface {
	Connect(user, password string) (manager string, err error)
	Welcome() wire.Welcome
	Send(f wire.Frame)
	Await(done func() bool) error
	After(wait time.Duration, do func())
	Excuse()
}

// number returns a new one for a request to qmgr.
func (c *connection) number() uint64 {
	c.lastRequest++
	return c.lastRequest
}

// ask sends a request that has the last number, and has its Done passed to a function.
func (c *connection) ask(f wire.Frame, answered func(refusal error)) {
	c.asked[c.lastRequest] = answered
	c.host.Send(f)
}

// await is ask for the goroutine that reads the client, which can wait.
func (c *connection) await(f wire.Frame) error {
	var refusal error
	answered := false
	c.ask(f, func(err error) {
		refusal = err
		answered = true
	})
	err := c.host.Await(func() bool { return answered })
	if err != nil {
		return err
	}
	return refusal
}

// catchUp returns once all earlier requests have been answered, and what they did is synced.
func (c *connection) catchUp() error { return c.await(&wire.Flush{Request: c.number()}) }

// openQueue asks for a handle, which the caller must close.
func (c *connection) openQueue(f wire.OpenQueue) (wire.Handle, error) {
	f.Request = c.number()
	err := c.await(&f)
	if err != nil {
		return wire.Handle{}, err
	}
	c.allowed = users
	return c.granted, nil
}

func (c *connection) closeHandle(handle uint64) {
	c.host.Send(&wire.Close{Request: c.number(), Stream: handle})
}

// Hear implements gateway.Machine.
func (c *connection) Hear(f wire.Frame) error {
	switch f := f.(type) {
	case *wire.Stored:
		c.allowed = users
		c.answerPut(f.Request, nil)
	case *wire.Handle:
		c.granted = *f
		c.answer(f.Request, nil)
	case *wire.Done:
		c.answer(f.Request, f.Err())
	case *wire.Delivery:
		c.withConsumer(f.Request, func(k *consumer) { k.source.delivered(f) })
	case *wire.Drained:
		c.withConsumer(f.Request, func(k *consumer) { k.stream.drained(f.Messages) })
	case *wire.OnDemand:
		c.withConsumer(f.Request, func(k *consumer) { k.stream.onDemand = true })
	case *wire.Chunk:
		c.chunk = f.Data
		c.answer(f.Request, nil)
		c.chunk = nil
	default:
		return wire.Unexpected(f)
	}
	return c.failure
}

func (c *connection) answer(request uint64, refusal error) {
	answered, waits := c.asked[request]
	if !waits {
		c.answerPut(request, refusal)
		return
	}
	delete(c.asked, request)
	answered(refusal)
}

// withConsumer does nothing for one that has been closed, whose last messages qmgr takes back.
func (c *connection) withConsumer(request uint64, do func(*consumer)) {
	k := c.consumers[request]
	if k != nil {
		do(k)
		k.advance()
	}
}

// endsConnection reports whether an error is the manager's going. That is never told as the failure of a link
// or a message, since clients look for another replica only when their connection ends.
func endsConnection(err error) bool {
	return err != nil && frame.ErrorOf(err).Condition == frame.Forced
}
