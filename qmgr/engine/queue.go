package engine

import (
	"container/list"
	"math"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/store"
)

// A queue is a logged one, with who is using it and all else that a restart forgets.
type queue struct {
	*state.Queue
	e *Engine
	stock
	// filledBy is the last commit that added a message, so every delivery depends on it.
	filledBy store.Index

	waiting   list.List // of *stream with credit, served in turn
	impatient []*stream // those of them that will not wait
	rested    time.Time // when its on-demand channel last came to rest
	demands   string    // the on-demand channel that a message starts
	outbound  *outbound
	due       bool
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
	getRun           int                          // deliveries since the last pause in them
	givenTo          [wire.MaxPriority + 1]uint64 // how far in each lane this run has really delivered
	runEnd           timer

	kernel    KernelQueue // nil for a local queue
	feeding   bool        // the feeder has messages that it has yet to send
	taken     int64       // messages that clients have taken from the kernel and not settled
	forwarder *forwarder
}

// watch makes the queue for a logged one.
func (e *Engine) watch(logged *state.Queue) *queue {
	q := &queue{Queue: logged, e: e}
	logged.Watcher = q
	return q
}

// watcherOf undoes watch. It takes nil for none.
func watcherOf(logged *state.Queue) *queue {
	if logged == nil {
		return nil
	}
	return logged.Watcher.(*queue)
}

// queue and queueNamed return nil if there is none.
func (e *Engine) queue(id index.QueueID) *queue { return watcherOf(e.state.Queue(id)) }

func (e *Engine) queueNamed(name string) *queue { return watcherOf(e.state.QueueNamed(name)) }

func (e *Engine) eachQueue(yield func(*queue) bool) {
	e.state.Queues()(func(q *state.Queue) bool { return yield(watcherOf(q)) })
}

func (e *Engine) eachQueueInOrder(yield func(*queue) bool) {
	e.state.QueuesInOrder()(func(q *state.Queue) bool { return yield(watcherOf(q)) })
}

// sharesLimit reports whether q is one of the temporary queues that have a limit together.
func (q *queue) sharesLimit() bool { return q.replies != nil || q.siblings != nil }

func (q *queue) full() bool {
	return q.Def.MaxDepth != config.NoLimit && q.Depth()+q.reserved.slots >= q.Def.MaxDepth
}

// roomFor returns how many more messages of a size q would take.
func (q *queue) roomFor(size int64) int64 {
	room := int64(math.MaxInt64)
	if q.Def.MaxDepth != config.NoLimit {
		room = q.Def.MaxDepth - q.Depth() - q.reserved.slots
	}
	if q.Def.MaxBytes > 0 && size == 0 {
		return min(room, 1)
	}
	if q.Def.MaxBytes > 0 {
		return min(room, (int64(q.Def.MaxBytes)-q.bytes-q.reserved.bytes)/size)
	}
	return room
}

// content returns m's encoded message, valid until the next call. If it cannot
// be read the log has failed, and qmgr is about to stop.
func (e *Engine) content(m *index.Entry) (encoded []byte, ok bool) {
	if !m.Persistent {
		return e.memory.slots[m.Pos], true
	}
	encoded, err := e.log.ReadBlob(m.Ref())
	return encoded, err == nil
}
