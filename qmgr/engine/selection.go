package engine

import (
	"cmp"
	"iter"
	"math"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

// A typeIndex orders a queue's available messages as a selection by type takes
// them: by type, then by priority, then by age.
type typeIndex = btree.BTreeG[typeKey]

type typeKey struct {
	mtype int64
	rank  rank
}

// A rank is a message's order within its queue: how many priorities lie above
// its own, then its seq. It is also the cursor of a browse.
type rank uint64

const seqBits = 60

func rankOf(priority uint8, seq uint64) rank {
	return rank(wire.MaxPriority-priority)<<seqBits | rank(seq)
}

func (r rank) on(q *queue) place {
	return place{q.id, wire.MaxPriority - uint8(r>>seqBits), uint64(r) & (1<<seqBits - 1)}
}

func shortType(mtype int64) uint32 {
	if mtype > math.MaxUint32 {
		return 0
	}
	return uint32(mtype)
}

func (e *Engine) typeKey(priority uint8, m *entry) typeKey {
	key := typeKey{int64(m.shortType), rankOf(priority, m.seq)}
	if key.mtype == 0 {
		content, _ := e.content(m) // if it cannot be read, qmgr is stopping
		key.mtype = e.peek(content).Type
	}
	return key
}

// peek decodes content that this engine encoded.
func (e *Engine) peek(content []byte) *wire.Message {
	var message wire.Message
	_ = e.codec.Decode(content, &message)
	return &message
}

// typeIndexOf builds the index when it is first needed, so that queues that are
// never selected from do not pay for it.
func (e *Engine) typeIndexOf(q *queue) *typeIndex {
	if q.byType == nil {
		const degree = 32
		q.byType = btree.NewG(degree, func(a, b typeKey) bool {
			return cmp.Or(cmp.Compare(a.mtype, b.mtype), cmp.Compare(a.rank, b.rank)) < 0
		})
		for priority := range q.lanes {
			for m := range q.lanes[priority].from(0) {
				if m.state == available {
					q.byType.ReplaceOrInsert(e.typeKey(uint8(priority), &m))
				}
			}
		}
	}
	return q.byType
}

// selected yields in turn what gets of a type, which is not 0, would take.
func (e *Engine) selected(q *queue, mtype int64, from typeKey) iter.Seq[place] {
	return func(yield func(place) bool) {
		from.mtype = max(from.mtype, mtype)
		e.typeIndexOf(q).AscendGreaterOrEqual(from, func(key typeKey) bool {
			return sysv.Selector{Type: mtype}.Matches(key.mtype) && yield(key.rank.on(q))
		})
	}
}

// next returns the message that a get of a type would take, or nil.
func (e *Engine) next(q *queue, mtype int64) (place, *entry) {
	if mtype == 0 {
		return q.next()
	}
	for p := range e.selected(q, mtype, typeKey{}) {
		return p, e.entryAt(p)
	}
	return place{}, nil
}
