package engine

import (
	"time"

	"github.com/google/btree"

	"github.com/bargemq/barge/qmgr/internal/index"
)

// An expiry is when a message goes. One that is held or in doubt waits until it is given back.
type expiry struct {
	at       int64 // microseconds since 1970, by the engine's clock
	seq      uint64
	priority uint8
}

// expiries are those of one queue's available messages.
type expiries = btree.BTreeG[expiry]

var spareExpiryNodes = btree.NewFreeListG[expiry](btree.DefaultFreeListSize)

func expiriesByTime() *expiries {
	return btree.NewWithFreeListG(btreeDegree, func(a, b expiry) bool {
		return a.at < b.at || a.at == b.at && a.seq < b.seq
	}, spareExpiryNodes)
}

// startExpiring is for a message that has become available.
func (e *Engine) startExpiring(q *queue, due expiry) {
	if q.expiring == nil {
		q.expiring = expiriesByTime()
	}
	q.expiring.ReplaceOrInsert(due)
	e.workLater(q, time.UnixMicro(due.at))
}

func (e *Engine) stopExpiring(q *queue, p index.Place) {
	q.expiring.Delete(expiry{e.state.ExpiryOf(p), p.Seq, p.Priority})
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
		e.state.Remove(q.Place(next.priority, next.seq))
		q.expired++
	}
	if n := q.expired - q.expiredLogged; n > 0 {
		q.expiredLogged = q.expired
		e.expiryLog.Info().Int64("messages", n).Msg("messages have expired: `barge queue show` counts them all")
	}
	return true
}

// lifetime returns how long a message has left, or 0 if it does not expire.
func (e *Engine) lifetime(p index.Place) time.Duration {
	at := e.state.ExpiryOf(p)
	if at == 0 {
		return 0
	}
	return max(time.UnixMicro(at).Sub(e.now()), time.Microsecond)
}
