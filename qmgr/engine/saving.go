package engine

import (
	"sync"
	"time"
)

// Small messages could keep a disk too full for a large one for ever. So while the first large
// one in line would fit once the busy queues had shrunk, room is saved for it: later large
// messages give way, and so do those for a busy queue. That costs its consumer nothing.

// busyFor is how long a queue counts as being drained after a message has left it.
const busyFor = time.Minute

// large is the size from which a message may be saved for, and a queue has a backlog.
func (e *Engine) large() int64 { return e.log.SegmentSize() / 4 }

// wants returns how much of the disk must be free for a large message, and 0 for any other.
func (e *Engine) wants(n *need, deep bool) int64 {
	if n.disk() < e.large() {
		return 0
	}
	return n.disk() + e.spare(n, deep)
}

func (e *Engine) busy(q *queue) bool {
	return q.bytes >= e.large() && e.now().Sub(q.lastLeft) < busyFor
}

// watchDisk is for a waiter that has joined the disk's line.
func (e *Engine) watchDisk(w *waiter) {
	r := &e.room
	if r.review.ring == nil {
		r.review.ring = func() { e.wakeLine(&e.lines.disk) }
	}
	if r.review.at.IsZero() && w.wants > 0 {
		e.chooseWhomToSaveFor()
	}
	e.timers.set(&r.review, e.now().Add(lookAgain))
}

func (e *Engine) chooseWhomToSaveFor() {
	e.room.savingFor = nil
	if e.lines.disk.len() == 0 {
		return
	}
	free, _ := e.log.Room()
	free -= e.room.promised
	onTheMove := sync.OnceValue(e.onTheMove)
	e.lines.disk.waiters.Ascend(func(w *waiter) bool {
		if w.wants > max(free, 0) && w.wants <= free+onTheMove() {
			e.room.savingFor = w
		}
		return e.room.savingFor == nil
	})
}

// onTheMove returns how much is on its way through this manager.
func (e *Engine) onTheMove() int64 {
	bytes := e.room.arriving
	for q := range e.eachQueue {
		if e.busy(q) {
			bytes += q.bytes
		}
	}
	return bytes
}

func (e *Engine) stopSavingFor(w *waiter) {
	if e.room.savingFor == w {
		e.room.savingFor = nil
		e.wakeLine(&e.lines.disk)
	}
}

// givesWay spares a put that will not wait, and the rest of the link that the large message needs.
func (e *Engine) givesWay(n *need) bool {
	first := e.room.savingFor
	if n.waiter == nil || n.exchange || !n.standsBehind(first) {
		return false
	}
	if in := first.from; in != nil && n.waiter == &in.waiter {
		return false
	}
	return n.disk() >= e.large() || e.busy(n.queue)
}
