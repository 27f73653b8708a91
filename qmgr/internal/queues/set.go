// Package queues keeps messages on a manager's queues. It decides whether there is room for one, in memory
// and on disk, and whose turn it is when there is not. It has expiry, delays, purges, selection, backouts,
// dead letters, copies, messages for many queues, superseding, reports and the marks of redelivery, and the timers that
// let long jobs go a slice at a time.
//
// It knows nothing of who puts and gets, or of their rights. A queue calls its clients through
// Clients, and its channel through Sender. Package state makes each logged change.
package queues

import (
	"cmp"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A Host is what a Set needs of the world.
type Host struct {
	Now    func() time.Time
	Uptime func() time.Duration // or nil: see clock.go
	Random io.Reader
	Logger zerolog.Logger
	Memory int64 // the limit on non-persistent messages, or 0 for the usual one
	// Route resolves an address that needs no grant: a copy's, or a report's.
	Route func(address string) (Route, error)
	// Originate marks a message as starting here and now.
	Originate func(*wire.Message)
	// Overstayed, if set, reports whether others have waited long enough for the engine.
	Overstayed func() bool
	// Later runs work outside the engine's lock, and then done under it.
	// If it is nil, the Set waits for the disk itself.
	Later func(work, done func())
}

// A Set is all of one manager's queues, and what they share.
type Set struct {
	Timers  Timers
	Lines   Lines
	Memory  Memory
	Room    Room
	Replies ReplyAccounts
	// Forbidden is each partner's share of the dead-letter queue, in messages that it had no right to send.
	Forbidden map[state.SequenceID]Share
	// CatalogSize is what the definitions take in a checkpoint.
	CatalogSize int
	// HasRequests says that some message may invite a reply, so that deliveries must look.
	HasRequests bool
	// Purged counts the messages that have been dropped by design, and PurgeLog tells of a few.
	Purged         int64
	PurgeLog       zerolog.Logger
	DroppedReports DroppedReports
	// Superseded and Dropped are those of all queues and subscriptions.
	Superseded, Dropped int64
	// Journal is nil if there is none.
	Journal *journal.Journal
	// Tidied, if set, is called when the room on the disk may have changed.
	Tidied func()
	// Examined counts the looks that searches have had at messages.
	Examined int64
	// Written is the last commit made.
	Written store.Index
	// Appended rises with each thing that is added to the log, committed or not.
	Appended uint64

	host   Host
	state  *state.State
	log    *store.Log
	clock  clock
	spent  int // of this slice
	stride int // messages since the last look at the time
	scrap  Timer

	preparation preparation
	asides      asides

	// The commit being built.
	filled   []filling
	released []store.Ref // blobs that it drops

	followers map[uint64][]index.Place // by the seq of a staged message
	sharers   map[int64]uint32         // how many entries besides one have the blob at a position

	toServe, served []*Live // for Dispatch

	deadLetterLog, expiryLog, copyLog, dropLog zerolog.Logger

	codec      codec.Codec
	encoded    []byte
	stagedSize int64
	copied     []byte
	alone      [1]index.Place
	targeted   wire.Message
	peeked     wire.Message
}

// New returns the Set for a state that log has replayed. Once each of its queues has been given to Watch, call Resume.
func New(s *state.State, log *store.Log, host Host) *Set {
	sampled := func(burst uint32) zerolog.Logger {
		return host.Logger.Sample(&zerolog.BurstSampler{Burst: burst, Period: time.Minute})
	}
	set := &Set{
		Timers:        newTimers(),
		Lines:         newLines(),
		Memory:        Memory{Limit: cmp.Or(host.Memory, maxMemory)},
		Room:          Room{outgoing: map[int64]int{}},
		Replies:       ReplyAccounts{byUser: map[string]*replyAccount{}},
		Forbidden:     map[state.SequenceID]Share{},
		PurgeLog:      sampled(10),
		host:          host,
		state:         s,
		log:           log,
		deadLetterLog: sampled(10),
		expiryLog:     sampled(1),
		copyLog:       sampled(1),
		dropLog:       sampled(1),
		followers:     map[uint64][]index.Place{},
		sharers:       map[int64]uint32{},
	}
	s.Watcher = (*watcher)(set)
	return set
}

// Resume tells each queue of its messages, as if they had just come, and tells the store what is live.
func (set *Set) Resume() error {
	if err := set.unpark(); err != nil {
		return err
	}
	set.Commit()
	var q *Live
	var lastArrival uint32
	for p, m := range set.state.SnapshotMessages() {
		if err := set.retain(&m); err != nil {
			return err
		}
		if q == nil || q.ID != p.Queue {
			if set.state.IsArchive(p.Queue) {
				continue
			}
			q = set.Queue(p.Queue)
			q.mayReport = set.state.Uses&state.UsesReports != 0
		}
		q.Joined(m)
		if m.Free() {
			q.BecameAvailable(p.Priority, m)
		}
		if partner := set.state.Blamed(m.Seq); partner != 0 {
			set.CountForbidden(set.Weight(&m), partner, +1)
		}
		if p.Priority != index.DelayedLane {
			lastArrival = max(lastArrival, m.Arrived)
		}
		set.HasRequests = true
	}
	if set.state.Uses&state.UsesSharing != 0 {
		set.findSharers()
	}
	set.startClock(time.Unix(max(int64(lastArrival), set.state.Reached), 0))
	if err := set.retainCargo(); err != nil {
		return err
	}
	set.CatalogSize = len(set.state.CatalogVersion().Text())
	set.UpdateLimits()
	set.Written = set.log.Commit(nil)
	for q := range set.all {
		q.MovedAt = set.Now()
		q.Invites = set.state.AnyInvited()
	}
	set.Survey()
	set.WatchChannels()
	return nil
}

func (set *Set) retain(m *index.Entry) error {
	if !m.Persistent {
		return nil
	}
	return set.log.Retain(m.Ref())
}

// Dispatch rings the timers that are due, lets waiters try again, and has each queue's takers
// served. It calls afterLines each time that the waiters have had their turns.
func (set *Set) Dispatch(afterLines func()) {
	set.ringTimers()
	set.NewSlice()
	for {
		set.serveLines()
		afterLines()
		if len(set.toServe) == 0 {
			break
		}
		serving := set.toServe // which may add to it
		set.toServe = set.served[:0]
		for _, q := range serving {
			q.due = false
			if set.CaughtUp(q) {
				q.clients.Serve()
			}
		}
		set.served = serving
	}
	set.logStep()
	set.NewSlice()
}

// Commit ends a group of operations that take effect together, and returns the
// commit that holds them, or 0 if there were none.
func (set *Set) Commit() (made store.Index) {
	if ops := set.state.Pending(); len(ops) > 0 {
		made = set.log.Commit(ops)
		set.state.Committed()
		set.Written = made
		set.Appended++
		for _, f := range set.filled {
			f.queue.fills.add(fill{made, f.from})
		}
	}
	for _, ref := range set.released {
		set.log.Release(ref)
	}
	set.filled = set.filled[:0]
	set.released = set.released[:0]
	return made
}

// WakeTakers has Dispatch serve q, which has a new message or a new taker.
func (set *Set) WakeTakers(q *Live) {
	if !q.due && (q.clients.Waiting() || q.Sender != nil && q.Sender.Waiting()) {
		q.due = true
		set.toServe = append(set.toServe, q)
	}
}

// SetLimits tells the store what room a catalog of some size allows it, and needs of it.
func (set *Set) SetLimits(c *config.Catalog, size int) {
	set.log.SetLimits(int64(c.Manager.MaxDisk), int64(size+set.state.Overhead(len(c.Queues))))
}

// UpdateLimits is SetLimits for the present catalog.
func (set *Set) UpdateLimits() { set.SetLimits(set.state.Catalog, set.CatalogSize) }

// Note tells the journal of something that has happened to the message at p.
func (set *Set) Note(kind journal.Kind, p index.Place, who string) {
	if set.Journal != nil {
		set.Journal.Note(kind, p.Seq, set.journalTime(set.Now()), who)
	}
}

func (set *Set) journalTime(now time.Time) int64 {
	return now.UnixMilli() - set.clock.offset.Milliseconds()
}
