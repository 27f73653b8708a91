// Package engine is qmgr's state machine: clients' sessions, routing, access, room and dispatch, and
// both ends of a channel. It decides what is to happen, and has package state make each logged change.
//
// It is deterministic. It starts no goroutine, takes time and randomness from its
// Env, and touches the disk only through the store. The caller makes one call at
// a time, and follows each group of calls with Dispatch.
//
// State changes at once, and its operations join the log. What makes that safe is
// that every frame the engine sends names the commit it depends on, and the Peer
// holds it back until that commit is synced.
package engine

import (
	"cmp"
	"container/list"
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/store"
)

// Env is the world outside an Engine.
type Env struct {
	Now func() time.Time
	// Uptime, if set, is a clock that nobody sets, read together with Now. It tells a step of
	// the wall clock from the passing of time.
	Uptime func() time.Duration
	Random io.Reader
	Logger zerolog.Logger
	// CheckKernel, if set, says whether the kernel will allow what a catalog defines.
	CheckKernel func(next *config.Catalog) error
	// Memory, if not 0, is the limit on non-persistent messages in place of 256 MiB.
	Memory int64
	// Refused, if set, is told of each thing that a caller was not authorised to do.
	Refused func(Caller, error)
}

// An Engine is one manager's state.
type Engine struct {
	env   Env
	state *state.State
	log   *store.Log

	sequences     map[state.SequenceID]*sequence
	sequenceByKey map[state.SequenceKey]*sequence
	forbidden     map[state.SequenceID]share     // of the dead-letter queue
	undeclared    map[state.SequenceID]*sequence // those with partials from a released sender
	// shippedFrom is the transmission queue whose receiver may have part of a cargo, until all has crossed.
	shippedFrom map[*state.Cargo]*queue
	producers   producers
	clock       clock

	catalogSize int
	definitions
	activity
	timers       timers
	alarm        timer
	spent        int // of this slice
	scrap        timer
	idPrefix     [16]byte // of the messages put in this run
	memory       memory
	room         room
	replies      replyAccounts
	uploading    map[uploadScope]*uploadAccount
	kept         int // see maxKept
	delayedBytes int
	visitors     map[partnerKey]*visitors
	sessions     list.List // of *Session
	quiescing    bool
	hasRequests  bool   // some message may invite a reply, so deliveries must look
	run          uint64 // tells this engine from those before it
	routing      uint64 // rises when a cached route may have become wrong
	rights       *config.Rights
	purged       int64

	temporaries int
	creators    map[string]*creatorAccount
	lingering   []*queue

	deadLetterLog, expiryLog, purgeLog zerolog.Logger

	// The commit being built.
	filled   []*queue    // those that it adds messages to
	released []store.Ref // blobs that it drops
	written  store.Index // the last commit made

	// Work for Dispatch.
	toServe, served []*queue
	lines           lines
	toConfirm       []*inbound

	codec   codec.Codec
	encoded []byte
	lead    wire.Lead
	peeked  wire.Message
}

func newEngine(env Env) *Engine {
	return &Engine{
		env:           env,
		state:         state.New(),
		sequences:     map[state.SequenceID]*sequence{},
		sequenceByKey: map[state.SequenceKey]*sequence{},
		forbidden:     map[state.SequenceID]share{},
		undeclared:    map[state.SequenceID]*sequence{},
		shippedFrom:   map[*state.Cargo]*queue{},
		timers:        newTimers(),
		visitors:      map[partnerKey]*visitors{},
		memory:        memory{limit: cmp.Or(env.Memory, maxMemory)},
		room:          room{outgoing: map[int64]int{}},
		replies:       replyAccounts{byUser: map[string]*replyAccount{}},
		creators:      map[string]*creatorAccount{},
		uploading:     map[uploadScope]*uploadAccount{},
		lines:         newLines(),
		producers:     producers{bySecret: map[[16]byte]*producer{}},
		activity:      activity{awake: map[string]time.Time{}, finishing: map[string]int{}},
		purgeLog:      env.Logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
		expiryLog:     env.Logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute}),
		deadLetterLog: env.Logger.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
	}
}

// Open recovers the engine in fs, or makes an empty one there.
func Open(fs store.FS, env Env) (*Engine, error) {
	e := newEngine(env)
	if _, err := io.ReadFull(env.Random, e.idPrefix[:]); err != nil {
		return nil, err
	}
	e.run = binary.BigEndian.Uint64(e.idPrefix[:])
	log, err := store.Open(fs, env.Random, e.state.Replay)
	if err != nil {
		return nil, err
	}
	e.log = log
	if err := e.resume(); err != nil {
		_ = log.Close()
		return nil, err
	}
	return e, nil
}

// resume builds what follows from the state that replay has left, and tells the store what is live.
func (e *Engine) resume() error {
	e.state.Restart()
	e.state.Watcher = (*watcher)(e)
	lastArrival, err := e.resumeQueues()
	if err != nil {
		return err
	}
	e.startClock(lastArrival)
	if err := e.retainCargo(); err != nil {
		return err
	}
	e.openDefinitions()
	e.updateLimits()
	e.written = e.log.Commit(nil)
	for q := range e.eachQueue {
		q.movedAt = e.now()
		q.invites = e.state.AnyInvited()
	}
	e.log.Survey()
	e.watchChannels()
	e.resumeProducers()
	e.resumeSequences()
	e.watchDemand()
	return e.log.Sync(e.written)
}

