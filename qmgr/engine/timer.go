package engine

import (
	"cmp"
	"time"

	"github.com/google/btree"
)

// A timer has Dispatch call ring, once the engine's clock reaches a time.
type timer struct {
	ring   func()
	at     time.Time // zero unless it is set
	number uint64    // orders those with one time
}

type timers struct {
	due  *btree.BTreeG[*timer]
	last uint64
}

func newTimers() timers {
	return timers{due: btree.NewG(btreeDegree, func(a, b *timer) bool {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.number, b.number)) < 0
	})}
}

// set has t ring at a time, unless it is to ring sooner already.
func (all *timers) set(t *timer, at time.Time) {
	if !t.at.IsZero() && !at.Before(t.at) {
		return
	}
	all.stop(t)
	all.last++
	t.at = at
	t.number = all.last
	all.due.ReplaceOrInsert(t)
}

func (all *timers) stop(t *timer) {
	if !t.at.IsZero() {
		all.due.Delete(t)
		t.at = time.Time{}
	}
}

// ringTimers rings a slice of those that are due. One that is set again meanwhile waits for the next.
func (e *Engine) ringTimers() {
	if e.timers.due.Len() == 0 {
		return
	}
	now, last := e.now(), e.timers.last
	for e.spent < slice {
		t, ok := e.timers.due.Min()
		if !ok || t.at.After(now) || t.number > last {
			return
		}
		e.timers.stop(t)
		t.ring()
		e.spent++
	}
}

// NextAlarm returns when Dispatch will next have something to do unasked, if ever.
func (e *Engine) NextAlarm() (time.Time, bool) {
	t, ok := e.timers.due.Min()
	if !ok {
		return time.Time{}, false
	}
	return e.callerTime(t.at), true
}
