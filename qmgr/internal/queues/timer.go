package queues

import (
	"cmp"
	"time"

	"github.com/google/btree"
)

// A Timer has Dispatch call ring, once the engine's clock reaches a time.
type Timer struct {
	Ring   func()
	At     time.Time // zero unless it is set
	number uint64    // orders those with one time
}

// Timers are those that are set.
type Timers struct {
	due  *btree.BTreeG[*Timer]
	last uint64
}

func newTimers() Timers {
	return Timers{due: btree.NewG(BTreeDegree, func(a, b *Timer) bool {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.number, b.number)) < 0
	})}
}

// Set has t ring at a time, unless it is to ring sooner already.
func (all *Timers) Set(t *Timer, at time.Time) {
	if !t.At.IsZero() && !at.Before(t.At) {
		return
	}
	all.Stop(t)
	all.last++
	t.At = at
	t.number = all.last
	all.due.ReplaceOrInsert(t)
}

// Stop keeps t from ringing.
func (all *Timers) Stop(t *Timer) {
	if !t.At.IsZero() {
		all.due.Delete(t)
		t.At = time.Time{}
	}
}

// ringTimers rings a slice of those that are due. One that is set again meanwhile waits for the next.
func (set *Set) ringTimers() {
	if set.Timers.due.Len() == 0 {
		return
	}
	now := set.Now()
	last := set.Timers.last
	for set.spent < slice {
		t, ok := set.Timers.due.Min()
		if !ok || t.At.After(now) || t.number > last {
			return
		}
		set.Timers.Stop(t)
		t.Ring()
		set.spent++
	}
}

// NextAlarm returns when Dispatch will next have something to do unasked, if ever.
func (set *Set) NextAlarm() (time.Time, bool) {
	t, ok := set.Timers.due.Min()
	if !ok {
		return time.Time{}, false
	}
	return set.CallerTime(t.At), true
}
