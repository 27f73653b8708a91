package queues

import (
	"math"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A Live is a logged queue, with all that a restart forgets of it.
type Live struct {
	*state.Queue
	Stock

	// Kernel is the System V queue that its messages are for, or nil.
	Kernel KernelLimits
	// Sender is nil until a channel has had to do with it.
	Sender Sender
	// Trigger is nil unless its messages have a program started.
	Trigger Trigger

	Line     Line
	Reserved Share
	Limits   *Limits         // nil unless it is a subscription's
	Siblings *CreatorAccount // its account, if its model has max_bytes

	// A transmission queue's.
	MovedAt time.Time // when its backlog last moved, or began
	Invites bool      // it has carried a request that invites a reply

	Arrived, Removed           int64
	Expired, Cleared           int64 // of those removed
	Superseded, Dropped        int64 // and so are these
	CopiesSkipped              int64
	LastPut, LastGet, LastLeft time.Time

	set     *Set
	clients Clients
	fills   fills
	due     bool          // Dispatch is to serve it
	replies *replyAccount // of a queue for replies

	refusedBytes int64 // the last message that max_bytes kept out
	refusedAt    time.Time

	// Its jobs.
	work          Timer
	Purges        []*Purge
	expiredLogged int64
	delayEnd      Timer
	searches      []*Search
	mayReport     bool // some message on it may want its delivery or its expiry reported

	getRun  int                           // deliveries since the last pause in them
	givenTo [index.DelayedLane + 1]uint64 // how far in each lane this run has really delivered
	runEnd  Timer
}

// Clients are the programs that use one queue.
type Clients interface {
	// Waiting reports whether any might want a new message.
	Waiting() bool
	// Serve is called in Dispatch, after WakeTakers. It serves the queue's Sender too.
	Serve()
	// GivenBack says that a message is available again.
	GivenBack(p index.Place)
	// JobsDone says that the queue's expiries and purges are done, and that its indexes have got further.
	JobsDone()
	// Requested says that a message that invites a reply or a report is joining a transmission queue.
	Requested(m *wire.Message)
}

// A Route is where a put to some address goes.
type Route struct {
	Queue       *Live
	Destination string // set if the queue is a transmission queue
	// Spread is set if the address is a topic's, or that of many sites. Queue then stands for all of them,
	// has no limits, and is never given a message.
	Spread Spread
}

// A Sender is a channel's dealings with its transmission queue.
type Sender interface {
	// Waiting reports whether it might want a new message.
	Waiting() bool
	BecameAvailable(priority uint8, seq uint64)
	BecameUnavailable(priority uint8, seq uint64)
	// Disturb says that messages have left the queue otherwise than by the channel.
	Disturb()
	// IsShipping reports whether its link is up, and has carried some of a cargo.
	IsShipping(c *state.Cargo) bool
	// HeldUpBy returns the managers whose lack of room stops the queue.
	HeldUpBy() []string
}

// A Trigger hears of a queue's messages, by their lanes. It must change nothing until Dispatch.
type Trigger interface {
	// BecameAvailable is for one that is new, or has been given back.
	BecameAvailable(lane uint8)
	// Arrived follows that for one that is new, or whose delay has ended.
	Arrived(lane uint8)
}

// KernelLimits are those of a System V queue.
type KernelLimits interface {
	// Fits refuses a body that the kernel would never take.
	Fits(length int) error
}

// Watch makes the Live for a logged queue. It changes nothing in the Set.
func (set *Set) Watch(logged *state.Queue, clients Clients) *Live {
	q := &Live{Queue: logged, set: set, clients: clients}
	logged.Watcher = q
	return q
}

// Of undoes Watch. It takes nil for none, and returns that for an archive's queue too.
func Of(logged *state.Queue) *Live {
	if logged == nil {
		return nil
	}
	q, _ := logged.Watcher.(*Live)
	return q
}

// Clients returns what Watch was given.
func (q *Live) Clients() Clients { return q.clients }

// Queue returns the one with a number, or nil.
func (set *Set) Queue(id index.QueueID) *Live { return Of(set.state.Queue(id)) }

// Named returns the queue with a name, or nil.
func (set *Set) Named(name string) *Live { return Of(set.state.QueueNamed(name)) }

func (set *Set) all(yield func(*Live) bool) {
	set.state.Queues()(func(q *state.Queue) bool { return yield(Of(q)) })
}

func (set *Set) allInOrder(yield func(*Live) bool) {
	set.state.QueuesInOrder()(func(q *state.Queue) bool { return yield(Of(q)) })
}

// OldestAge returns how many seconds the oldest message has been here, or 0.
func (q *Live) OldestAge() int64 {
	arrived, ok := q.Oldest()
	if !ok {
		return 0
	}
	return max(0, q.set.Now().Unix()-int64(arrived))
}

func (q *Live) disturb() {
	if q.Sender != nil {
		q.Sender.Disturb()
	}
}

// SharesLimit reports whether q is one of the temporary queues that have a limit together.
func (q *Live) SharesLimit() bool { return q.replies != nil || q.Siblings != nil }

func (q *Live) full() bool {
	return q.Def.MaxDepth != config.NoLimit && q.Depth()+q.Reserved.Slots >= q.Def.MaxDepth
}

// RoomFor returns how many more messages of a size q would take.
func (q *Live) RoomFor(size int64) int64 {
	room := int64(math.MaxInt64)
	if q.Def.MaxDepth != config.NoLimit {
		room = q.Def.MaxDepth - q.Depth() - q.Reserved.Slots
	}
	if q.Def.MaxBytes > 0 && size == 0 {
		return min(room, 1)
	}
	if q.Def.MaxBytes > 0 {
		return min(room, (int64(q.Def.MaxBytes)-q.Bytes-q.Reserved.Bytes)/size)
	}
	return room
}

// Content returns m's encoded message, valid until the next call. If it cannot
// be read the log has failed, and qmgr is about to stop.
func (set *Set) Content(m *index.Entry) (encoded []byte, ok bool) {
	if !m.Persistent {
		return set.Memory.slots[m.Pos], true
	}
	encoded, err := set.log.ReadBlob(m.Ref())
	if err == nil && set.state.Uses&state.UsesSharing != 0 {
		encoded = set.contentOfCopy(m.Seq, encoded)
	}
	return encoded, err == nil
}

// Load reads the message at p.
func (set *Set) Load(p index.Place, message *wire.Message) error {
	content, ok := set.Content(set.state.Entry(p))
	if !ok {
		return set.log.Err()
	}
	return set.codec.Decode(slices.Clone(content), message)
}
