package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/bargemq/barge/ipc/wire"
)

const maxUnconfirmed = 1 << 16

// A Pipeline puts messages to one address without waiting for each, so that many
// share a sync. They are stored in order and with no gap: once the manager has
// refused one, it refuses the rest. Use a Pipeline from one goroutine.
type Pipeline struct {
	call        *call
	put         wire.Put
	unconfirmed int
	closed      bool
}

var errPipelineClosed = errors.New("the pipeline has been closed")

// Pipeline starts a pipeline to an address.
func (c *Conn) Pipeline(address string, options ...PutOption) *Pipeline {
	p := &Pipeline{call: c.open(), put: *newPut(address, options)}
	p.put.Request, p.put.Pipeline = p.call.request, p.call.request
	return p
}

// Send starts a put, and waits only if the connection is congested. The caller
// may reuse m's memory at once. After an error, m was not sent.
func (p *Pipeline) Send(ctx context.Context, m Message) error {
	if p.closed {
		return errPipelineClosed
	}
	if p.unconfirmed == maxUnconfirmed {
		return fmt.Errorf("%d puts are unconfirmed, which is the limit: call Confirm", maxUnconfirmed)
	}
	if err := m.encodeInto(&p.put); err != nil {
		return err
	}
	if err := p.call.conn.awaitRoom(ctx); err != nil {
		return err
	}
	p.call.conn.writer.Send(&p.put)
	p.unconfirmed++
	return nil
}

// Unconfirmed returns how many puts Confirm has yet to report on.
func (p *Pipeline) Unconfirmed() int { return p.unconfirmed }

// Confirm waits for the outcome of the oldest unconfirmed put. If it is
// [ErrOutcomeUnknown], that put stays the oldest.
func (p *Pipeline) Confirm(ctx context.Context) (ID, error) {
	if p.closed {
		return ID{}, errPipelineClosed
	}
	if p.unconfirmed == 0 {
		return ID{}, errors.New("no put is waiting to be confirmed")
	}
	answer, err := p.call.next(ctx)
	if err != nil {
		return ID{}, outcomeUnknown(err)
	}
	p.unconfirmed--
	return answer.id, answer.err
}

// Close lets go of the pipeline. Puts that are unconfirmed may yet be stored.
func (p *Pipeline) Close() {
	p.closed = true
	p.call.conn.writer.Send(&wire.Close{Request: p.call.request, Stream: p.call.request})
	p.call.conn.forget(p.call)
}
