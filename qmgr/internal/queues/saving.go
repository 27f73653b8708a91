package queues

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
func (set *Set) large() int64 { return set.log.SegmentSize() / 4 }

// wants returns how much of the disk must be free for a large message, and 0 for any other.
func (set *Set) wants(n *Need, deep bool) int64 {
	if n.disk() < set.large() {
		return 0
	}
	return n.disk() + set.spare(n, deep)
}

func (set *Set) busy(q *Live) bool {
	return q.Bytes >= set.large() && set.Now().Sub(q.LastLeft) < busyFor
}

// watchDisk is for a waiter that has joined the disk's line.
func (set *Set) watchDisk(w *Waiter) {
	r := &set.Room
	if r.review.Ring == nil {
		r.review.Ring = func() { set.WakeLine(&set.Lines.Disk) }
	}
	if r.review.At.IsZero() && w.wants > 0 {
		set.chooseWhomToSaveFor()
	}
	set.Timers.Set(&r.review, set.Now().Add(LookAgain))
}

func (set *Set) chooseWhomToSaveFor() {
	set.Room.savingFor = nil
	if set.Lines.Disk.Len() == 0 {
		return
	}
	free, _ := set.DiskRoom()
	free -= set.Room.Promised
	onTheMove := sync.OnceValue(set.onTheMove)
	set.Lines.Disk.waiters.Ascend(func(w *Waiter) bool {
		if w.wants > max(free, 0) && w.wants <= free+onTheMove() {
			set.Room.savingFor = w
		}
		return set.Room.savingFor == nil
	})
}

// onTheMove returns how much is on its way through this manager.
func (set *Set) onTheMove() int64 {
	bytes := set.Room.arriving
	for q := range set.all {
		if set.busy(q) {
			bytes += q.Bytes
		}
	}
	return bytes
}

// FitsOnlyWith reports whether a message that the disk has refused would fit if so much were freed,
// and not by waiting for a consumer, a backup or compaction.
func (set *Set) FitsOnlyWith(n *Need, refusal error, freed int64) bool {
	wants := n.disk() + set.spare(n, HeadroomSpent(refusal))
	free, _ := set.DiskRoom()
	coming := free + set.state.Archived.Bytes - set.Room.Promised + set.onTheMove()
	return coming < wants && wants <= coming+freed
}

// StopSavingFor lets others have the room that was being saved for w, if any was.
func (set *Set) StopSavingFor(w *Waiter) {
	if set.Room.savingFor == w {
		set.Room.savingFor = nil
		set.WakeLine(&set.Lines.Disk)
	}
}

// givesWay spares a put that will not wait, and the rest of the link that the large message needs.
func (set *Set) givesWay(n *Need) bool {
	first := set.Room.savingFor
	if n.Waiter == nil || n.Exchange || !n.standsBehind(first) {
		return false
	}
	if n.Waiter == first.Link {
		return false
	}
	return n.disk() >= set.large() || set.busy(n.Queue)
}
