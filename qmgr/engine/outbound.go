package engine

import (
	"github.com/bargemq/barge/ipc/wire"
)

// batchBytes is small so that a slow link that keeps breaking still makes
// progress. Group commit joins batches up again on a fast one.
const batchBytes = 32 << 10

// An outbound is the sending end of one connection.
type outbound struct {
	session     *Session
	seq         *sequence
	queue       *queue
	connection  uint64
	resumed     bool
	sent, taken uint64 // in units of wire.Cost

	batch    wire.Batch
	contents []byte
}

func (s *Session) attachOutbound(seq *sequence) (err error) {
	out := &outbound{session: s, seq: seq, queue: s.e.queues[s.channel.Serves()]}
	s.link = out
	if out.connection, err = s.e.newConnectionID(); err != nil {
		return err
	}
	s.peer.Send(&wire.Open{Store: s.e.log.ID()}, 0)
	return nil
}

func (out *outbound) detach() {
	if out.queue.outbound == out {
		out.queue.outbound = nil
	}
	out.session.e.disown(out.seq)
}

func (out *outbound) handle(f wire.Frame) error {
	switch f := f.(type) {
	case *wire.Opened:
		if !out.resumed {
			return out.resume(f)
		}
	case *wire.Confirm:
		if out.resumed {
			return out.confirm(f)
		}
	}
	return wire.Unexpected(f)
}

func (out *outbound) resume(receiver *wire.Opened) error {
	s := out.session
	if receiver.Store == (wire.StoreID{}) {
		return wire.Errorf(wire.ProtocolError, "the receiver gave no store identity")
	}
	if err := s.e.reconcile(out.seq, out.queue, *receiver); err != nil {
		return err
	}
	s.commit()
	s.peer.Send(&wire.Resumed{}, 0)
	out.resumed, out.queue.outbound = true, out
	s.e.stir(out.queue)
	return nil
}

func (out *outbound) confirm(f *wire.Confirm) error {
	s := out.session
	advances := out.seq.doubts(f.Last)
	if !advances && f.Last != out.seq.last || f.Taken < out.taken || f.Taken > out.sent {
		return wire.Errorf(wire.ProtocolError, "the receiver confirmed what it was not sent")
	}
	if advances {
		s.e.do(&opConfirm{out.seq.id, f.Last})
		s.commit()
	}
	out.taken = f.Taken
	s.e.stir(out.queue)
	return nil
}

func (out *outbound) hasWindow() bool { return out.sent-out.taken < wire.Window }

// send offers batches while the window allows.
func (out *outbound) send() {
	s, seq, b := out.session, out.seq, &out.batch
	for out.hasWindow() && out.queue.count[available] > 0 && !out.queue.def.InhibitGet {
		b.Now = s.e.env.Now().UnixMicro()
		if b.Follows = seq.last; len(seq.doubt) > 0 {
			b.Follows = wire.Position{Number: seq.doubtFrom.Number + uint64(len(seq.doubt)) - 1, Connection: out.connection}
		}
		b.First = wire.Position{Number: max(b.Follows.Number, seq.floor) + 1, Connection: out.connection}
		offered, ok := out.fill()
		if !ok {
			return
		}
		if len(offered) > 0 {
			s.e.do(&opOffer{seq.id, b.First, offered})
		}
		s.commit()
		// The positions must be synced before the receiver can learn of them.
		s.peer.Send(b, max(s.written, out.queue.filledBy))
	}
	if cap(out.contents) > 4*batchBytes {
		out.contents, b.Messages = nil, nil
	}
}

// fill takes the next batch off the queue and returns its persistent messages.
// The others travel at most once, so they are gone from here.
func (out *outbound) fill() (offered []place, ok bool) {
	e, b := out.session.e, &out.batch
	b.Messages, out.contents = b.Messages[:0], out.contents[:0]
	for out.hasWindow() && len(out.contents) < batchBytes && len(b.Messages) < wire.MaxBatch {
		p, m := out.queue.next()
		if m == nil {
			break
		}
		content, ok := e.content(m)
		if !ok {
			return nil, false
		}
		out.contents = append(out.contents, content...)
		b.Messages = append(b.Messages, out.contents[len(out.contents)-len(content):])
		out.sent += wire.Cost(content)
		if m.persistent {
			e.setState(p, m, held)
			offered = append(offered, p)
		} else {
			e.remove(p)
		}
	}
	return offered, true
}
