package engine

import (
	"cmp"
	"time"

	"github.com/google/btree"
)

// An expiry is when an available message goes. One that is held or in doubt is
// not among them until it is given back.
type expiry struct {
	at int64 // microseconds since 1970
	place
}

func newExpiries() *btree.BTreeG[expiry] {
	return btree.NewG(btreeDegree, func(a, b expiry) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.seq, b.seq)) < 0
	})
}

// expire deletes the messages whose time has come.
func (e *Engine) expire() {
	if e.expiring.Len() == 0 {
		return
	}
	now, count := e.now().UnixMicro(), 0
	for next, ok := e.expiring.Min(); ok && next.at <= now; next, ok = e.expiring.Min() {
		e.queueByID[next.queue].expired++
		e.remove(next.place)
		if count++; count%bulkGroup == 0 {
			e.commit()
		}
	}
	if count > 0 {
		e.commit()
		e.expiryLog.Info().Int("messages", count).Msg("messages have expired: `barge queue show` counts them all")
	}
}

// lifetime returns how long a message has left, or 0 if it does not expire.
func (e *Engine) lifetime(m *entry) time.Duration {
	at, expires := e.expiresAt[m.seq]
	if !expires {
		return 0
	}
	return max(time.UnixMicro(at).Sub(e.now()), time.Microsecond)
}

func (e *Engine) watchExpiries() {
	next, expiring := e.expiring.Min()
	if !expiring {
		e.timers.stop(&e.expiryDue)
		return
	}
	e.expiryDue.ring = e.expire
	e.timers.set(&e.expiryDue, time.UnixMicro(next.at))
}
