package engine

import (
	"bytes"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
)

// An inbound is the receiving end of one connection.
type inbound struct {
	session         *Session
	seq             *sequence
	sender          wire.StoreID
	received, taken uint64 // in units of wire.Cost
	skew            int64  // our clock less the sender's, in microseconds

	// While the channel is paused, what has come waits here, in order.
	waiting []wire.Frame // batches and parts
	paused  string
	crowded bool
	// stillBlocked, if set, says cheaply that another try would fail too.
	stillBlocked func() bool

	resumed, stopping, final bool

	believed map[string]bool // by origin
	message  wire.Message
}

func (s *Session) attachInbound(seq *sequence, sender wire.StoreID) error {
	s.link = &inbound{session: s, seq: seq, sender: sender, believed: map[string]bool{}}
	if sender == (wire.StoreID{}) {
		return wire.Errorf(wire.ProtocolError, "the sender gave no store identity")
	}
	// The sender will delete messages on this word, so it must be synced.
	s.peer.Send(&wire.Opened{Store: s.e.log.ID(), Last: seq.last, Sender: seq.partnerStore, Partials: seq.describePartials()}, s.e.written)
	return nil
}

func (in *inbound) detach() {
	in.dropWaiting()
	in.session.e.disown(in.seq)
}

// dropWaiting loses only non-persistent messages, since the sender has the rest.
func (in *inbound) dropWaiting() {
	e, lost := in.session.e, 0
	for _, f := range in.waiting {
		if b, isBatch := f.(*wire.Batch); isBatch {
			lost += len(slices.DeleteFunc(b.Messages, func(content []byte) bool { return e.peek(content).Persistent }))
		}
	}
	if e.unpause(in); lost > 0 {
		e.purged += int64(lost)
		e.purgeLog.Warn().Str("channel", in.seq.key.channel).Str("partner", in.seq.key.partner).Int("messages", lost).
			Msg("dropped non-persistent messages that were waiting for room when their link ended")
	}
	in.waiting = nil
}

func (e *Engine) unpause(in *inbound) {
	e.paused = slices.DeleteFunc(e.paused, func(other *inbound) bool { return other == in })
}

func (in *inbound) handle(f wire.Frame) (err error) {
	if in.final {
		return wire.Unexpected(f)
	}
	switch f := f.(type) {
	case *wire.Resumed:
		if in.resumed = true; in.stopping {
			in.confirm()
		}
		return nil
	case *wire.Finish:
		in.finishNow()
		return nil
	case *wire.Batch:
		in.skew = in.session.e.now().UnixMicro() - f.Now
		err = in.count(f.Messages...)
	case *wire.Part:
		if len(f.Data) == 0 {
			in.abandon(f.Cargo)
			return nil
		}
		err = in.count(f.Data)
	default:
		err = wire.Unexpected(f)
	}
	if err != nil {
		return err
	}
	if len(in.waiting) == 0 {
		if taken, err := in.take(f); taken || err != nil {
			return err
		}
		in.session.e.paused = append(in.session.e.paused, in)
	}
	in.waiting = append(in.waiting, ownCopy(f))
	return nil
}

// count charges what has come to the window.
func (in *inbound) count(contents ...[]byte) error {
	if len(contents) == 0 {
		return wire.Errorf(wire.ProtocolError, "a batch is empty")
	}
	for _, content := range contents {
		if in.received-in.taken >= wire.Window {
			return wire.Errorf(wire.ProtocolError, "the sender has overrun its window")
		}
		in.received += wire.Cost(content)
	}
	return nil
}

func ownCopy(f wire.Frame) wire.Frame {
	if part, isPart := f.(*wire.Part); isPart {
		return &wire.Part{Cargo: part.Cargo, Index: part.Index, Data: bytes.Clone(part.Data)}
	}
	b := f.(*wire.Batch)
	kept := &wire.Batch{Follows: b.Follows, First: b.First}
	for _, content := range b.Messages {
		kept.Messages = append(kept.Messages, bytes.Clone(content))
	}
	return kept
}

// take commits as much of a batch or a part as it can, and reports whether that was all.
func (in *inbound) take(f wire.Frame) (taken bool, err error) {
	takenBefore, wasPaused := in.taken, in.paused
	var blocked error
	if part, isPart := f.(*wire.Part); isPart {
		blocked, err = in.takePart(part)
	} else {
		blocked, err = in.takeBatch(f.(*wire.Batch))
	}
	in.crowded = wire.ReasonOf(blocked) == wire.NoSpace && in.partialsFillTheDisk()
	if in.paused = ""; blocked != nil {
		in.paused = blocked.Error()
	}
	if in.session.commit(); in.taken != takenBefore || in.paused != wasPaused {
		in.confirm()
	}
	return blocked == nil, err
}

func (in *inbound) confirm() {
	s := in.session
	s.commit()
	s.peer.Send(&wire.Confirm{Last: in.seq.last, Taken: in.taken, Paused: in.paused, Crowded: in.crowded, Stopping: in.stopping, Final: in.final}, s.written)
}

// takeBatch adds messages to the commit, with the last one's position, and leaves in b those that must wait.
func (in *inbound) takeBatch(b *wire.Batch) (blocked, err error) {
	e, state, m := in.session.e, in.seq.sequenceState, &in.message
	if b.Follows != state.last || b.First.Number <= state.last.Number {
		return nil, wire.Errorf(wire.ProtocolError, "a batch does not follow the last one received")
	}
	rest := b.Messages
	for ; len(rest) > 0; rest = rest[1:] {
		malformed := e.codec.Decode(rest[0], m) != nil || m.Check() != nil
		positioned, theirCargo := m.Persistent, m.Cargo
		if malformed || !in.claimCargo(m) {
			err = wire.Errorf(wire.ProtocolError, "a message in a batch is malformed")
			break
		}
		if blocked = in.deliver(m); blocked != nil {
			break
		}
		in.dropPartial(theirCargo)
		if in.taken += wire.Cost(rest[0]); positioned {
			b.Follows = b.First
			b.First.Number++
		}
	}
	in.seq.flow.add(e.now(), len(b.Messages)-len(rest))
	b.Messages = b.Messages[:copy(b.Messages, rest)]
	if b.Follows != state.last {
		state.last, state.partnerStore = b.Follows, in.sender
		e.do(&opSequence{state})
	}
	return blocked, err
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
	if in.stillBlocked != nil && in.stillBlocked() {
		return nil
	}
	for len(in.waiting) > 0 {
		if taken, err := in.take(in.waiting[0]); err != nil || !taken {
			return err
		}
		in.waiting[0], in.waiting = nil, in.waiting[1:]
	}
	return nil
}
