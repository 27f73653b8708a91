package amqp

import (
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// A producer is a link on which a client sends: messages or, to a coordinator, requests about transactions.
type producer struct {
	*link
	address     string // empty if each message has its own
	coordinator *coordinator

	deliveries uint32
	credit     uint32
	unanswered uint32
	unfinished *incoming
}

// attachProducer returns the target, if it does not refuse it.
func (l *link) attachProducer(a frame.Attach) (codec.Value, error) {
	t, err := frame.ReadTerminus(a.Target)
	if err != nil {
		return nil, err
	}
	p := &producer{link: l, address: addressIn(t), deliveries: a.DeliveryCount}
	target := a.Target
	switch {
	case t.Kind == codec.Coordinator:
		p.coordinator, err = newCoordinator(p, t)
		target = frame.LocalCoordinator()
		l.session.transacted = true
	case t.Kind != codec.Target:
		err = frame.Errorf(frame.InvalidField, "the link has no target: give one, with an address or without")
	case t.Dynamic:
		err = l.makeDynamic(&t)
		p.address = t.Address
		target = t.Encode()
	case p.address != "":
		err = p.checkAddress()
	}
	if err != nil {
		return nil, err
	}
	l.producer = p
	return target, nil
}

// checkAddress refuses early what every put would be refused for. If it is a model's, that makes a queue.
func (p *producer) checkAddress() error {
	h, err := p.c.openQueue(wire.OpenQueue{Queue: p.address, Access: wire.ToDeliver})
	if err != nil {
		return err
	}
	p.address = h.Queue
	if h.Temporary {
		p.keeps = h.Request
	} else {
		p.c.closeHandle(h.Request)
	}
	return nil
}

// flow takes a client's, which has used up its credit if it has moved its count on.
func (p *producer) flow(f frame.Flow) {
	if int32(f.DeliveryCount-p.deliveries) > 0 && p.unfinished == nil {
		p.credit = remaining(p.credit, p.deliveries, f.DeliveryCount)
		p.deliveries = f.DeliveryCount
	}
	if f.Echo {
		p.writeFlow()
	}
	p.topUp()
}

// topUp gives credit in lumps, since each costs the client a frame.
func (p *producer) topUp() {
	const lump = producerCredit / 4
	room := producerCredit - p.unanswered
	if !p.released && room > p.credit && (room-p.credit >= lump || p.credit == 0 && p.unanswered == 0) {
		p.credit = room
		p.writeFlow()
	}
}

func (p *producer) writeFlow() {
	p.session.writeFlow(frame.Flow{OfLink: true, Handle: p.handle, DeliveryCount: p.deliveries, Credit: p.credit})
}

// transfer returns only an error that ends the link.
func (p *producer) transfer(t frame.Transfer, payload []byte) error {
	in := p.unfinished
	switch {
	case in != nil && t.HasID && t.ID != in.id:
		return frame.Errorf(frame.IllegalState, "delivery %d began before %d had ended: finish each first", t.ID, in.id)
	case in != nil:
		in.add(t, payload)
		return nil
	case !t.HasID:
		return frame.Errorf(frame.InvalidField, "the first frame of a message has no delivery-id: give it one")
	case p.credit == 0:
		return frame.Errorf(frame.TransferLimitExceeded, "a message was sent with no credit: wait for Barge's flow")
	case t.Format != 0:
		return frame.Errorf(frame.NotImplemented,
			"message-format %#x is not AMQP's own: use 0, and no batches", t.Format)
	}
	p.deliveries++
	p.credit--
	p.unanswered++
	d := receipt{producer: p, id: t.ID, settled: t.Settled, txID: t.Tx}
	switch {
	case t.Aborted:
		p.answered()
	case t.More:
		return p.beginIncoming(d, payload)
	default:
		d.take(payload)
	}
	return nil
}

func (p *producer) answered() {
	p.unanswered--
	p.topUp()
}

func (p *producer) release() {
	if p.unfinished != nil {
		p.unfinished.abandon()
	}
	if p.coordinator != nil {
		p.coordinator.rollBackAll()
	}
}

// A receipt is a delivery from a client, which is owed its outcome.
type receipt struct {
	producer *producer
	id       uint32
	settled  bool // so the client will not hear of it
	txID     uint64
}

// tell gives the outcome.
func (d receipt) tell(state frame.State) {
	p := d.producer
	switch {
	case endsConnection(state.Err):
		p.c.fail(state.Err)
	case d.settled:
		p.fail(state.Err)
	case p.audible():
		p.c.out.settle(p.session.channel, true, d.id, state)
	}
	p.answered()
}

// conclude accepts the delivery, or rejects it and dooms its transaction.
func (d receipt) conclude(refusal error) {
	state := frame.State{Outcome: codec.Accepted, Tx: d.txID, Err: refusal}
	if refusal != nil {
		state.Outcome = codec.Rejected
		d.producer.c.transactions[d.txID].doom(refusal)
	}
	d.tell(state)
}
