package gateway

import (
	"cmp"
	"errors"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A relayer passes what qmgr says to a session's Output.
type relayer struct {
	*Session
	reader  *wire.Reader
	decoder codec.Codec
	message wire.Message
	written []written // and not yet flushed
	due     []step
}

type written struct {
	sub  *Subscription
	tag  uint64
	size int
}

var (
	errFinished = errors.New("the last step has been answered")
	errQmgrGone = wire.Errorf(wire.ConnectionBroken, "the manager has stopped or restarted: connect again; "+
		"a frame that has had no receipt may or may not have taken effect")
)

// relay runs until the ledger's last step or a failure, and returns the error
// that it sent. It goes on when the client cannot be written to, since the last
// requests of one that has left are still to be carried out.
func (s *Session) relay() error {
	defer s.contain()
	r := &relayer{Session: s, reader: wire.NewLeanReader(s.qmgr)}
	for {
		if err := r.relayBatch(); err != nil {
			return s.failure
		}
	}
}

// relayBatch waits for a frame, passes on all that have arrived, and flushes.
func (r *relayer) relayBatch() error {
	f, err := r.reader.Next()
	r.writing.Lock()
	defer r.writing.Unlock()
	if err != nil {
		err = cmp.Or[error](r.whyStopped(), errQmgrGone)
	} else {
		err = r.passOnArrived(f)
	}
	if err != nil {
		r.limitWrites(farewellTime)
		r.fail("", err)
	}
	r.flush()
	return err
}

// passOnArrived takes f and the frames that arrived with it.
func (r *relayer) passOnArrived(f wire.Frame) error {
	for {
		err := r.passOn(f)
		if err != nil || !r.reader.Ready() {
			return err
		}
		f, err = r.reader.Next()
		if err != nil {
			return err
		}
	}
}

func (r *relayer) passOn(f wire.Frame) error {
	if d, ok := f.(*wire.Delivery); ok {
		return r.deliver(d)
	}
	if err := r.note(f); err != nil {
		return err
	}
	return r.report()
}

// note enters one of qmgr's answers in the ledger.
func (r *relayer) note(f wire.Frame) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch f := f.(type) {
	case *wire.Stored:
		r.allowed = users
		r.noteID(f)
		r.answer(f.Request, nil)
		r.stored(f.Request)
	case *wire.Done:
		if f.Request == 0 {
			return f.Err()
		}
		r.answer(f.Request, f.Err())
	case *wire.Handle:
		r.noteHandle(f)
	case *wire.OnDemand:
		if sub, ok := r.streams[f.Request]; ok {
			sub.onDemand = true
			r.writer.Send(&wire.Credit{Stream: sub.stream, Demand: sub.takeDemand()})
		}
	default:
		return wire.Unexpected(f)
	}
	r.due = r.takeAnswered(r.due[:0])
	r.changed.Broadcast()
	return nil
}

func (r *relayer) noteHandle(f *wire.Handle) {
	if r.opening != nil && r.opening.handle == f.Request {
		r.opening.name = f.Queue
		return
	}
	r.answer(f.Request, nil)
}

func (r *relayer) answer(request uint64, refusal error) {
	// A stream shares its number with the request that started it.
	// One that has delivered was not refused: it has ended.
	sub := r.streams[request]
	step := r.unanswered(request)
	if refusal != nil && sub != nil && (step == nil || sub.seen > 0) {
		r.ended[request] = refusal
		r.finishIfSpent()
		return
	}
	if step == nil {
		return
	}
	step.answered = true
	if refusal != nil {
		step.last = true
		step.err = refusal
	} else if sub != nil {
		r.allowed = users
	}
}

// report tells the client of the steps that are due.
func (r *relayer) report() error {
	for _, step := range r.due {
		if step.last {
			r.limitWrites(farewellTime)
			r.flush()
		}
		if step.err != nil {
			r.fail(step.receipt, step.err)
		} else if step.receipt != "" && !step.interim {
			r.client.Confirm(step.receipt, step.stored)
		}
		if step.last {
			r.finished = true
			return errFinished
		}
	}
	return nil
}

func (r *relayer) deliver(d *wire.Delivery) error {
	if err := r.decoder.Decode(d.Message, &r.message); err != nil {
		return err
	}
	if r.client.Broken() {
		return nil
	}
	sub := r.noteDelivery(d)
	if sub == nil { // the message is given back, and counts no backout if its subscription was cancelled
		return nil
	}
	if err := r.client.Deliver(sub, d, &r.message); err != nil {
		return err
	}
	r.written = append(r.written, written{sub: sub, tag: d.Tag, size: len(d.Message)})
	return nil
}

// noteDelivery returns the subscription that d is for, or nil if the client is not to have it.
func (r *relayer) noteDelivery(d *wire.Delivery) *Subscription {
	r.mu.Lock()
	defer r.mu.Unlock()
	sub := r.streams[d.Request]
	if sub == nil || r.closing {
		return nil
	}
	sub.seen = d.Tag
	if sub.Mode != Auto {
		sub.unsettled = append(sub.unsettled, d.Tag)
	}
	return sub
}

// flush gives credit for messages, and removes an Auto subscription's, only once the socket has taken them.
func (r *relayer) flush() {
	r.client.Flush()
	if len(r.written) > 0 && !r.client.Broken() {
		for _, w := range r.written {
			credit := wire.Credit{Stream: w.sub.stream, Bytes: uint32(w.size)}
			if w.sub.Mode == Auto {
				r.writer.Queue(&wire.Settle{Stream: w.sub.stream, Tag: w.tag})
				credit.Messages = 1
			}
			r.writer.Queue(&credit)
		}
		r.writer.Wake()
	}
	r.written = r.written[:0]
}
