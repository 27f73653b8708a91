package queues

import (
	"errors"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
)

// Limits are those that a subscription's queue has besides its definition's.
type Limits struct {
	MaxAge time.Duration
	// DropsOldest has it take every message, and then drop what is over any limit.
	DropsOldest bool
	Drops       *Drops
	// Account, if set, is that of the subscriptions with which it shares an allowance.
	Account *CreatorAccount

	timer Timer
}

// Drops are the messages that a subscription has lost by design, since qmgr started.
type Drops struct {
	Count int64
	At    time.Time
	Cause error // of the last
}

// Drop counts one.
func (set *Set) Drop(d *Drops, cause error) {
	*d = Drops{d.Count + 1, set.Now(), cause}
	set.Dropped++
	set.dropLog.Warn().Err(cause).Msg("dropped a message: `barge subscription list` counts them all")
}

// One user's subscriptions of a kind share an allowance: a part of the memory if they are temporary, and
// otherwise of the store. Beyond it, those with more than an even part lose their oldest. Beyond half as much
// again, they take nothing more.
const (
	temporaryShare = 4
	durableShare   = 8
)

func (set *Set) allowanceOf(q *Live) int64 {
	if q.Def.MemoryOnly {
		return set.Memory.Limit / temporaryShare
	}
	_, capacity := set.DiskRoom()
	return capacity / durableShare
}

// Limit gives q limits in place of any that it had.
func (set *Set) Limit(q *Live, limits Limits) {
	set.Unlimit(q)
	q.Limits = &limits
	q.Siblings = limits.Account
	q.countAsSibling(+1)
	q.Limits.timer.Ring = func() {
		set.trim(q)
		set.Commit()
	}
	if q.Depth() > 0 {
		set.Timers.Set(&q.Limits.timer, set.Now())
	}
}

// Unlimit is for a queue that has gone.
func (set *Set) Unlimit(q *Live) {
	if q.Limits != nil {
		set.Timers.Stop(&q.Limits.timer)
		q.countAsSibling(-1)
		q.Siblings = nil
	}
}

func (q *Live) countAsSibling(sign int) {
	if q.Siblings != nil {
		q.Siblings.Queues += sign
		q.Siblings.bytes += int64(sign) * (q.Bytes + q.Reserved.Bytes)
		q.Siblings.inMemory += int64(sign) * q.inMemory
	}
}

func (q *Live) dropsOldest() bool { return q.Limits != nil && q.Limits.DropsOldest }

// TooOld reports whether q has a message that is over its MaxAge.
func (q *Live) TooOld() bool {
	return q.Limits != nil && q.Limits.MaxAge > 0 && time.Duration(q.OldestAge())*time.Second > q.Limits.MaxAge
}

// ErrTooOld is the refusal of a message while that is so.
func (q *Live) ErrTooOld() error {
	return wire.Errorf(wire.QueueFull, "%s has a message older than its max_age of %s: read it, or raise that",
		q.title(), q.Limits.MaxAge)
}

// trim drops some of what is over q's limits, and sets the timer for the rest.
func (set *Set) trim(q *Live) {
	limits := q.Limits
	if !limits.DropsOldest {
		return
	}
	for dropped := 0; dropped < stride || set.Spend(0); dropped++ {
		p, cause := set.surplus(q)
		if cause == nil {
			set.watchAge(q)
			return
		}
		set.Note(journal.Dropped, p, "")
		set.state.Remove(p)
		set.Drop(limits.Drops, cause)
		q.Dropped++
	}
	set.Timers.Set(&limits.timer, set.Now())
}

func (set *Set) watchAge(q *Live) {
	if arrived, some := q.Oldest(); some && q.Limits.MaxAge > 0 {
		due := time.Unix(int64(arrived)+1, 0).Add(q.Limits.MaxAge)
		if soonest := set.Now().Add(LookAgain); due.Before(soonest) { // as it is for one that is held
			due = soonest
		}
		set.Timers.Set(&q.Limits.timer, due)
	}
}

var (
	errOverDepth = errors.New("it was at its max_depth")
	errOverBytes = errors.New("it was at its max_bytes")
	errOverAge   = errors.New("a message had waited for its max_age")
	errOverShare = errors.New("the subscriptions of its user had their share of the memory or the store")
)

// surplus returns the oldest message at rest and why it must go, or a nil error.
func (set *Set) surplus(q *Live) (p index.Place, cause error) {
	switch {
	case q.Free() == 0:
		return p, nil
	case q.Free() == 1 && q.Limits.MaxAge == 0: // the latest stays, whatever consumers hold
		return p, nil
	case q.Free() == 1:
	case q.Def.MaxDepth >= 0 && q.Depth()-q.Count[index.Uncommitted] > q.Def.MaxDepth:
		cause = errOverDepth
	case q.Def.MaxBytes > 0 && q.Bytes-q.uncommitted > int64(q.Def.MaxBytes):
		cause = errOverBytes
	case q.Siblings != nil && set.hasMoreThanItsShare(q):
		cause = errOverShare
	case q.Limits.MaxAge == 0:
		return p, nil
	}
	p, m := q.oldestAtRest()
	age := set.Now().Sub(time.Unix(int64(m.Arrived)+1, 0)) // at least
	if cause == nil && p.Priority != index.DelayedLane && age >= q.Limits.MaxAge {
		cause = errOverAge
	}
	return p, cause
}

func (set *Set) hasMoreThanItsShare(q *Live) bool {
	all := set.allowanceOf(q)
	return q.Siblings.bytes > all && q.Bytes-q.uncommitted > all/int64(q.Siblings.Queues)
}

// roomByDropping refuses a message for which it is no use, or not fair, to drop the oldest.
func (set *Set) roomByDropping(q *Live, n *Need) error {
	if q.Def.MaxBytes > 0 && n.Bytes() > int64(q.Def.MaxBytes) {
		return q.errOverMaxBytes(n.Bytes())
	}
	if q.Siblings == nil {
		return nil
	}
	used := q.Siblings.bytes
	if q.Def.MemoryOnly { // where each has its own copy, but shares any cargo
		used = q.Siblings.inMemory + q.Siblings.planned
	}
	leftForQueues := set.Memory.Limit - set.Memory.Used - set.Memory.promised
	if used > set.allowanceOf(q)/2*3 || q.Def.MemoryOnly && leftForQueues < set.Memory.Limit/temporaryShare {
		return errOverShare
	}
	return nil
}

// oldestAtRest is for a queue that has some. One that is not yet due counts as the newest.
func (q *Live) oldestAtRest() (p index.Place, oldest index.Entry) {
	for lane := range uint8(len(q.Lanes)) {
		if m := q.Lanes[lane].FirstAvailable(); m != nil && (p.Seq == 0 || m.Seq < p.Seq) {
			p, oldest = q.Place(lane, m.Seq), *m
		}
	}
	for m := range q.Delays.From(0) {
		if p.Seq != 0 {
			break
		}
		if m.Free() {
			p, oldest = q.Place(index.DelayedLane, m.Seq), m
		}
	}
	return p, oldest
}
