package engine

import (
	"iter"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// Work that grows with the depth of a queue is done a slice at a time, so that other
// callers get the engine in between. A job that has more to do sets its timer to now.

const (
	// slice is how many small messages all jobs together may handle in one Dispatch.
	slice = 512
	// sliceUnit is how many bytes read count as one more message.
	sliceUnit = 4 << 10
)

// spend reports whether the slice has room for one more message, of which size bytes will be read.
func (e *Engine) spend(size uint32) bool {
	if e.spent >= slice {
		return false
	}
	e.spent += 1 + int(size/sliceUnit)
	return true
}

// caughtUp works on q's expiries and purges, and reports whether they are done. Until
// they are, nothing may be taken from q, since it could be a message that is to go.
func (e *Engine) caughtUp(q *queue) bool {
	if q.expiring == nil && len(q.purges) == 0 {
		return true
	}
	done := e.expire(q) && e.runPurges(q)
	e.commit()
	if !done {
		e.workLater(q, e.now())
	}
	return done
}

// workLater has q's jobs go on at a time.
func (e *Engine) workLater(q *queue, at time.Time) {
	if q.work.ring == nil {
		q.work.ring = func() { e.workOn(q) }
	}
	e.timers.set(&q.work, at)
}

func (e *Engine) workOn(q *queue) {
	e.stir(q)
	if !e.caughtUp(q) {
		return
	}
	for f := range fieldCount {
		if q.indexes[f] != nil {
			e.buildIndex(q, f)
		}
	}
	e.watchExpiries(q)
	browses := q.browses
	q.browses = nil
	for _, b := range browses {
		b.session.browsing--
		if !b.session.Ended() {
			b.session.browse(&b.Browse)
		}
	}
}

// entriesFrom yields q's entries in order of delivery, from a rank on. No lane may change meanwhile.
func (q *queue) entriesFrom(from rank) iter.Seq2[place, entry] {
	return func(yield func(place, entry) bool) {
		start := from.on(q)
		for priority := int(start.priority); priority >= 0 && priority <= wire.MaxPriority; priority-- {
			for m := range q.lanes[priority].from(start.seq) {
				if !yield(place{q.id, uint8(priority), m.seq}, m) {
					return
				}
			}
			start.seq = 0
		}
	}
}

// A walk goes once over the messages that a queue had when the walk began.
type walk struct {
	next rank
	last uint64 // the highest seq
	done bool
}

// step returns the next available messages that a slice allows.
func (w *walk) step(e *Engine, q *queue, reads bool) (places []place) {
	for p, m := range q.entriesFrom(w.next) {
		w.next = rankOf(p.priority, p.seq)
		if p.seq > w.last {
			w.next = rankOf(p.priority, 0) + 1<<seqBits // the next lane
			return places
		}
		if !reads {
			m.size = 0
		}
		if !e.spend(m.size) {
			return places
		}
		if m.state == available {
			places = append(places, p)
		}
	}
	w.done = true
	return places
}

// each passes visit the next available messages, and reports whether the walk is done.
func (w *walk) each(e *Engine, q *queue, reads bool, visit func(place)) bool {
	for !w.done && e.spent < slice {
		for _, p := range w.step(e, q, reads) {
			visit(p)
		}
	}
	return w.done
}
