// Package engine is qmgr's state machine. It has clients' sessions, with their puts, gets, transactions and handles;
// routes and rights; dynamic queues; edits to the definitions; and the bridge to kernel queues. Below it, package
// queues keeps the messages, package transfer has the channels, and package state makes each logged change.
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
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/internal/topics"
	"github.com/bargemq/barge/qmgr/internal/transfer"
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
	// Outside, if set, spares the engine from waiting for the disk or the kernel.
	Outside Outside
	// Lead, if set, recovers the log in place of opening a store. It makes the engine a replicated manager's.
	Lead func(apply func(ops []byte) error) (*store.Log, error)
}

func (env Env) recover(fs store.FS, apply func(ops []byte) error) (*store.Log, error) {
	if env.Lead != nil {
		return env.Lead(apply)
	}
	return store.Open(fs, env.Random, apply)
}

// An Engine is one manager's state.
type Engine struct {
	env      Env
	outside  Outside
	state    *state.State
	log      *store.Log
	queues   *queues.Set
	channels *transfer.Table
	topics   *topics.Table

	run      uint64   // tells this engine from those before it
	idPrefix [16]byte // of the messages put in this run

	definitions
	rights  *config.Rights
	routing uint64   // rises when a cached route may have become wrong
	standIn *queue   // see newStandIn
	itself  *Session // for routing the manager's own messages; it is never connected

	sessions      list.List // of *Session
	producers     producers
	openKeys      openKeys
	uploading     map[uploadScope]*uploadAccount
	delayedBytes  int
	delayedFrames uint64 // ever
	quiescing     bool

	temporaries int
	clientIDs   map[clientID]bool
	creators    map[string]*queues.CreatorAccount
	lingering   []*queue

	starters map[string][]*starter // of the queues with triggers, by their initiation queues

	codec   codec.Codec
	encoded []byte
	lead    wire.Lead
}

// Open recovers the engine in fs, or makes an empty one there.
func Open(fs store.FS, env Env) (*Engine, error) {
	e := &Engine{
		env:       env,
		outside:   cmp.Or[Outside](env.Outside, inside{}),
		state:     state.New(),
		producers: producers{bySecret: map[[16]byte]*producer{}},
		openKeys:  newOpenKeys(),
		uploading: map[uploadScope]*uploadAccount{},
		clientIDs: map[clientID]bool{},
		creators:  map[string]*queues.CreatorAccount{},
		starters:  map[string][]*starter{},
	}
	if _, err := io.ReadFull(env.Random, e.idPrefix[:]); err != nil {
		return nil, err
	}
	e.run = binary.BigEndian.Uint64(e.idPrefix[:])
	log, err := env.recover(fs, e.state.Replay)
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

// resume builds what follows from the state that replay has left.
func (e *Engine) resume() error {
	env := e.env
	e.state.Restart()
	if err := e.state.CheckQueues(); err != nil {
		return err
	}
	e.itself = &Session{e: e, admin: true, routes: map[string]*route{}}
	host := queues.Host{
		Now: env.Now, Uptime: env.Uptime, Random: env.Random, Logger: env.Logger, Memory: env.Memory,
		Route: e.routeOwn, Originate: e.originate, Overstayed: e.outside.Overstayed,
	}
	if env.Outside != nil {
		host.Later = env.Outside.Later
	}
	e.queues = queues.New(e.state, e.log, host)
	for logged := range e.state.Queues() {
		e.watch(logged)
	}
	if err := e.queues.Resume(); err != nil {
		return err
	}
	e.channels = transfer.New(e.state, e.log, e.queues, env.Logger, e.run)
	e.topics = topics.New(e.state, e.queues, topicHost{e})
	e.standIn = e.newStandIn()
	e.openDefinitions()
	e.resumeProducers()
	e.resumeTriggers()
	e.forgetOldKeys()
	return e.log.Sync(e.queues.Written)
}

// Log returns the store, for the caller to sync, watch and close.
func (e *Engine) Log() *store.Log { return e.log }

// Written returns the last commit. Anything said of the whole state depends on it.
func (e *Engine) Written() store.Index { return e.queues.Written }

// Accepted rises with each thing that the log has been given, or will be once there is room.
// Only a caller whose work has raised it need wait for the disk to catch up.
func (e *Engine) Accepted() uint64 { return e.queues.Appended + e.delayedFrames }

// Dispatch moves messages to whoever can now take them. Leaving this until a
// group of calls has ended makes channels' batches larger. It does a slice of any
// long job, and NextAlarm then says that there is more.
func (e *Engine) Dispatch() {
	e.queues.NewSlice()
	e.sweepLingering()
	e.queues.Dispatch(e.channels.ConfirmAll)
}

// NextAlarm returns when Dispatch will next have something to do unasked, if ever.
func (e *Engine) NextAlarm() (time.Time, bool) { return e.queues.NextAlarm() }

// WatchClock is for an idle manager to call now and then, so that a crash cannot hide a step of the clock.
// It also forgets the keys that have had their time.
func (e *Engine) WatchClock() {
	e.queues.WatchClock()
	e.forgetOldKeys()
}

// Maintain takes a checkpoint, compacts and reclaims space, as far as each is
// due. lock is what serialises calls to the engine. Maintain holds it only in
// short spells, so it may run beside other work.
func (e *Engine) Maintain(lock sync.Locker) error { return e.queues.Maintain(lock) }

// Finish makes the marks of redelivery exact, and logs the messages of queues with keep_non_persistent.
// It is for an orderly stop, once every session has closed.
func (e *Engine) Finish() { e.queues.Finish() }

// Quiesce refuses new work from now on. What has begun may finish.
func (e *Engine) Quiesce() {
	e.quiescing = true
	e.channels.Quiesce()
	for s := range e.eachSession {
		if s.channel != nil {
			s.channel.Finish()
			continue
		}
		s.client.awaited = s.client.unsettled > 0
		for _, st := range s.client.sortedStreams() {
			st.end(errQuiescing)
		}
	}
}

// Busy reports whether any client holds a message or has a transaction open, or
// any link has batches to finish.
func (e *Engine) Busy() bool {
	for s := range e.eachSession {
		if s.client != nil && s.client.unsettled > 0 || s.channel != nil && s.channel.Finishing() {
			return true
		}
	}
	return false
}

// Parting reports whether a client that was busy when the stop began is still connected.
// An acknowledgement has no answer, so the request to confirm its last may be yet to come.
func (e *Engine) Parting() bool {
	for s := range e.eachClient {
		if s.awaited {
			return true
		}
	}
	return false
}

// NonPersistent returns how many messages would be lost with the process.
func (e *Engine) NonPersistent() int { return e.queues.Memory.Messages() }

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

// Parts are those of an Engine that the rest of qmgr works on, under the engine's lock.
type Parts struct {
	State    *state.State
	Queues   *queues.Set
	Channels *transfer.Table
	Topics   *topics.Table
}

// Parts returns them.
func (e *Engine) Parts() Parts { return Parts{e.state, e.queues, e.channels, e.topics} }
