package queues

import (
	"github.com/google/btree"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A Stock is what is worked out from a queue's entries. It follows them as their state.QueueWatcher.
type Stock struct {
	Bytes       int64         // the weight of them all
	uncommitted int64         // and of those, if it is a subscription's
	volatile    int64         // how many are not persistent
	inMemory    int64         // and what those take there
	outgoing    map[int64]int // its part of Room.outgoing

	// Available counts, in each lane, the messages that a get could take.
	Available [index.DelayedLane]uint32

	indexes  [fieldCount]*fieldIndex // each nil until someone selects by it
	expiring *expiries               // the available messages that do, by time; or nil
	delays   delays

	labels   *btree.BTreeG[labelKey] // nil until a message has had one
	outdated []state.Label           // those that several may have
	retained *btree.BTreeG[retainedKey]
}

// Weight is what a message takes, cargo included.
func (set *Set) Weight(m *index.Entry) int64 {
	if c := set.state.CargoOf(m.Seq); c != nil {
		return int64(m.Size) + c.Size
	}
	return int64(m.Size)
}

// weigh counts an entry that joins q, or with a sign of -1 leaves it.
func (set *Set) weigh(q *Live, m *index.Entry, sign int64) {
	weight := set.Weight(m)
	q.Bytes += sign * weight
	if !m.Persistent {
		q.volatile += sign
		q.inMemory += sign * int64(m.Size)
		if q.Siblings != nil {
			q.Siblings.inMemory += sign * int64(m.Size)
		}
	}
	if q.Limits != nil && m.State == index.Uncommitted {
		q.uncommitted += sign * weight
	}
	if q.replies != nil {
		q.replies.bytes += sign * (weight + slotOverhead)
		set.Replies.memory += sign * (int64(m.Size) + slotOverhead)
	}
	if q.Siblings != nil {
		q.Siblings.bytes += sign * weight
	}
	if weight >= leastOutgoing && q.Def.Usage == config.Transmission {
		if q.outgoing == nil {
			q.outgoing = map[int64]int{}
		}
		q.outgoing[roundUp(weight)] += int(sign)
		set.Room.countOutgoing(roundUp(weight), int(sign))
	}
}

// Joined implements state.QueueWatcher.
func (q *Live) Joined(m index.Entry) { q.set.weigh(q, &m, +1) }

// BecameAvailable implements state.QueueWatcher.
func (q *Live) BecameAvailable(priority uint8, m index.Entry) {
	set := q.set
	for f, tree := range &q.indexes {
		if tree != nil {
			tree.ReplaceOrInsert(set.fieldKey(field(f), priority, &m))
		}
	}
	if priority == index.DelayedLane {
		set.startDelay(q, &m)
	} else {
		q.Available[priority]++
		q.tellTakers(priority, m.Seq)
	}
	if at := set.state.ExpiryOf(q.Place(priority, m.Seq)); at != 0 {
		set.startExpiring(q, expiry{at, m.Seq, priority})
	}
	if label, has := set.state.LabelOf(m.Seq); has {
		q.addLabel(labelKey{label, m.Seq, priority}, m)
	}
	set.WakeTakers(q)
}

func (q *Live) tellTakers(priority uint8, seq uint64) {
	if q.Sender != nil {
		q.Sender.BecameAvailable(priority, seq)
	}
	if q.Trigger != nil {
		q.Trigger.BecameAvailable(priority)
	}
	for _, search := range q.searches {
		search.becameAvailable(priority, seq)
	}
}

// BecameUnavailable implements state.QueueWatcher.
func (q *Live) BecameUnavailable(priority uint8, m index.Entry) {
	set := q.set
	for f, tree := range &q.indexes {
		if tree != nil {
			tree.Delete(set.fieldKey(field(f), priority, &m))
		}
	}
	if priority == index.DelayedLane {
		set.stopDelay(q)
	} else {
		q.Available[priority]--
		if q.Sender != nil {
			q.Sender.BecameUnavailable(priority, m.Seq)
		}
	}
	if q.expiring != nil {
		set.stopExpiring(q, q.Place(priority, m.Seq))
	}
	if label, has := set.state.LabelOf(m.Seq); has {
		q.removeLabel(labelKey{label, m.Seq, priority}, m)
	}
}

// Left implements state.QueueWatcher.
func (q *Live) Left(m index.Entry) {
	q.set.weigh(q, &m, -1)
	if m.State != index.Uncommitted {
		q.Removed++
	}
	if q.Sender != nil && q.set.state.CargoOf(m.Seq) != nil { // of which its receiver may have a part
		q.disturb()
	}
	q.mayReport = q.mayReport && q.Depth() > 0
	q.set.WakeLine(&q.Line)
}

// Purged implements state.QueueWatcher. It is Left for all of q's entries at once.
func (q *Live) Purged(messages int64) {
	set := q.set
	if q.replies != nil {
		q.replies.bytes -= q.Bytes + messages*slotOverhead
		set.Replies.memory -= q.inMemory + messages*slotOverhead
	}
	if q.Siblings != nil {
		q.Siblings.bytes -= q.Bytes
		q.Siblings.inMemory -= q.inMemory
	}
	for size, n := range q.outgoing {
		set.Room.countOutgoing(size, -n)
	}
	q.Stock = Stock{}
	set.Timers.Stop(&q.delayEnd)
	q.Removed += messages
	q.disturb()
	set.WakeLine(&q.Line)
	set.scrap.Ring = set.discardScrap
	set.Timers.Set(&set.scrap, set.Now())
}

// A watcher is the Set as a state.Watcher. It frees the room of what has gone.
type watcher Set

func (w *watcher) Discarded(m index.Entry, _ *state.Cargo, blamed state.SequenceID) {
	set := (*Set)(w)
	if blamed != 0 {
		set.CountForbidden(set.Weight(&m), blamed, -1)
		set.WakeLine(&set.Lines.Definitions)
	}
	if m.Persistent {
		set.releaseBlob(m.Ref())
		return
	}
	set.Memory.free(m.Pos)
	set.WakeLine(&set.Lines.Memory)
}

func (w *watcher) CargoUnused(c *state.Cargo) {
	w.state.FreeCargo(c)
	w.released = append(w.released, c.Chunks...)
}
