package amqp

import (
	"cmp"
	"crypto/rand"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/amqp/message"
)

// A link is a producer's or a consumer's, unless it has been refused.
type link struct {
	c        *connection
	session  *session
	handle   uint32
	producer *producer
	consumer *consumer

	// keeps is qmgr's handle to the link's temporary queue or subscription, or 0.
	keeps uint64
	// durable says that the subscription is deleted if the client closes the link, rather than only detaching it.
	durable bool

	released bool // it has nothing more of qmgr's
	detached bool // Barge has sent its detach
}

// attach returns only an error that ends more than the link.
func (s *session) attach(fields *codec.Fields) error {
	c := s.c
	a, err := frame.ReadAttach(fields)
	switch {
	case err != nil:
		return err
	case s.links[a.Handle] != nil:
		return frame.Errorf(frame.HandleInUse, "a link has handle %d already: use another", a.Handle)
	case len(a.Name) > maxName:
		return frame.Errorf(frame.InvalidField, "a link's name has %d bytes: use at most %d", len(a.Name), maxName)
	}
	refusal := c.admit(c.links, c.allowed.open, "links")
	if c.links >= 2*c.allowed.open { // it is not detaching those that it is refused
		return refusal
	}
	l := &link{c: c, session: s, handle: a.Handle}
	s.links[a.Handle] = l
	c.links++

	answer := a
	answer.Receives = !a.Receives
	answer.DeliveryCount = 0
	if a.Receives {
		answer.Source = nil
	} else {
		answer.Target = nil
		answer.SettlesSecond = false
	}
	switch {
	case refusal != nil:
	case a.Receives:
		answer.Source, refusal = l.attachConsumer(a)
	default:
		answer.Target, refusal = l.attachProducer(a)
	}
	if endsConnection(refusal) {
		return refusal
	}
	s.write(answer)
	l.fail(refusal)
	if l.producer != nil {
		l.producer.topUp()
	}
	return nil
}

// addressIn returns Barge's for a terminus that is not dynamic.
func addressIn(t frame.Terminus) string {
	return message.AddressOf(t.Address, t.Capabilities.Has("topic") || t.Capabilities.Has(temporaryTopic))
}

const temporaryTopic = "temporary-topic"

// makeDynamic gives t the address of a new temporary queue or topic. A queue's names its manager,
// so that it means the same everywhere. It lasts as long as the link.
func (l *link) makeDynamic(t *frame.Terminus) error {
	if t.Capabilities.Has(temporaryTopic) {
		t.Address = topic.Address("temporary/" + rand.Text())
		return nil
	}
	h, err := l.c.openQueue(wire.OpenQueue{Access: wire.ToDeliver, ForReplies: true})
	l.keeps = h.Request
	t.Address = h.Queue + "@" + l.c.writer.Manager
	return err
}

// fail ends the link, unless there is no cause.
func (l *link) fail(cause error) {
	switch {
	case cause == nil:
	case endsConnection(cause):
		l.c.fail(cause)
	default:
		l.doomWorkInHand()
		l.release(false)
		l.writeDetach(!l.durable, cause)
		l.session.send()
	}
}

// doomWorkInHand is for a link that Barge is ending. A program may be at work on a message that is about to be
// given back, and Qpid JMS will not tell of that once it has seen the detach.
func (l *link) doomWorkInHand() {
	if l.released || l.consumer == nil || l.session.oldestTagOf(l.consumer) == 0 {
		return
	}
	for _, tx := range l.c.transactions {
		if tx.coordinator.producer.session == l.session {
			tx.doom(errEnded)
		}
	}
}

// detach answers the client's once all that it did has been answered and synced.
func (s *session) detach(fields *codec.Fields) error {
	d, err := frame.ReadDetach(fields)
	if err != nil {
		return err
	}
	_, err = s.linkAt(d.Handle)
	if err != nil {
		return err
	}
	l := s.links[d.Handle]
	var refusal error
	if d.Closed && l.durable && !l.released {
		refusal = l.unsubscribe()
	}
	l.release(false)
	s.send()
	err = s.c.catchUp()
	if err != nil || endsConnection(refusal) {
		return cmp.Or(err, refusal)
	}
	l.writeDetach(d.Closed, refusal)
	delete(s.links, d.Handle)
	s.c.links--
	return nil
}

func (l *link) writeDetach(closed bool, cause error) {
	if l.audible() {
		l.detached = true
		l.session.write(frame.Detach{Handle: l.handle, Closed: closed, Err: cause})
	}
}

// audible reports whether the client may still be told of the link and its deliveries.
func (l *link) audible() bool { return !l.detached && !l.session.ended }

// release gives back all that the link has.
func (l *link) release(died bool) {
	if l.released {
		return
	}
	l.released = true
	if l.consumer != nil {
		l.consumer.release(died)
	}
	if l.producer != nil {
		l.producer.release()
	}
	if l.keeps != 0 {
		l.c.closeHandle(l.keeps)
	}
}
