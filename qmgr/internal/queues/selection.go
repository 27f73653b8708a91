package queues

import (
	"cmp"
	"hash/maphash"
	"iter"
	"math"

	"github.com/google/btree"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A fieldIndex orders a queue's messages that are at rest by one of their fields, and then
// in order of delivery.
type fieldIndex struct {
	*btree.BTreeG[fieldKey]
	// older are the messages that were there before it. It cannot be used until it has them all.
	older Walk
}

type fieldKey struct {
	value int64 // a type, or a hash
	rank  index.Rank
}

// delayedTypes is added to the type of a delayed message, so that a get need not look past those.
const delayedTypes = math.MinInt64

// A field is what an index is of.
type field int

const (
	byType field = iota
	byID
	byCorrelID
	fieldCount
)

// BTreeDegree is high, since each node of a long queue's tree lengthens every garbage collection.
const BTreeDegree = 128

var hashSeed = maphash.MakeSeed()

// hashOf is the same for an id with padding and without.
func hashOf(id []byte) int64 { return int64(maphash.Bytes(hashSeed, wire.Unpadded(id))) }

func (set *Set) fieldKey(f field, priority uint8, m *index.Entry) fieldKey {
	key := fieldKey{int64(m.ShortType), index.RankOf(priority, m.Seq)}
	if f == byType && m.ShortType != 0 && priority != index.DelayedLane {
		return key
	}
	content, _ := set.Content(m) // if it cannot be read, qmgr is stopping
	switch message := set.Peek(content); f {
	case byID:
		key.value = hashOf(message.ID[:])
	case byCorrelID:
		key.value = hashOf(message.CorrelID)
	default:
		key.value = message.Type
		if priority == index.DelayedLane {
			key.value += delayedTypes
		}
	}
	return key
}

// Peek decodes content that this engine encoded. The result is valid until the
// next call, and as long as content is.
func (set *Set) Peek(content []byte) *wire.Message {
	_ = set.codec.Decode(content, &set.peeked)
	return &set.peeked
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

// Indexed reports whether q can be searched for a selection yet. An index is built when
// it is first needed, so that queues that are never selected from do not pay for it.
func (set *Set) Indexed(q *Live, s wire.Selection) bool {
	return s == wire.Selection{} || set.indexedBy(q, fieldOf(s))
}

func (set *Set) indexedBy(q *Live, f field) bool {
	if q.indexes[f] == nil {
		less := func(a, b fieldKey) bool {
			return cmp.Or(cmp.Compare(a.value, b.value), cmp.Compare(a.rank, b.rank)) < 0
		}
		q.indexes[f] = &fieldIndex{older: Walk{Last: set.state.LastSeq}, BTreeG: btree.NewG(BTreeDegree, less)}
	}
	return q.indexes[f].older.Done || set.buildIndex(q, f)
}

// buildIndex adds a slice of the older messages, and reports whether that was the last.
func (set *Set) buildIndex(q *Live, f field) bool {
	tree := q.indexes[f]
	done := tree.older.each(set, q, f != byType, func(p index.Place) {
		tree.ReplaceOrInsert(set.fieldKey(f, p.Priority, set.state.Entry(p)))
	})
	if !done {
		set.WorkLater(q, set.Now())
	}
	return done
}

// Selected yields in turn what gets with a selection, which is not empty and has no Where, would
// take, and then the delayed messages that they one day could. It starts
// from a rank, among the messages of a type. The queue is indexed.
func (set *Set) Selected(q *Live, s wire.Selection, fromType int64, from index.Rank) iter.Seq[index.Place] {
	return func(yield func(index.Place) bool) {
		if s.ID == "" && s.CorrelID == "" {
			q.ofTypes(s.Type, fromType, from, yield)
			return
		}
		hash := int64(maphash.String(hashSeed, wire.Unpadded(cmp.Or(s.ID, s.CorrelID))))
		q.indexes[fieldOf(s)].AscendGreaterOrEqual(fieldKey{hash, from}, func(key fieldKey) bool {
			if key.value != hash {
				return false
			}
			content, _ := set.Content(set.state.Entry(key.rank.On(q.ID)))
			return !matches(s, set.Peek(content)) || yield(key.rank.On(q.ID))
		})
	}
}

// ofTypes is Selected, for a selection by type alone.
func (q *Live) ofTypes(selected, fromType int64, from index.Rank, yield func(index.Place) bool) {
	types := sysv.Selector{Type: selected}
	more := true
	ascend := func(offset int64) {
		first := fieldKey{max(fromType, selected, 0) + offset, from}
		q.indexes[byType].AscendGreaterOrEqual(first, func(key fieldKey) bool {
			if (key.value < 0) != (offset < 0) || !types.Matches(key.value-offset) {
				return false
			}
			more = yield(key.rank.On(q.ID))
			return more
		})
	}
	if from.On(q.ID).Priority < index.DelayedLane {
		ascend(0)
		fromType = 0
		from = 0
	}
	if more {
		ascend(delayedTypes)
	}
}

// Next returns the message that a get would take, or nil. Only its id can take one that is delayed.
func (set *Set) Next(q *Live, s wire.Selection) (index.Place, *index.Entry) {
	if s == (wire.Selection{}) {
		return q.Next()
	}
	return set.nextSelected(q, s)
}

func (set *Set) nextSelected(q *Live, s wire.Selection) (index.Place, *index.Entry) {
	for p := range set.Selected(q, s, 0, 0) {
		if p.Priority == index.DelayedLane && s.ID == "" {
			break
		}
		return p, set.state.Entry(p)
	}
	return index.Place{}, nil
}
