package queues

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A Reservation is room that has been given to messages that are yet to come.
type Reservation struct {
	Queue *Live
	Share
	Disk, memory int64
}

// A Share is a part of a queue.
type Share struct{ Slots, Bytes int64 }

// Add adds another share or, with a sign of -1, takes it away.
func (s *Share) Add(other Share, sign int64) {
	s.Slots += sign * other.Slots
	s.Bytes += sign * other.Bytes
}

// ReserveFor follows a FindRoom that has succeeded.
func (set *Set) ReserveFor(n *Need) Reservation {
	r := Reservation{Queue: n.Queue, Share: Share{1, n.Bytes()}, Disk: n.disk()}
	if !n.Persistent {
		r.memory = n.Size + slotOverhead
		set.Memory.promised += r.memory
	}
	n.Queue.Reserved.Add(r.Share, +1)
	if n.Queue.replies != nil {
		n.Queue.replies.bytes += r.Bytes
	}
	if n.Queue.Siblings != nil {
		n.Queue.Siblings.bytes += r.Bytes
	}
	set.Room.Promised += r.Disk
	set.Room.arriving += r.Bytes
	return r
}

// SpendDisk is for a chunk that has been written.
func (set *Set) SpendDisk(r *Reservation, written int) {
	n := Need{Unwritten: int64(written)}
	spent := min(n.disk(), r.Disk)
	r.Disk -= spent
	set.Room.Promised -= spent
}

// Release gives up r, which may be empty, and reports whether it held anything.
func (set *Set) Release(r *Reservation) (held bool) {
	q := r.Queue
	if q == nil {
		return false
	}
	q.Reserved.Add(r.Share, -1)
	if q.replies != nil {
		q.replies.bytes -= r.Bytes
	}
	if q.Siblings != nil {
		q.Siblings.bytes -= r.Bytes
	}
	set.Room.Promised -= r.Disk
	set.Room.arriving -= r.Bytes
	set.WakeLine(&q.Line)
	if r.memory > 0 {
		set.Memory.promised -= r.memory
		set.WakeLine(&set.Lines.Memory)
	}
	if r.Disk > wire.ChunkSize {
		set.WakeLine(&set.Lines.Disk)
	}
	*r = Reservation{}
	return true
}

// ReservationLapse is how long room stays reserved for someone who sends nothing.
const ReservationLapse = 30 * time.Second

// HasItsShare keeps one who is slow to use its room from getting all of a queue. It may hold
// no more than is left unreserved, so several such still leave some.
func (q *Live) HasItsShare(own Share) bool {
	if own.Slots == 0 {
		return false
	}
	return q.Def.MaxDepth != config.NoLimit && own.Slots >= q.Def.MaxDepth-q.Reserved.Slots ||
		q.Def.MaxBytes > 0 && own.Bytes >= int64(q.Def.MaxBytes)-q.Reserved.Bytes
}
