package queues

import (
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Full sites must still drain into one another. So a manager that both sends and receives keeps
// headroom, on disk and in memory, which new messages may not take. An arrival may take it
//
//   - for a queue that holds little, since it will then soon leave again; or
//   - from a partner whose own lack of room holds up the queue that the arrival is for. They are
//     part of a ring, round which the headroom then travels.
//
// Each such step frees as much at the sender as it takes here, so the headroom is never used up.

// A Claimant is whoever asks for room. The zero value is a put that will not wait.
type Claimant struct {
	Waiter *Waiter
	// HadRoom says that room was reserved for the message, which has thus had its turn.
	HadRoom bool
	// Exchange says that the same commit will free as much.
	Exchange bool
	// AtOnce says that it cannot be put off while the store makes segments. Some room is kept ready for such.
	AtOnce bool

	isReport    bool
	deadAlready bool // the message is being dead-lettered again
}

// Mover is the Claimant for a message that leaves one queue as it joins another.
func Mover() Claimant { return Claimant{Exchange: true, AtOnce: true} }

// A Need is what one message asks of the manager.
type Need struct {
	Claimant
	Queue      *Live
	Priority   uint8
	Persistent bool
	Size       int64 // of the encoded message
	Cargo      int64
	Unwritten  int64 // of that cargo

	replaces int64 // the weight of those on the queue that it supersedes
}

// Bytes returns the message's size, cargo included.
func (n *Need) Bytes() int64 { return n.Size + n.Cargo }

// disk counts what the log adds to each chunk too.
func (n *Need) disk() int64 {
	const perChunk = 256
	size := n.Unwritten + (n.Unwritten+wire.ChunkSize-1)/wire.ChunkSize*perChunk
	if n.Persistent {
		size += n.Size
	}
	return size
}

// standsBehind reports whether w, which may be nil, is served first.
func (n *Need) standsBehind(w *Waiter) bool {
	if w == nil || w == n.Waiter || n.HadRoom {
		return false
	}
	if n.Waiter == nil {
		return w.precedes(n.Priority, 0)
	}
	return w.precedes(n.Priority, n.Waiter.Ticket)
}

// Room is the Set's account of the disk, beside the store's.
type Room struct {
	Headroom int64
	Promised int64 // to messages that have been given room, and are not yet stored
	arriving int64 // the whole size of those
	// outgoing counts the large messages on transmission queues, by rounded size.
	outgoing map[int64]int
	swap     int64 // see swapRoom; -1 until it is worked out

	surveyedAt time.Time
	// savingFor is a large message that the disk will fit once busy queues have shrunk.
	savingFor *Waiter
	review    Timer
}

// FindRoom returns nil if a message can be stored now, and its copies need not wait.
func (set *Set) FindRoom(n *Need) error {
	if _, err := set.planCopies(n.Queue, n, nil, 0); MustWait(err) {
		return err
	}
	return set.findOwnRoom(n)
}

func (set *Set) findOwnRoom(n *Need) error {
	if err := set.RoomOnQueue(n); err != nil {
		return err
	}
	if !n.Persistent {
		if err := set.roomInMemory(n); err != nil {
			return err
		}
	}
	return set.RoomOnDisk(n)
}

// RoomOnQueue is the part of FindRoom that is about the queue's own limits.
func (set *Set) RoomOnQueue(n *Need) error {
	q := n.Queue
	if q.replies != nil {
		return set.roomForReply(n)
	}
	if q.Siblings != nil {
		if err := set.roomBesideSiblings(n); err != nil {
			return err
		}
	}
	limit := int64(q.Def.MaxBytes)
	switch {
	case limit > 0 && n.Bytes() > limit:
		return q.errOverMaxBytes(n.Bytes())
	case q.full() && n.replaces == 0:
	case limit > 0 && q.Bytes+q.Reserved.Bytes+n.Bytes()-n.replaces > limit:
		q.refusedBytes = n.Bytes()
		q.refusedAt = set.Now()
	case n.replaces == 0 && n.standsBehind(q.Line.First()):
		return &noRoom{error: q.errOthersAhead(), line: &q.Line}
	default:
		q.refusedBytes = 0
		return nil
	}
	return &noRoom{error: q.ErrFull(), line: &q.Line}
}

func (set *Set) roomInMemory(n *Need) error {
	limit := set.Memory.Limit
	headroom := limit / MemoryHeadroomShare
	deep := set.mayTakeHeadroom(n, headroom)
	if deep {
		limit += headroom
	}
	if set.Memory.Used+set.Memory.promised+n.Size+slotOverhead > limit {
		return &noRoom{error: set.Memory.ErrFull(), line: &set.Lines.Memory, deep: deep}
	}
	return nil
}

// shortShare is the part of the headroom that one queue may hold and still count as short.
const shortShare = 8

func (set *Set) mayTakeHeadroom(n *Need, headroom int64) bool {
	switch {
	case n.HadRoom || n.Exchange:
		return true
	case n.isReport:
		return n.Queue.isShort(headroom)
	case n.Waiter == nil || n.Waiter.Link == nil:
		return false
	case n.Queue.isShort(headroom):
		return true
	}
	return n.Queue.Sender != nil && slices.Contains(n.Queue.Sender.HeldUpBy(), n.Waiter.Partner)
}

func (q *Live) isShort(headroom int64) bool { return q.Bytes+q.Reserved.Bytes < headroom/shortShare }

// RoomOnDisk is the part of FindRoom that is about the store.
func (set *Set) RoomOnDisk(n *Need) error {
	size := n.disk()
	if size == 0 {
		return nil
	}
	r := &set.Room
	swap := set.swapRoom()
	deep := n.HadRoom || size <= r.Headroom+swap && set.mayTakeHeadroom(n, r.Headroom)
	if !n.HadRoom && (r.Promised > 0 || n.Unwritten > 0 || swap > 0 || r.savingFor != nil) {
		if err := set.roomByAccount(n, deep); err != nil {
			return err
		}
	}
	// Cargo is written a chunk at a time, and the log grows meanwhile.
	soon := size
	if n.Unwritten > 0 {
		soon = min(size, wire.ChunkSize+n.Size)
	}
	if !n.HadRoom {
		soon += min(r.Promised, set.log.SegmentSize()/2)
	}
	if set.log.Ready(int(soon)) {
		return nil
	}
	if !n.AtOnce && set.mayPrepare() {
		return &Unprepared{set: set, size: int(soon)}
	}
	reserve := set.log.Reserve
	if deep {
		reserve = set.log.ReserveHeadroom
	}
	err := reserve(int(soon))
	if !errors.Is(err, store.ErrFull) {
		return err
	}
	if deep && (r.Headroom > 0 || n.HadRoom) {
		set.log.Squeeze()
	}
	return &noRoom{wire.Errorf(wire.NoSpace, "%v", err), &set.Lines.Disk, set.wants(n, deep), deep}
}

// roomByAccount counts what the store does not: promises, and room for a swap.
func (set *Set) roomByAccount(n *Need, deep bool) error {
	if n.Unwritten > 0 {
		set.Survey()
	}
	free, capacity := set.DiskRoom()
	free += set.state.Archived.Bytes // which gives way to what is promised
	fits := n.disk()+set.spare(n, deep)+set.Room.Promised <= free
	whole := Need{Unwritten: n.Cargo, Size: n.Size, Persistent: n.Persistent}
	switch {
	case n.Unwritten > 0 && !deep && (n.Cargo > capacity-set.Room.Headroom || !fits && whole.disk() > set.SureRoom()):
		return wire.Errorf(wire.NoSpace, "the message takes %s, and the store of %s is full once it has %s in it, "+
			"so it can never fit: send less, or %s",
			n.sizeText(whole.disk()), set.state.Catalog.Manager.Name, SizeText(set.SureRoom()), set.MoreRoom())
	case !fits || !deep && set.givesWay(n):
		return &noRoom{set.errNoSpace(n), &set.Lines.Disk, set.wants(n, deep), deep}
	}
	return nil
}

// spare returns how much of the disk a message must leave free.
func (set *Set) spare(n *Need, deep bool) int64 {
	if deep {
		return 0
	}
	swap := set.swapRoom()
	if own := set.swapFor(n.Bytes()); own > swap && n.Queue.Def.Usage == config.Transmission && set.swappable(own) {
		swap = own
	}
	return set.Room.Headroom + swap
}

func (set *Set) errNoSpace(n *Need) error {
	what := "more messages"
	if n.Cargo > 0 {
		what = "a message of " + n.sizeText(n.Cargo)
	}
	return wire.Errorf(wire.NoSpace, "no space for %s: the store of %s is full, or its room is kept for others: "+
		"take messages off their queues, or %s", what, set.state.Catalog.Manager.Name, set.MoreRoom())
}

// sizeText allows for an upload that was not declared. It has no Size, and its Cargo is what has come so far.
func (n *Need) sizeText(bytes int64) string {
	if n.Size == 0 {
		return "at least " + SizeText(bytes)
	}
	return SizeText(bytes)
}

// MoreRoom says how the store can be given that.
func (set *Set) MoreRoom() string {
	if set.state.Catalog.Manager.MaxDisk > 0 {
		return "raise max_disk, if the disk has room"
	}
	return "free some of its disk"
}

// SizeText writes a size for people.
func SizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Two full sites can swap large messages only if one has room for the other's. So each keeps as
// much free as the largest that it has to send, if that is at most one part in swapShare of its store.
const (
	swapShare = 4
	// leastOutgoing is the smallest size worth counting: the headroom covers the rest.
	leastOutgoing = 32 << 10
)

func (set *Set) swapRoom() int64 {
	r := &set.Room
	if r.swap >= 0 {
		return r.swap
	}
	r.swap = 0
	for size := range r.outgoing {
		if set.swapFor(size) > r.swap && set.swappable(size) {
			r.swap = size
		}
	}
	return r.swap
}

func (set *Set) swappable(size int64) bool {
	_, capacity := set.DiskRoom()
	return size <= roundUp(capacity/swapShare)
}

func (set *Set) swapFor(size int64) int64 {
	if set.Room.Headroom == 0 || size <= set.Room.Headroom/2 {
		return 0
	}
	return roundUp(size)
}

// roundUp keeps the top four bits of a size, so that there are few different ones.
func roundUp(size int64) int64 {
	unit := int64(1) << max(bits.Len64(uint64(size))-4, 0)
	return (size + unit - 1) / unit * unit
}

func (r *Room) countOutgoing(size int64, n int) {
	r.outgoing[size] += n
	if r.outgoing[size] == 0 {
		delete(r.outgoing, size)
	}
	if r.outgoing[size] == 0 || r.outgoing[size] == n {
		r.swap = -1
	}
}

// WatchChannels keeps headroom only where two managers could wait for each other.
func (set *Set) WatchChannels() {
	var sends, receives bool
	for _, def := range set.state.Catalog.Channels {
		sends = sends || def.Type == config.Sender
		receives = receives || def.Type == config.Receiver
	}
	set.Room.Headroom = set.log.KeepHeadroom(sends && receives)
	set.Room.swap = -1
}
