package engine

import (
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// Full sites must still drain into one another. So a manager that both sends and receives keeps
// headroom, on disk and in memory, which new messages may not take. An arrival may take it
//
//   - for a queue that holds little, since it will then soon leave again; or
//   - from a partner whose own lack of room holds up the queue that the arrival is for. They are
//     part of a ring, round which the headroom then travels.
//
// Each such step frees as much at the sender as it takes here, so the headroom is never used up.

// A claimant is whoever asks for room. The zero value is a put that will not wait.
type claimant struct {
	waiter *waiter
	// hadRoom says that room was reserved for the message, which has thus had its turn.
	hadRoom bool
	// exchange says that the same commit will free as much.
	exchange bool
}

// A need is what one message asks of the manager.
type need struct {
	claimant
	queue      *queue
	priority   uint8
	persistent bool
	size       int64 // of the encoded message
	cargo      int64
	unwritten  int64 // of that cargo
}

func (n *need) bytes() int64 { return n.size + n.cargo }

// disk counts what the log adds to each chunk too.
func (n *need) disk() int64 {
	const perChunk = 256
	size := n.unwritten + (n.unwritten+wire.ChunkSize-1)/wire.ChunkSize*perChunk
	if n.persistent {
		size += n.size
	}
	return size
}

// standsBehind reports whether w, which may be nil, is served first.
func (n *need) standsBehind(w *waiter) bool {
	if w == nil || w == n.waiter || n.hadRoom {
		return false
	}
	if n.waiter == nil {
		return w.precedes(n.priority, 0)
	}
	return w.precedes(n.priority, n.waiter.ticket)
}

// room is the engine's account of the disk, beside the store's.
type room struct {
	headroom int64
	promised int64 // to messages that have been given room, and are not yet stored
	arriving int64 // the whole size of those
	// outgoing counts the large messages on transmission queues, by rounded size.
	outgoing map[int64]int
	swap     int64 // see swapRoom; -1 until it is worked out
	// savingFor is a large message that the disk will fit once busy queues have shrunk.
	savingFor *waiter
	review    timer
}

// findRoom returns nil if a message can be stored now.
func (e *Engine) findRoom(n *need) error {
	if err := e.roomOnQueue(n); err != nil {
		return err
	}
	if !n.persistent {
		if err := e.roomInMemory(n); err != nil {
			return err
		}
	}
	return e.roomOnDisk(n)
}

func (e *Engine) roomOnQueue(n *need) error {
	q := n.queue
	if q.replies != nil {
		return e.roomForReply(n)
	}
	if q.siblings != nil {
		if err := e.roomBesideSiblings(n); err != nil {
			return err
		}
	}
	limit := int64(q.Def.MaxBytes)
	switch {
	case limit > 0 && n.bytes() > limit:
		return q.errOverMaxBytes(n.bytes())
	case q.full():
	case limit > 0 && q.bytes+q.reserved.bytes+n.bytes() > limit:
		q.refusedBytes = n.bytes()
		q.refusedAt = e.now()
	case n.standsBehind(q.line.first()):
		return &noRoom{error: q.errOthersAhead(), line: &q.line}
	default:
		q.refusedBytes = 0
		return nil
	}
	return &noRoom{error: q.errFull(), line: &q.line}
}

func (e *Engine) roomInMemory(n *need) error {
	limit := e.memory.limit
	headroom := limit / memoryHeadroomShare
	if e.mayTakeHeadroom(n, headroom) {
		limit += headroom
	}
	if e.memory.used+e.memory.promised+n.size+slotOverhead > limit {
		return &noRoom{error: e.memory.errFull(), line: &e.lines.memory}
	}
	return nil
}

// shortShare is the part of the headroom that one queue may hold and still count as short.
const shortShare = 8

func (e *Engine) mayTakeHeadroom(n *need, headroom int64) bool {
	switch {
	case n.hadRoom || n.exchange:
		return true
	case n.waiter == nil || n.waiter.from == nil:
		return false
	case n.queue.bytes+n.queue.reserved.bytes < headroom/shortShare:
		return true
	}
	out := n.queue.outbound
	return out != nil && slices.Contains(out.heldUpBy, n.waiter.from.partner)
}

func (e *Engine) roomOnDisk(n *need) error {
	size := n.disk()
	if size == 0 {
		return nil
	}
	r := &e.room
	swap := e.swapRoom()
	deep := n.hadRoom || size <= r.headroom+swap && e.mayTakeHeadroom(n, r.headroom)
	if !n.hadRoom && (r.promised > 0 || n.unwritten > 0 || swap > 0 || r.savingFor != nil) {
		if err := e.roomByAccount(n, deep); err != nil {
			return err
		}
	}
	// Cargo is written a chunk at a time, and the log grows meanwhile.
	soon := size
	if n.unwritten > 0 {
		soon = min(size, wire.ChunkSize+n.size)
	}
	if !n.hadRoom {
		soon += min(r.promised, e.log.SegmentSize()/2)
	}
	reserve := e.log.Reserve
	if deep {
		reserve = e.log.ReserveHeadroom
	}
	err := reserve(int(soon))
	if !errors.Is(err, store.ErrFull) {
		return err
	}
	if deep && (r.headroom > 0 || n.hadRoom) {
		e.log.Squeeze()
	}
	return &noRoom{error: wire.Errorf(wire.NoSpace, "%v", err), line: &e.lines.disk, wants: e.wants(n, deep)}
}

// roomByAccount counts what the store does not: promises, and room for a swap.
func (e *Engine) roomByAccount(n *need, deep bool) error {
	if n.unwritten > 0 {
		e.log.Survey()
	}
	free, capacity := e.log.Room()
	fits := n.disk()+e.spare(n, deep)+e.room.promised <= free
	whole := need{unwritten: n.cargo, size: n.size, persistent: n.persistent}
	switch {
	case n.unwritten > 0 && !deep && (n.cargo > capacity-e.room.headroom || !fits && whole.disk() > e.sureRoom()):
		return wire.Errorf(wire.NoSpace, "the message takes %s, and the store of %s is full once it has %s in it, "+
			"so it can never fit: send less, or %s",
			sizeText(whole.disk()), e.state.Catalog.Manager.Name, sizeText(e.sureRoom()), e.moreRoom())
	case !fits || !deep && e.givesWay(n):
		return &noRoom{e.errNoSpace(n), &e.lines.disk, e.wants(n, deep)}
	}
	return nil
}

// sureRoom is the most that a message can count on getting, by waiting for every other to leave.
func (e *Engine) sureRoom() int64 { return e.log.SureRoom() - e.room.headroom }

// spare returns how much of the disk a message must leave free.
func (e *Engine) spare(n *need, deep bool) int64 {
	if deep {
		return 0
	}
	swap := e.swapRoom()
	if own := e.swapFor(n.bytes()); own > swap && n.queue.Def.Usage == config.Transmission && e.swappable(own) {
		swap = own
	}
	return e.room.headroom + swap
}

func (e *Engine) errNoSpace(n *need) error {
	what := "more messages"
	if n.cargo > 0 {
		what = "a message of " + sizeText(n.cargo)
	}
	return wire.Errorf(wire.NoSpace, "no space for %s: the store of %s is full, or its room is kept for others: "+
		"take messages off their queues, or %s", what, e.state.Catalog.Manager.Name, e.moreRoom())
}

// moreRoom says how the store can be given that.
func (e *Engine) moreRoom() string {
	if e.state.Catalog.Manager.MaxDisk > 0 {
		return "raise max_disk, if the disk has room"
	}
	return "free some of its disk"
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Two full sites can swap large messages only if one has room for the other's. So each keeps as
// much free as the largest that it has to send, if that is at most one part in swapShare of its store.
const (
	swapShare = 4
	// leastOutgoing is the smallest size worth counting: the headroom covers the rest.
	leastOutgoing = 32 << 10
)

func (e *Engine) swapRoom() int64 {
	r := &e.room
	if r.swap >= 0 {
		return r.swap
	}
	r.swap = 0
	for size := range r.outgoing {
		if e.swapFor(size) > r.swap && e.swappable(size) {
			r.swap = size
		}
	}
	return r.swap
}

func (e *Engine) swappable(size int64) bool {
	_, capacity := e.log.Room()
	return size <= roundUp(capacity/swapShare)
}

func (e *Engine) swapFor(size int64) int64 {
	if e.room.headroom == 0 || size <= e.room.headroom/2 {
		return 0
	}
	return roundUp(size)
}

// roundUp keeps the top four bits of a size, so that there are few different ones.
func roundUp(size int64) int64 {
	unit := int64(1) << max(bits.Len64(uint64(size))-4, 0)
	return (size + unit - 1) / unit * unit
}

func (r *room) countOutgoing(size int64, n int) {
	r.outgoing[size] += n
	if r.outgoing[size] == 0 {
		delete(r.outgoing, size)
	}
	if r.outgoing[size] == 0 || r.outgoing[size] == n {
		r.swap = -1
	}
}

// watchChannels keeps headroom only where two managers could wait for each other.
func (e *Engine) watchChannels() {
	var sends, receives bool
	for _, def := range e.state.Catalog.Channels {
		sends = sends || def.Type == config.Sender
		receives = receives || def.Type == config.Receiver
	}
	e.room.headroom = e.log.KeepHeadroom(sends && receives)
	e.room.swap = -1
}

// A reservation is room that has been given to messages that are yet to come.
type reservation struct {
	queue *queue
	share
	disk, memory int64
}

// A share is a part of a queue.
type share struct{ slots, bytes int64 }

func (s *share) add(other share, sign int64) {
	s.slots += sign * other.slots
	s.bytes += sign * other.bytes
}

// reserveFor follows a findRoom that has succeeded.
func (e *Engine) reserveFor(n *need) reservation {
	r := reservation{queue: n.queue, share: share{1, n.bytes()}, disk: n.disk()}
	if !n.persistent {
		r.memory = n.size + slotOverhead
		e.memory.promised += r.memory
	}
	n.queue.reserved.add(r.share, +1)
	if n.queue.replies != nil {
		n.queue.replies.bytes += r.bytes
	}
	if n.queue.siblings != nil {
		n.queue.siblings.bytes += r.bytes
	}
	e.room.promised += r.disk
	e.room.arriving += r.bytes
	return r
}

// spendDisk is for a chunk that has been written.
func (e *Engine) spendDisk(r *reservation, written int) {
	n := need{unwritten: int64(written)}
	spent := min(n.disk(), r.disk)
	r.disk -= spent
	e.room.promised -= spent
}

// release gives up r, which may be empty, and reports whether it held anything.
func (e *Engine) release(r *reservation) (held bool) {
	q := r.queue
	if q == nil {
		return false
	}
	q.reserved.add(r.share, -1)
	if q.replies != nil {
		q.replies.bytes -= r.bytes
	}
	if q.siblings != nil {
		q.siblings.bytes -= r.bytes
	}
	e.room.promised -= r.disk
	e.room.arriving -= r.bytes
	e.wakeLine(&q.line)
	if r.memory > 0 {
		e.memory.promised -= r.memory
		e.wakeLine(&e.lines.memory)
	}
	if r.disk > wire.ChunkSize {
		e.wakeLine(&e.lines.disk)
	}
	*r = reservation{}
	return true
}

// reservationLapse is how long room stays reserved for someone who sends nothing.
const reservationLapse = 30 * time.Second

// hasItsShare keeps one who is slow to use its room from getting all of a queue. It may hold
// no more than is left unreserved, so several such still leave some.
func (q *queue) hasItsShare(own share) bool {
	if own.slots == 0 {
		return false
	}
	return q.Def.MaxDepth != config.NoLimit && own.slots >= q.Def.MaxDepth-q.reserved.slots ||
		q.Def.MaxBytes > 0 && own.bytes >= int64(q.Def.MaxBytes)-q.reserved.bytes
}
