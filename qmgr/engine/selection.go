package engine

import (
	"cmp"
	"hash/maphash"
	"iter"
	"math"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

// An index orders a queue's available messages by one of their fields, and then
// in order of delivery.
type index struct {
	*btree.BTreeG[indexKey]
	// older are the messages that were there before it. It cannot be used until it has them all.
	older walk
}

type indexKey struct {
	value int64 // a type, or a hash
	rank  rank
}

// A field is what an index is of.
type field int

const (
	byType field = iota
	byID
	byCorrelID
	fieldCount
)

// btreeDegree is high, since each node of a long queue's tree lengthens every garbage collection.
const btreeDegree = 128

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

var hashSeed = maphash.MakeSeed()

func (e *Engine) indexKey(f field, priority uint8, m *entry) indexKey {
	key := indexKey{int64(m.shortType), rankOf(priority, m.seq)}
	if f == byType && m.shortType != 0 {
		return key
	}
	content, _ := e.content(m) // if it cannot be read, qmgr is stopping
	switch message := e.peek(content); f {
	case byID:
		key.value = int64(maphash.Bytes(hashSeed, message.ID[:]))
	case byCorrelID:
		key.value = int64(maphash.Bytes(hashSeed, message.CorrelID))
	default:
		key.value = message.Type
	}
	return key
}

// peek decodes content that this engine encoded. The result is valid until the
// next call, and as long as content is.
func (e *Engine) peek(content []byte) *wire.Message {
	_ = e.codec.Decode(content, &e.peeked)
	return &e.peeked
}

func fieldOf(s wire.Selection) field {
	switch {
	case s.ID != "":
		return byID
	case s.CorrelID != "":
		return byCorrelID
	}
	return byType
}

// indexed reports whether q can be searched for a selection yet. An index is built when
// it is first needed, so that queues that are never selected from do not pay for it.
func (e *Engine) indexed(q *queue, s wire.Selection) bool {
	if q.indexReady(s) {
		return true
	}
	f := fieldOf(s)
	if q.indexes[f] == nil {
		q.indexes[f] = &index{older: walk{last: e.lastSeq}, BTreeG: btree.NewG(btreeDegree, func(a, b indexKey) bool {
			return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.rank, b.rank)) < 0
		})}
	}
	return e.buildIndex(q, f)
}

func (q *queue) indexReady(s wire.Selection) bool {
	if s == (wire.Selection{}) {
		return true
	}
	index := q.indexes[fieldOf(s)]
	return index != nil && index.older.done
}

// buildIndex adds a slice of the older messages, and reports whether that was the last.
func (e *Engine) buildIndex(q *queue, f field) bool {
	index := q.indexes[f]
	done := index.older.each(e, q, f != byType, func(p place) {
		index.ReplaceOrInsert(e.indexKey(f, p.priority, e.entryAt(p)))
	})
	if !done {
		e.workLater(q, e.now())
	}
	return done
}

// selected yields in turn what gets with a selection, which is not empty, would
// take. It starts from a rank, among the messages of a type. The queue is indexed.
func (e *Engine) selected(q *queue, s wire.Selection, fromType int64, from rank) iter.Seq[place] {
	types := sysv.Selector{Type: s.Type}
	return func(yield func(place) bool) {
		if s.ID == "" && s.CorrelID == "" {
			q.indexes[byType].AscendGreaterOrEqual(indexKey{max(fromType, s.Type), from}, func(key indexKey) bool {
				return types.Matches(key.value) && yield(key.rank.on(q))
			})
			return
		}
		hash := int64(maphash.String(hashSeed, cmp.Or(s.ID, s.CorrelID)))
		q.indexes[fieldOf(s)].AscendGreaterOrEqual(indexKey{hash, from}, func(key indexKey) bool {
			if key.value != hash {
				return false
			}
			content, _ := e.content(e.entryAt(key.rank.on(q)))
			m := e.peek(content)
			matches := types.Matches(m.Type) && (s.ID == "" || s.ID == string(m.ID[:])) && (s.CorrelID == "" || s.CorrelID == string(m.CorrelID))
			return !matches || yield(key.rank.on(q))
		})
	}
}

// next returns the message that a get would take, or nil.
func (e *Engine) next(q *queue, s wire.Selection) (place, *entry) {
	if s == (wire.Selection{}) {
		return q.next()
	}
	for p := range e.selected(q, s, 0, 0) {
		return p, e.entryAt(p)
	}
	return place{}, nil
}
