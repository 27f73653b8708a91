package transfer

import (
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A link may carry less than one chunk or message before it breaks. So they come in fragments,
// and the receiver keeps the start of one of each, in memory, for the next connection.

// maxKept bounds those that are kept for all links that are down.
const maxKept = 32 << 20

// unfinished is what a receiver has of them.
type unfinished struct {
	fragments  []byte // of a message
	chunkStart []byte
	chunkOf    uint64 // the sender's id for that cargo
	kept       int    // what counts against maxKept
}

func (t *Table) keepForNextLink(seq *sequence) {
	size := cap(seq.fragments) + cap(seq.chunkStart)
	if t.kept+size > maxKept {
		seq.unfinished = unfinished{}
		return
	}
	seq.kept = size
	t.kept += size
	if size > 0 || seq.unsent > 0 {
		t.sweepLater(seq)
	}
}

func (t *Table) resumeKept(seq *sequence) {
	t.kept -= seq.kept
	seq.kept = 0
}

var errStrayFragment = wire.Errorf(wire.ProtocolError, "a fragment does not follow the last one received")

func (in *inbound) takeFragment(f *wire.Fragment) error {
	seq := in.seq
	in.taken += wire.Cost(f.Data)
	switch {
	case f.Cargo != 0:
		d, data, err := in.fresh(f.Cargo, f.Index, f.Offset, f.Data)
		if d != nil {
			in.keepChunkStart(d, data)
		}
		return err
	case in.returning:
		return nil
	case f.Offset != 0 && f.Offset != len(seq.fragments) || f.Offset+len(f.Data) > wire.MaxFrame:
		return errStrayFragment
	}
	seq.fragments = append(seq.fragments[:f.Offset], f.Data...)
	in.gathered()
	return nil
}

// joinFragments makes the first message of a batch whole. They are kept until it has been taken.
func (in *inbound) joinFragments(b *wire.Batch) error {
	if !b.Continues {
		return nil
	}
	if len(in.seq.fragments) == 0 {
		return errStrayFragment
	}
	in.prepaid = uint64(len(in.seq.fragments))
	b.Messages[0] = slices.Concat(in.seq.fragments, b.Messages[0])
	b.Continues = false
	return nil
}

// have returns how much of a sender's cargo has come.
func (seq *sequence) have(theirs uint64) (size int64) {
	if p := seq.partials[theirs]; p != nil {
		size = p.Size
	}
	if seq.chunkOf == theirs {
		size += int64(len(seq.chunkStart))
	}
	return size
}

// fresh returns the part of a piece of cargo that carries on from what has come, and its declaration.
// There is none of a piece that crossed with a Room, after which the sender goes back.
func (in *inbound) fresh(theirs, index uint64, offset int, data []byte) (*declared, []byte, error) {
	d := in.shipping[theirs]
	have := in.seq.have(theirs)
	repeated := int(have%wire.ChunkSize) - offset
	if d == nil || index != uint64(have/wire.ChunkSize) || offset < 0 || repeated < 0 || repeated >= len(data) {
		return nil, nil, nil
	}
	if offset+len(data) > wire.ChunkSize || have+int64(len(data)-repeated) > d.CargoSize {
		return nil, nil, wire.Errorf(wire.ProtocolError, "more cargo has come than was declared")
	}
	return d, data[repeated:], nil
}

func (in *inbound) keepChunkStart(d *declared, data []byte) {
	seq := in.seq
	if displaced := seq.chunkOf; displaced != d.Cargo {
		seq.chunkOf = d.Cargo
		seq.chunkStart = nil
		if other := in.shipping[displaced]; other != nil {
			in.sayRoom(other)
		}
	}
	seq.chunkStart = append(seq.chunkStart, data...)
	in.gathered()
}

// A longMessage is one that a sender is sending in fragments. It takes its position with the last.
type longMessage struct {
	index.Place
	content []byte
	sent    int
}

// frameLimit is the most that one frame should carry. It starts small, so that a cut wastes
// about one part in frameShare of what the connection has carried, however little that is.
func (out *outbound) frameLimit() int {
	const leastFrame, frameShare = 4 << 10, 8
	return int(min(max(leastFrame, out.sent/frameShare), out.window/2))
}

// messageLimit is frameLimit on a link that is slow or has broken. Any other gains nothing by it.
func (out *outbound) messageLimit() int {
	if out.seq.fragile || out.window < firstWindow {
		return out.frameLimit()
	}
	return wire.MaxFrame
}

func (out *outbound) beginLong(p index.Place, m *index.Entry, content []byte) {
	out.long = &longMessage{Place: p, content: slices.Clone(content)}
	if out.kept.Begins(content) {
		out.long.sent = out.kept.Length
	}
	out.kept = wire.Prefix{}
	out.hold(p, m)
}

// sendLong sends the next piece, and reports whether it could.
func (out *outbound) sendLong() bool {
	long := out.long
	s := out.session
	rest := long.content[long.sent:]
	if limit := out.frameLimit(); len(rest) > limit {
		out.sendPiece(&wire.Fragment{Offset: long.sent, Data: rest[:limit]}, rest[:limit])
		long.sent += limit
		return true
	}
	m := s.table.state.Entry(long.Place)
	if !m.Persistent && out.taken < out.sent {
		return false // it goes only once, so that is when the rest has arrived
	}
	out.long = nil
	out.batch.Continues = long.sent > 0
	out.add(long.Place, m, rest)
	return true
}

func (out *outbound) sendPiece(f wire.Frame, data []byte) {
	out.sent += wire.Cost(data)
	out.mark(out.session.table.queues.Now(), 0)
	out.session.peer.Send(f, out.queue.FilledBy())
}

func (out *outbound) abortLong() {
	if out.long != nil {
		out.session.table.queues.GiveBack(out.long.Place, queues.Unseen)
		out.long = nil
	}
}
