package engine

import (
	"time"

	"github.com/google/btree"
)

// An expiry is when a message goes. One that is held or in doubt waits until it is given back.
type expiry struct {
	at       int64 // microseconds since 1970, by the engine's clock
	seq      uint64
	priority uint8
}

// expiries are those of one queue. They are trees, which a snapshot can share.
type expiries = btree.BTreeG[expiry]

var spareExpiryNodes = btree.NewFreeListG[expiry](btree.DefaultFreeListSize)

func expiriesBySeq() *expiries {
	return btree.NewWithFreeListG(btreeDegree, func(a, b expiry) bool { return a.seq < b.seq }, spareExpiryNodes)
}

func expiriesByTime() *expiries {
	return btree.NewWithFreeListG(btreeDegree, func(a, b expiry) bool {
		return a.at < b.at || a.at == b.at && a.seq < b.seq
	}, spareExpiryNodes)
}

// expiryOf returns when the message at p expires, or 0.
func (a annotations) expiryOf(p place) int64 {
	all := a.expiries[p.queue]
	if all == nil {
		return 0
	}
	found, _ := all.Get(expiry{seq: p.seq})
	return found.at
}

// setExpiry takes 0 for none.
func (a annotations) setExpiry(p place, at int64) {
	all := a.expiries[p.queue]
	switch {
	case at != 0:
		if all == nil {
			all = expiriesBySeq()
			a.expiries[p.queue] = all
		}
		all.ReplaceOrInsert(expiry{at, p.seq, p.priority})
	case all != nil:
		all.Delete(expiry{seq: p.seq})
		if all.Len() == 0 {
			delete(a.expiries, p.queue)
		}
	}
}

// startExpiring is for a message that has become available.
func (e *Engine) startExpiring(q *queue, p place) {
	at := e.expiryOf(p)
	if at == 0 {
		return
	}
	if q.expiring == nil {
		q.expiring = expiriesByTime()
	}
	q.expiring.ReplaceOrInsert(expiry{at, p.seq, p.priority})
	e.workLater(q, time.UnixMicro(at))
}

func (e *Engine) stopExpiring(q *queue, p place) {
	q.expiring.Delete(expiry{e.expiryOf(p), p.seq, p.priority})
	if q.expiring.Len() > 0 {
		return
	}
	q.expiring = nil
	if q.work.at.After(e.now()) { // and so for no other job
		e.timers.stop(&q.work)
	}
}

func (e *Engine) watchExpiries(q *queue) {
	if q.expiring != nil {
		next, _ := q.expiring.Min()
		e.workLater(q, time.UnixMicro(next.at))
	}
}

// expire deletes some of the messages whose time has come, and reports whether that was all of them.
func (e *Engine) expire(q *queue) (done bool) {
	now := e.now().UnixMicro()
	for q.expiring != nil {
		next, _ := q.expiring.Min()
		if next.at > now {
			break
		}
		if !e.spend(0) {
			return false
		}
		e.remove(place{q.id, next.priority, next.seq})
		q.expired++
	}
	if n := q.expired - q.expiredLogged; n > 0 {
		q.expiredLogged = q.expired
		e.expiryLog.Info().Int64("messages", n).Msg("messages have expired: `barge queue show` counts them all")
	}
	return true
}

// lifetime returns how long a message has left, or 0 if it does not expire.
func (e *Engine) lifetime(p place) time.Duration {
	at := e.expiryOf(p)
	if at == 0 {
		return 0
	}
	return max(time.UnixMicro(at).Sub(e.now()), time.Microsecond)
}
