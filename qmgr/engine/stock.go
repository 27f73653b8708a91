package engine

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A stock is what the engine works out from a queue's entries. It follows them as their state.QueueWatcher.
type stock struct {
	bytes    int64         // the weight of them all
	volatile int64         // how many are not persistent
	inMemory int64         // and what those take there
	outgoing map[int64]int // its part of room.outgoing

	indexes  [fieldCount]*fieldIndex // each nil until someone selects by it
	expiring *expiries               // the available messages that do, by time; or nil
}

// weight is what a message takes, cargo included.
func (e *Engine) weight(m *index.Entry) int64 {
	if c := e.state.CargoOf(m.Seq); c != nil {
		return int64(m.Size) + c.Size
	}
	return int64(m.Size)
}

// weigh counts an entry that joins q, or with a sign of -1 leaves it.
func (e *Engine) weigh(q *queue, m *index.Entry, sign int64) {
	weight := e.weight(m)
	q.bytes += sign * weight
	if !m.Persistent {
		q.volatile += sign
		q.inMemory += sign * int64(m.Size)
	}
	if q.replies != nil {
		q.replies.bytes += sign * (weight + slotOverhead)
		e.replies.memory += sign * (int64(m.Size) + slotOverhead)
	}
	if q.siblings != nil {
		q.siblings.bytes += sign * weight
	}
	if weight >= leastOutgoing && q.Def.Usage == config.Transmission {
		if q.outgoing == nil {
			q.outgoing = map[int64]int{}
		}
		q.outgoing[roundUp(weight)] += int(sign)
		e.room.countOutgoing(roundUp(weight), int(sign))
	}
}

// Joined implements state.QueueWatcher.
func (q *queue) Joined(m index.Entry) { q.e.weigh(q, &m, +1) }

// BecameAvailable implements state.QueueWatcher.
func (q *queue) BecameAvailable(priority uint8, m index.Entry) {
	e := q.e
	for f, tree := range &q.indexes {
		if tree != nil {
			tree.ReplaceOrInsert(e.fieldKey(field(f), priority, &m))
		}
	}
	if q.sidings.behind(priority, m.Seq) {
		q.sidings.stragglers.ReplaceOrInsert(index.RankOf(priority, m.Seq))
	}
	if at := e.state.ExpiryOf(q.Place(priority, m.Seq)); at != 0 {
		e.startExpiring(q, expiry{at, m.Seq, priority})
	}
	e.wakeTakers(q)
}

// BecameUnavailable implements state.QueueWatcher.
func (q *queue) BecameUnavailable(priority uint8, m index.Entry) {
	e := q.e
	for f, tree := range &q.indexes {
		if tree != nil {
			tree.Delete(e.fieldKey(field(f), priority, &m))
		}
	}
	if q.sidings.behind(priority, m.Seq) {
		e.disturb(q)
	}
	if q.expiring != nil {
		e.stopExpiring(q, q.Place(priority, m.Seq))
	}
}

// Left implements state.QueueWatcher.
func (q *queue) Left(m index.Entry) {
	q.e.weigh(q, &m, -1)
	if m.State != index.Uncommitted {
		q.left++
	}
	q.e.wakeLine(&q.line)
}

// Purged implements state.QueueWatcher. It is Left for all of q's entries at once.
func (q *queue) Purged(messages int64) {
	e := q.e
	if q.replies != nil {
		q.replies.bytes -= q.bytes + messages*slotOverhead
		e.replies.memory -= q.inMemory + messages*slotOverhead
	}
	if q.siblings != nil {
		q.siblings.bytes -= q.bytes
	}
	for size, n := range q.outgoing {
		e.room.countOutgoing(size, -n)
	}
	q.stock = stock{}
	q.left += messages
	e.disturb(q)
	e.wakeLine(&q.line)
	e.scrap.ring = e.discardScrap
	e.timers.set(&e.scrap, e.now())
}

// A watcher is the engine as a state.Watcher. It frees the room of what has gone.
type watcher Engine

func (w *watcher) Discarded(m index.Entry, c *state.Cargo, blamed state.SequenceID) {
	e := (*Engine)(w)
	if blamed != 0 {
		e.countForbidden(e.weight(&m), blamed, -1)
		e.wakeLine(&e.lines.definitions)
	}
	if c != nil && e.shippedFrom[c] != nil {
		e.disturb(e.shippedFrom[c])
	}
	if m.Persistent {
		e.released = append(e.released, m.Ref())
		return
	}
	e.memory.free(m.Pos)
	e.wakeLine(&e.lines.memory)
}

func (w *watcher) CargoUnused(c *state.Cargo) {
	w.state.FreeCargo(c)
	w.released = append(w.released, c.Chunks...)
	delete(w.shippedFrom, c)
}
