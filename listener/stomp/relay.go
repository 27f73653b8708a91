package stomp

import (
	"errors"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A relayer turns qmgr's frames into the client's.
type relayer struct {
	*session
	reader  *wire.Reader
	decoder codec.Codec
	message wire.Message
	written []written // and not yet flushed
	due     []step
}

type written struct {
	sub  *subscription
	tag  uint64
	size int
}

var errFinished = errors.New("the last step has been answered")

// relay runs until the ledger's last step or a failure, and returns the error
// that it sent. It goes on when the client cannot be written to, since the last
// frames of one that has left are still to be carried out.
func (s *session) relay() error {
	defer s.contain()
	r := &relayer{session: s, reader: wire.NewLeanReader(s.qmgr)}
	for {
		if r.takeTurn(r.reader.Next()) != nil {
			return s.out.told
		}
	}
}

func (r *relayer) takeTurn(f wire.Frame, err error) error {
	r.turn.Lock()
	defer r.turn.Unlock()
	if err != nil {
		err = r.whyGone()
	} else {
		err = r.passOnArrived(f)
	}
	if err != nil {
		r.limitWrites(farewellTime)
		r.out.sendError(err, "") // unless the ledger has had the last word
	}
	r.flush()
	return err
}

func (r *relayer) whyGone() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped != nil {
		return r.stopped
	}
	return errQmgrGone
}

// passOnArrived takes f and the frames that arrived with it.
func (r *relayer) passOnArrived(f wire.Frame) (err error) {
	for ; err == nil; f, err = r.reader.Next() {
		if d, isDelivery := f.(*wire.Delivery); isDelivery {
			err = r.deliver(d)
		} else if err = r.note(f); err == nil {
			err = r.report()
		}
		if err != nil || !r.reader.Ready() {
			break
		}
	}
	return err
}

func (r *relayer) note(f wire.Frame) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch f := f.(type) {
	case *wire.Stored:
		r.allowed = users
		r.answer(f.Request, nil)
		r.stored(f.Request)
	case *wire.Done:
		if f.Request == 0 {
			return f.Err()
		}
		r.answer(f.Request, f.Err())
	case *wire.Handle:
		r.opening.queue = f.Queue
	case *wire.OnDemand:
		if sub := r.streams[f.Request]; sub != nil {
			sub.asked = true
			r.writer.Send(&wire.Credit{Stream: sub.stream, Demand: sub.demands()})
		}
	default:
		return wire.Unexpected(f)
	}
	r.due = r.takeAnswered(r.due[:0])
	r.changed.Broadcast()
	return nil
}

func (r *relayer) answer(request uint64, refusal error) {
	// A stream shares its number with its SUBSCRIBE. One that has delivered was not refused: it has ended.
	sub := r.streams[request]
	if step := r.unanswered(request); step != nil && (refusal == nil || sub == nil || sub.seen == 0) {
		if step.answered = true; refusal != nil {
			step.last, step.err = true, refusal
		} else if sub != nil {
			r.allowed = users
		}
	} else if refusal != nil && sub != nil {
		r.ended[request] = refusal
		r.finishIfSpent()
	}
}

func (r *relayer) report() error {
	for _, step := range r.due {
		if step.last {
			r.limitWrites(farewellTime)
			r.flush()
		}
		if step.err != nil {
			r.out.sendError(step.err, step.receipt)
		} else if step.receipt != "" {
			r.out.sendReceipt(step.receipt)
		}
		if step.last {
			r.out.finished = true
			return errFinished
		}
	}
	return nil
}

func (r *relayer) deliver(d *wire.Delivery) error {
	m := &r.message
	if err := r.decoder.Decode(d.Message, m); err != nil || r.out.broken {
		return err
	}
	r.mu.Lock()
	sub := r.streams[d.Request]
	if sub == nil || r.closing { // it is given back, and counts no backout if it was cancelled
		r.mu.Unlock()
		return nil
	}
	if sub.seen = d.Tag; sub.mode != auto {
		sub.holds = append(sub.holds, d.Tag)
	}
	r.mu.Unlock()

	h, id := &r.out.head, r.deliveryID(d.Request, d.Tag)
	h.begin("MESSAGE")
	h.add("destination", sub.destination)
	h.add("subscription", sub.id)
	h.add("message-id", id)
	if h.version == v12 {
		h.add("ack", id)
	}
	if h.addMessage(m, d); m.LongBody == 0 {
		r.out.send(m.Body)
	} else if err := r.sendLong(m); err != nil {
		return err
	}
	r.written = append(r.written, written{sub, d.Tag, len(d.Message)})
	return nil
}

// flush removes an auto subscription's messages only once the socket has taken them.
func (r *relayer) flush() {
	r.out.flush()
	for _, w := range r.written {
		credit := wire.Credit{Stream: w.sub.stream, Bytes: uint32(w.size)}
		if r.out.broken {
			break
		} else if w.sub.mode == auto {
			r.writer.Queue(&wire.Settle{Stream: w.sub.stream, Tag: w.tag})
			credit.Messages = 1
		}
		r.writer.Queue(&credit)
	}
	if len(r.written) > 0 {
		r.writer.Wake()
	}
	r.written = r.written[:0]
}
