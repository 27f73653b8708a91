package engine

import (
	"github.com/bargemq/barge/ipc/wire"
)

// batchBytes is small so that a slow link that keeps breaking still makes
// progress. Group commit joins batches up again on a fast one.
const batchBytes = 32 << 10

// An outbound is the sending end of one connection.
type outbound struct {
	session    *Session
	seq        *sequence
	queue      *queue
	connection uint64
	resumed    bool
	ending     error // set once Finish has been sent
	pace
	sidings

	// The batch being filled.
	batch    wire.Batch
	contents []byte
	offered  []place // its persistent messages
}

func (s *Session) attachOutbound(seq *sequence, maxBandwidth int64) (err error) {
	out := &outbound{
		session: s, seq: seq, queue: s.e.queues[s.channel.Serves()],
		pace:    newPace(maxBandwidth),
		sidings: sidings{byKey: map[sidingKey]*siding{}, shipped: map[uint64]uint64{}},
	}
	s.link = out
	if out.connection, err = s.e.randomID(); err != nil {
		return err
	}
	s.peer.Send(&wire.Open{Store: s.e.log.ID()}, 0)
	return nil
}

func (out *outbound) detach() {
	if out.queue.outbound == out {
		out.queue.outbound = nil
	}
	out.clearSidings()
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
	for _, partial := range receiver.Partials {
		out.shipped[partial.Cargo] = partial.Chunks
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
	now := s.e.now()
	out.seq.flow.add(now, out.advance(now, f.Taken))
	switch {
	case f.Final:
		return out.finishWith()
	case f.Stopping:
		out.finish(wire.Errorf(wire.ChannelEnded, "channel %s is being stopped or restarted at %s", s.channel.Name, out.seq.key.partner))
	case f.Crowded && out.ending == nil: // nothing may follow a Finish
		out.goSingleFile()
	}
	s.e.stir(out.queue)
	return nil
}

func (out *outbound) hasRoom() bool {
	return out.hasWindow() && len(out.contents) < min(batchBytes, int(out.window/2)) && len(out.batch.Messages) < wire.MaxBatch
}

// send gives the queue and the sidings a turn each, while the window allows.
func (out *outbound) send() {
	if out.ending != nil {
		return
	}
	out.abandonGone()
	for out.hasWindow() && (out.queue.count[available] > 0 || len(out.turns) > 0) && !out.queue.def.InhibitGet {
		out.batch.Now = out.session.e.now().UnixMicro()
		// Whichever came last before the window closed does not come first now.
		fill := out.fillFromQueue
		if out.sidingsNext = !out.sidingsNext && len(out.turns) > 0; out.sidingsNext {
			fill = out.advanceSiding
		}
		if !fill() {
			return
		}
		out.offer()
	}
	if cap(out.contents) > 4*batchBytes {
		out.contents, out.batch.Messages = nil, nil
	}
}

// fillFromQueue and advanceSiding return false if the log has failed.
func (out *outbound) fillFromQueue() (ok bool) {
	for shunted := 0; out.hasRoom() && shunted < maxShunted; {
		p, m := out.queue.next()
		if m == nil {
			break
		}
		content, ok := out.session.e.content(m)
		if !ok {
			return false
		}
		if out.shunt(p, m, content) {
			shunted++
		} else {
			out.add(p, m, content)
		}
	}
	return true
}

// add puts a message in the batch. One that is not persistent travels at most
// once, so it is gone from here.
func (out *outbound) add(p place, m *entry, content []byte) {
	out.contents = append(out.contents, content...)
	out.batch.Messages = append(out.batch.Messages, out.contents[len(out.contents)-len(content):])
	out.sent += wire.Cost(content)
	if m.persistent {
		out.session.e.setState(p, m, held)
		out.offered = append(out.offered, p)
	} else {
		out.session.e.remove(p)
	}
}

// offer sends the batch, if it has anything in it.
func (out *outbound) offer() {
	s, seq, b := out.session, out.seq, &out.batch
	if b.Follows = seq.last; len(seq.doubt) > 0 {
		b.Follows = wire.Position{Number: seq.doubtFrom.Number + uint64(len(seq.doubt)) - 1, Connection: out.connection}
	}
	b.First = wire.Position{Number: max(b.Follows.Number, seq.floor) + 1, Connection: out.connection}
	if len(out.offered) > 0 {
		s.e.do(&opOffer{seq.id, b.First, out.offered})
	}
	// The positions must be synced before the receiver can learn of them.
	if s.commit(); len(b.Messages) > 0 {
		out.mark(s.e.now(), len(b.Messages))
		s.peer.Send(b, max(s.written, out.queue.filledBy))
	}
	b.Messages, out.contents, out.offered = b.Messages[:0], out.contents[:0], out.offered[:0]
}