// resumeQueues tells each queue of its messages, as if they had just come.
func (e *Engine) resumeQueues() (lastArrival time.Time, err error) {
	for logged := range e.state.Queues() {
		e.watch(logged)
	}
	var q *queue
	var last uint32
	for p, m := range e.state.SnapshotMessages() {
		if err := e.log.Retain(m.Ref()); err != nil {
			return lastArrival, err
		}
		if q == nil || q.ID != p.Queue {
			q = e.queue(p.Queue)
		}
		q.Joined(m)
		if m.State == index.Available {
			q.BecameAvailable(p.Priority, m)
		}
		if partner := e.state.Blamed(m.Seq); partner != 0 {
			e.countForbidden(e.weight(&m), partner, +1)
		}
		last = max(last, m.Arrived)
		e.hasRequests = true
	}
	return time.Unix(int64(last), 0), nil
}

// Log returns the store, for the caller to sync, watch and close.
func (e *Engine) Log() *store.Log { return e.log }

// Written returns the last commit. Anything said of the whole state depends on it.
func (e *Engine) Written() store.Index { return e.written }

// commit ends a group of operations that take effect together, and returns the
// commit that holds them, or 0 if there were none.
func (e *Engine) commit() (made store.Index) {
	if ops := e.state.Pending(); len(ops) > 0 {
		made = e.log.Commit(ops)
		e.state.Committed()
		e.written = made
		for _, q := range e.filled {
			q.filledBy = made
		}
	}
	for _, ref := range e.released {
		e.log.Release(ref)
	}
	e.filled = e.filled[:0]
	e.released = e.released[:0]
	return made
}

// Dispatch moves messages to whoever can now take them. Leaving this until a
// group of calls has ended makes channels' batches larger. It does a slice of any
// long job, and NextAlarm then says that there is more.
func (e *Engine) Dispatch() {
	e.spent = 0
	e.sweepLingering()
	e.ringTimers()
	e.spent = 0
	for e.serveLines(); len(e.toServe) > 0; e.serveLines() {
		serving := e.toServe // which may add to it
		e.toServe = e.served[:0]
		for _, q := range serving {
			q.due = false
			e.serveTakers(q)
		}
		e.served = serving
	}
	e.logStep()
	e.spent = 0
}

func (e *Engine) serveTakers(q *queue) {
	if !e.caughtUp(q) {
		return
	}
	if q.demands != "" && q.Depth() > 0 {
		e.Wake(q.demands)
	}
	e.announce(q)
	e.serveStreams(q)
	e.tidySidings(q)
	if q.outbound != nil {
		q.outbound.send()
	}
	if q.kernel != nil {
		q.kernel.WakeFeeder()
	}
}

// wakeTakers has Dispatch serve q, which has a new message or a new taker.
func (e *Engine) wakeTakers(q *queue) {
	if !q.due && q.hasTakers() {
		q.due = true
		e.toServe = append(e.toServe, q)
	}
}

func (q *queue) hasTakers() bool {
	return q.waiting.Len() > 0 || q.outbound != nil || q.sidings != nil || q.demands != "" || q.kernel != nil ||
		q.Def.DeliveryMode == config.Notice
}

// Quiesce refuses new work from now on. What has begun may finish.
func (e *Engine) Quiesce() {
	e.quiescing = true
	for s := range e.eachSession {
		s.awaited = s.unsettled > 0
		for _, st := range s.sortedStreams() {
			st.end(errQuiescing)
		}
		if s.link != nil {
			s.finish()
		}
	}
}

// Busy reports whether any client holds a message or has a transaction open, or
// any link has batches to finish.
func (e *Engine) Busy() bool {
	for s := range e.eachSession {
		if s.unsettled > 0 || s.finishing {
			return true
		}
	}
	return false
}

// Parting reports whether a client that was busy when the stop began is still connected.
// An acknowledgement has no answer, so the request to confirm its last may be yet to come.
func (e *Engine) Parting() bool {
	for s := range e.eachSession {
		if s.awaited {
			return true
		}
	}
	return false
}

// NonPersistent returns how many messages would be lost with the process.
func (e *Engine) NonPersistent() int { return len(e.memory.slots) - len(e.memory.vacant) }

var errQuiescing = wire.Errorf(wire.Quiescing, "the manager is stopping: try again when it has been started")

// eachSession allows the session in hand to be closed.
func (e *Engine) eachSession(yield func(*Session) bool) {
	for at := e.sessions.Front(); at != nil; {
		s := at.Value.(*Session)
		if at = at.Next(); !yield(s) {
			return
		}
	}
}

// inOrder returns m's values in order of key, since Go's own order is random.
func inOrder[K ~uint32 | ~uint64, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
