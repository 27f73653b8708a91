package amqp

import (
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// A consumer is a link on which a client receives.
type consumer struct {
	*link
	source source
	stream *stream // which is source, unless the link browses
	// presettles says that a message is removed as it is sent.
	presettles bool
	// usual is the outcome of a delivery that the client settles with none.
	usual frame.State

	// These count a message from when it joins the session's outgoing.
	deliveries, credit uint32
	outgoing           int
	drains, echoes     bool // the client is owed a flow
}

// A source is where a consumer's messages come from.
type source interface {
	// delivered takes a message from qmgr, which is valid until it returns.
	delivered(d *wire.Delivery)
	// refill asks for as many as the consumer has credit for.
	refill()
	// asked says that the client has given credit, or asked for a drain.
	asked()
	// dry reports whether a drain has had all that there is.
	dry() bool
	close(died bool)
}

// attachConsumer returns the source, if it does not refuse it.
func (l *link) attachConsumer(a frame.Attach) (codec.Value, error) {
	if a.Source == nil {
		return l.resumeSubscription(a)
	}
	t, err := frame.ReadTerminus(a.Source)
	if err != nil {
		return nil, err
	}
	source := a.Source
	if t.Dynamic {
		err = l.makeDynamic(&t)
		source = t.Encode()
	}
	if err == nil {
		err = l.consume(a, t)
	}
	if err != nil {
		return nil, err
	}
	return source, nil
}

func (l *link) consume(a frame.Attach, t frame.Terminus) error {
	address := addressIn(t)
	_, isTopic := topic.In(address)
	where, err := l.c.selectorOf(t, isTopic)
	switch {
	case err != nil:
		return err
	case t.Kind != codec.Source || address == "":
		return frame.Errorf(frame.InvalidField, "the link's source has no address: give a queue or a topic")
	case isTopic:
		address, err = l.subscribe(a.Name, t, address, where)
		where = ""
	}
	if err != nil {
		return err
	}
	k := &consumer{link: l, presettles: a.SendMode == frame.Settled}
	k.usual, err = frame.ReadState(t.DefaultOutcome)
	if err != nil {
		return err
	}
	if t.Copies && !isTopic {
		return k.browse(address, where)
	}
	return k.receive(address, where)
}

func (k *consumer) flow(f frame.Flow) {
	if f.Transactional {
		k.fail(frame.Errorf(frame.NotImplemented,
			"messages cannot be acquired in a transaction: receive them outside it, and accept them in it"))
		return
	}
	k.credit = remaining(f.Credit, f.DeliveryCount, k.deliveries)
	k.drains = f.Drain
	k.echoes = k.echoes || f.Echo
	k.source.asked()
	k.advance()
}

// advance follows any change: it asks for more messages, and sends any flow that has come due.
func (k *consumer) advance() {
	if k.released {
		return
	}
	k.source.refill()
	if k.outgoing > 0 { // a flow must not count a message that the client has yet to be sent
		return
	}
	drained := k.drains && (k.credit == 0 || k.source.dry())
	if !drained && !k.echoes {
		return
	}
	if drained {
		k.deliveries += k.credit
		k.credit = 0
	}
	k.session.writeFlow(frame.Flow{
		OfLink: true, Handle: k.handle, DeliveryCount: k.deliveries, Credit: k.credit, Drain: k.drains,
	})
	k.drains = k.drains && !drained
	k.echoes = false
}

func (k *consumer) release(died bool) {
	k.source.close(died)
	k.session.forget(k)
}
