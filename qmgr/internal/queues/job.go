package queues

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
	// stride is how many are handled between two looks at the time. A cold disk or fresh memory can
	// make each a hundred times as slow.
	stride = 32
)

// NewSlice lets jobs go on.
func (set *Set) NewSlice() { set.spent = 0 }

// Spend reports whether the slice has room for one more message, of which size bytes will be read.
func (set *Set) Spend(size uint32) bool {
	if set.spent >= slice {
		return false
	}
	set.spent += 1 + int(size/sliceUnit)
	set.stride++
	if set.stride%stride == 0 && set.host.Overstayed != nil && set.host.Overstayed() {
		set.spent = slice
	}
	return true
}

// CaughtUp works on q's outdated messages, expiries and purges, and reports whether they are done. Until
// they are, nothing may be taken from q, since it could be a message that is to go.
func (set *Set) CaughtUp(q *Live) bool {
	if q.expiring == nil && len(q.Purges) == 0 && q.outdated == nil {
		return true
	}
	set.dropOutdated(q)
	done := set.expire(q) && set.runPurges(q)
	set.Commit()
	if !done {
		set.WorkLater(q, set.Now())
	}
	return done
}

// WorkLater has q's jobs go on at a time.
func (set *Set) WorkLater(q *Live, at time.Time) {
	if q.work.Ring == nil {
		q.work.Ring = func() { set.workOn(q) }
	}
	set.Timers.Set(&q.work, at)
}

func (set *Set) workOn(q *Live) {
	set.WakeTakers(q)
	if !set.CaughtUp(q) {
		return
	}
	for f := range fieldCount {
		if q.indexes[f] != nil {
			set.buildIndex(q, f)
		}
	}
	set.watchExpiries(q)
	q.clients.JobsDone()
}

// A Walk goes once over the messages that a queue had when the walk began.
type Walk struct {
	next index.Rank
	Last uint64 // the highest seq
	Done bool
}

// Step returns the next messages at rest that a slice allows.
func (w *Walk) Step(set *Set, q *Live, reads bool) []index.Place { return w.take(set, q, reads, slice) }

func (w *Walk) take(set *Set, q *Live, reads bool, limit int) (places []index.Place) {
	for p, m := range q.From(w.next) {
		w.next = index.RankOf(p.Priority, p.Seq)
		if p.Seq > w.Last {
			w.next = w.next.NextLane()
			return places
		}
		if !reads {
			m.Size = 0
		}
		if len(places) == limit || !set.Spend(m.Size) {
			return places
		}
		if m.Free() {
			places = append(places, p)
		}
	}
	w.Done = true
	return places
}

// each passes visit the next available messages, and reports whether the walk is done.
func (w *Walk) each(set *Set, q *Live, reads bool, visit func(index.Place)) bool {
	for !w.Done && set.spent < slice {
		for _, p := range w.take(set, q, reads, stride) {
			visit(p)
		}
	}
	return w.Done
}
