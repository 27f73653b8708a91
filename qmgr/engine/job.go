package engine

import (
	"time"

	"github.com/bargemq/barge/qmgr/internal/index"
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
	e.wakeTakers(q)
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

// A walk goes once over the messages that a queue had when the walk began.
type walk struct {
	next index.Rank
	last uint64 // the highest seq
	done bool
}

// step returns the next available messages that a slice allows.
func (w *walk) step(e *Engine, q *queue, reads bool) (places []index.Place) {
	for p, m := range q.From(w.next) {
		w.next = index.RankOf(p.Priority, p.Seq)
		if p.Seq > w.last {
			w.next = w.next.NextLane()
			return places
		}
		if !reads {
			m.Size = 0
		}
		if !e.spend(m.Size) {
			return places
		}
		if m.State == index.Available {
			places = append(places, p)
		}
	}
	w.done = true
	return places
}

// each passes visit the next available messages, and reports whether the walk is done.
func (w *walk) each(e *Engine, q *queue, reads bool, visit func(index.Place)) bool {
	for !w.done && e.spent < slice {
		for _, p := range w.step(e, q, reads) {
			visit(p)
		}
	}
	return w.done
}
