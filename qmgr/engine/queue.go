package engine

import (
	"container/list"
	"math"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

type queueID uint32

// A queue holds the messages of a local queue, or those on their way into a kernel queue.
type queue struct {
	id    queueID
	def   config.Queue
	lanes [wire.MaxPriority + 1]lane
	stock
	// filledBy is the last commit that added a message, so every delivery depends on it.
	filledBy store.Index

	waiting   list.List // of *stream with credit, served in turn
	impatient []*stream // those of them that will not wait
	rested    time.Time // when its on-demand channel last came to rest
	demands   string    // the on-demand channel that a message starts
	outbound  *outbound
	stirred   bool
	streams   list.List // of every *stream

	line         line
	reserved     share
	refusedBytes int64 // the last message that max_bytes kept out
	refusedAt    time.Time
	replies      *replyAccount   // of a queue for replies
	siblings     *creatorAccount // its account, if its model has max_bytes
	lastLeft     time.Time

	// Its jobs.
	work    timer
	purges  []*purge
	browses []waitingBrowse

	// A transmission queue's.
	sidings   *sidings  // nil if there are none
	disturbed bool      // see disturb
	movedAt   time.Time // when its backlog last moved, or began
	invites   bool      // it has carried a request that invites a reply

	handles   []*handle
	exclusive *handle
	creator   *handle         // of a temporary queue
	account   *creatorAccount // unless that is an administrator
	deleted   bool

	arrived, left    int64
	expired, purged  int64 // of those that have left
	expiredLogged    int64
	lastPut, lastGet time.Time
	getRun           int // deliveries since the last pause in them
	runEnd           timer

	kernel    KernelQueue // nil for a local queue
	feeding   bool        // the feeder has messages that it has yet to send
	taken     int64       // messages that clients have taken from the kernel and not settled
	forwarded uint64      // the last witness slot that is in the log
	forwarder *forwarder
}

// A place names a message.
type place struct {
	queue    queueID
	priority uint8
	seq      uint64
}

func (p *place) Fields(c *codec.Codec) {
	codec.Int(c, &p.queue)
	codec.Int(c, &p.priority)
	codec.Int(c, &p.seq)
}

func (q *queue) depth() int64 { return q.count[available] + q.count[held] + q.count[uncommitted] }

// sharesLimit reports whether q is one of the temporary queues that have a limit together.
func (q *queue) sharesLimit() bool { return q.replies != nil || q.siblings != nil }

func (q *queue) full() bool {
	return q.def.MaxDepth != config.NoLimit && q.depth()+q.reserved.slots >= q.def.MaxDepth
}

// roomFor returns how many more messages of a size q would take.
func (q *queue) roomFor(size int64) int64 {
	room := int64(math.MaxInt64)
	if q.def.MaxDepth != config.NoLimit {
		room = q.def.MaxDepth - q.depth() - q.reserved.slots
	}
	if q.def.MaxBytes > 0 && size == 0 {
		return min(room, 1)
	}
	if q.def.MaxBytes > 0 {
		return min(room, (int64(q.def.MaxBytes)-q.bytes-q.reserved.bytes)/size)
	}
	return room
}

// next returns the message to deliver next, or nil.
func (q *queue) next() (place, *entry) {
	for priority := wire.MaxPriority; priority >= 0 && q.count[available] > 0; priority-- {
		if m := q.lanes[priority].firstAvailable(); m != nil {
			return place{q.id, uint8(priority), m.seq}, m
		}
	}
	return place{}, nil
}

// oldest returns when the oldest message arrived, if there is one.
func (q *queue) oldest() (arrived uint32, ok bool) {
	for i := range q.lanes {
		for m := range q.lanes[i].from(0) {
			if !ok || m.arrived < arrived {
				arrived, ok = m.arrived, true
			}
			break
		}
	}
	return arrived, ok
}

func (e *Engine) laneOf(p place) (*queue, *lane) {
	q := e.queueByID[p.queue]
	if q == nil || p.priority > wire.MaxPriority {
		return nil, nil
	}
	return q, &q.lanes[p.priority]
}

// entryAt returns the message at p, or nil.
func (e *Engine) entryAt(p place) *entry {
	if _, l := e.laneOf(p); l != nil {
		return l.find(p.seq)
	}
	return nil
}

// content returns m's encoded message, valid until the next call. If it cannot
// be read the log has failed, and qmgr is about to stop.
func (e *Engine) content(m *entry) (encoded []byte, ok bool) {
	if !m.persistent {
		return e.memory.slots[m.pos], true
	}
	encoded, err := e.log.ReadBlob(m.ref())
	return encoded, err == nil
}
