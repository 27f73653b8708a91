package engine

import (
	"bytes"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
)

// maxHops is how many channels a message may cross before it counts as looping.
const maxHops = 16

// An inbound is the receiving end of one connection.
type inbound struct {
	session         *Session
	seq             *sequence
	sender          wire.StoreID
	received, taken uint64 // in units of wire.Cost
	skew            int64  // our clock less the sender's, in microseconds

	// While the channel is paused, what has come waits here, in order.
	waiting   []*wire.Batch
	paused    string
	blockedOn *queue // the full queue that paused it, if that is the cause

	message wire.Message
}

func (s *Session) attachInbound(seq *sequence, sender wire.StoreID) error {
	s.link = &inbound{session: s, seq: seq, sender: sender}
	if sender == (wire.StoreID{}) {
		return wire.Errorf(wire.ProtocolError, "the sender gave no store identity")
	}
	// The sender will delete messages on this word, so it must be synced.
	s.peer.Send(&wire.Opened{Store: s.e.log.ID(), Last: seq.last, Sender: seq.partnerStore}, s.e.written)
	return nil
}

func (in *inbound) detach() {
	e := in.session.e
	e.paused = slices.DeleteFunc(e.paused, func(other *inbound) bool { return other == in })
	e.disown(in.seq)
}

func (in *inbound) handle(f wire.Frame) error {
	b, ok := f.(*wire.Batch)
	if !ok {
		return wire.Unexpected(f)
	}
	if len(b.Messages) == 0 {
		return wire.Errorf(wire.ProtocolError, "a batch is empty")
	}
	for _, content := range b.Messages {
		if in.received-in.taken >= wire.Window {
			return wire.Errorf(wire.ProtocolError, "the sender has overrun its window")
		}
		in.received += wire.Cost(content)
	}
	in.skew = in.session.e.env.Now().UnixMicro() - b.Now
	if len(in.waiting) == 0 {
		if err := in.take(b); err != nil || len(b.Messages) == 0 {
			return err
		}
		in.session.e.paused = append(in.session.e.paused, in)
	}
	kept := &wire.Batch{Follows: b.Follows, First: b.First}
	for _, content := range b.Messages {
		kept.Messages = append(kept.Messages, bytes.Clone(content))
	}
	in.waiting = append(in.waiting, kept)
	return nil
}

// take commits as much of b as it can, with its last position in the same
// record, and leaves the rest in b.
func (in *inbound) take(b *wire.Batch) (err error) {
	s, state := in.session, in.seq.sequenceState
	if b.Follows != state.last || b.First.Number <= state.last.Number {
		return wire.Errorf(wire.ProtocolError, "a batch does not follow the last one received")
	}
	var blocked error
	takenBefore, rest := in.taken, b.Messages
	for ; len(rest) > 0; rest = rest[1:] {
		if s.e.codec.Decode(rest[0], &in.message) != nil || in.message.Check() != nil {
			err = wire.Errorf(wire.ProtocolError, "a message in a batch is malformed")
			break
		}
		if blocked = in.deliver(&in.message); blocked != nil {
			break
		}
		if in.taken += wire.Cost(rest[0]); in.message.Persistent {
			b.Follows = b.First
			b.First.Number++
		}
	}
	b.Messages = b.Messages[:copy(b.Messages, rest)]
	if b.Follows != state.last {
		state.last, state.partnerStore = b.Follows, in.sender
		s.e.do(&opSequence{state})
	}
	s.commit()

	wasPaused := in.paused
	if in.paused = ""; blocked != nil {
		in.paused = blocked.Error()
	}
	if in.taken != takenBefore || in.paused != wasPaused {
		s.peer.Send(&wire.Confirm{Last: state.last, Taken: in.taken, Paused: in.paused}, s.written)
	}
	return err
}

// deliver puts m where it is going, or on the dead-letter queue if it can never
// get there. An error means that it must wait.
func (in *inbound) deliver(m *wire.Message) error {
	e := in.session.e
	if m.Hops == 0 {
		m.Origin = in.seq.key.partner // the one claim that can be checked
	}
	m.Hops = min(m.Hops, maxHops) + 1
	if m.Expiry != 0 {
		m.Expiry = max(m.Expiry+in.skew, 1)
	}
	destination := m.Destination
	p, err := in.stage(m)
	return e.publishOrDeadLetter(p, err, m, destination)
}

func (in *inbound) stage(m *wire.Message) (place, error) {
	in.blockedOn = nil
	route, err := in.session.route(m.Destination)
	if err != nil {
		return place{}, err
	}
	if route.destination != "" && m.Hops >= maxHops {
		return place{}, wire.Errorf(wire.TooManyHops, "the message has crossed %d channels without arriving: look for a loop in the routes to %s", maxHops, m.Destination)
	}
	m.Destination = route.destination
	p, err := in.session.e.stage(route.queue, m)
	if wire.ReasonOf(err) == wire.QueueFull {
		in.blockedOn = route.queue
	}
	return p, err
}

// retryPaused lets each paused channel take what it now can.
func (e *Engine) retryPaused() {
	paused := e.paused
	e.paused = nil
	for _, in := range paused {
		if err := in.retry(); err != nil {
			in.session.fail(err)
		} else if len(in.waiting) > 0 {
			e.paused = append(e.paused, in)
		}
	}
}

func (in *inbound) retry() error {
	if in.blockedOn != nil && in.blockedOn.full() {
		return nil
	}
	for len(in.waiting) > 0 {
		if err := in.take(in.waiting[0]); err != nil || len(in.waiting[0].Messages) > 0 {
			return err
		}
		in.waiting[0], in.waiting = nil, in.waiting[1:]
	}
	return nil
}
