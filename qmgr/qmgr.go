// Package qmgr is the process that owns a manager's data. It connects the
// engine to sockets, the clock and the disk.
//
// Each connection's goroutine takes the engine's lock once for all the frames that
// have arrived. What the engine sends waits in an outbox for its sync.
package qmgr

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/kernel"
	"github.com/bargemq/barge/qmgr/outbox"
	"github.com/bargemq/barge/qmgr/store"
)

const (
	// lazySync bounds how long a change that nobody waits for goes unsynced.
	// Mostly it shares the sync of one that somebody does.
	lazySync = 10 * time.Millisecond
	// fullDiskRetry is how often a full disk is tried for room.
	fullDiskRetry = time.Second
	// fullDiskPause keeps a message that never fits from being retried in a tight loop.
	fullDiskPause = 20 * time.Millisecond
)

type server struct {
	child    *control.Child
	log      *store.Log
	disk     *timedDisk
	files    *ownFiles
	doors    doors
	serving  atomic.Bool
	outboxes *outbox.Group
	uploads  *wire.Budget

	passwords *passwords
	signIns   signIns
	lobby     control.Lobby
	refusals  control.Refusals

	definer
	kernel *kernel.Set
	// altering is held, before mu, for as long as the kernel queues are paused.
	altering sync.Mutex

	mu        sync.Mutex // taken through Lock and Unlock
	engine    *engine.Engine
	links     map[string]reportedLink // by channel
	running   map[string]control.Spec // the channels' processes, as last published
	revision  uint64                  // of that; 0 until the first
	pings     map[string]int
	strays    []stray
	toPost    []*conn
	clock     clock
	syncTimer *time.Timer
	syncArmed bool
	alarm     *time.Timer
	alarmDue  time.Time // when it fires; zero once it has
	stopWait  stopWait
}

// Run recovers the store and serves until ctx ends or the store fails.
func Run(ctx context.Context, child *control.Child) error {
	err := run(ctx, child)
	if damage, damaged := errors.AsType[*store.DamageError](err); damaged {
		if !damage.Newer() {
			err = fmt.Errorf("%w: the files in %s have been left as they are; see `barge verify`, `barge salvage` and `barge restore`", err, child.Dir.Data())
		}
		return control.NoRetry{Err: err}
	}
	return err
}

func run(ctx context.Context, child *control.Child) (err error) {
	if err := checkStorePresent(child); err != nil {
		return control.NoRetry{Err: err}
	}
	files, err := lockData(child.Dir)
	if err != nil {
		return err
	}
	defer files.close()

	started := time.Now()
	s := &server{child: child, files: files, disk: &timedDisk{FS: newDataDir(child.Dir)}, links: map[string]reportedLink{}, pings: map[string]int{}, passwords: newPasswords(), refusals: control.Refusals{Log: child.Log}}
	env := engine.Env{Now: s.clock.now, Uptime: s.clock.up, Random: rand.Reader, Logger: child.Log, Refused: s.refused, CheckKernel: func(next *config.Catalog) error { return s.kernel.Check(next) }}
	if s.engine, err = engine.Open(s.disk, env); err != nil {
		return err
	}
	if err := files.watchStore(child.Dir); err != nil {
		return err
	}
	s.log = s.engine.Log()
	s.outboxes = outbox.NewGroup(s.log)
	s.uploads = wire.NewBudget(string(child.Dir))
	s.alarm = time.AfterFunc(math.MaxInt64, s.ring)
	s.syncTimer = time.AfterFunc(lazySync, s.syncLazily)
	child.Log.Info().Int64("messages", s.engine.Health().Messages).Int64("took_ms", time.Since(started).Milliseconds()).Msg("opened the store")
	if err := s.start(); err != nil {
		return err
	}
	s.recordStore()
	if err := s.serve(ctx); err != nil {
		return err
	}
	s.syncTimer.Stop()
	s.Lock() // for good: a get from a kernel queue may yet come back
	s.engine.Finish()
	if dropped := s.engine.NonPersistent(); dropped > 0 {
		child.Log.Info().Int("messages", dropped).Msg("dropped the non-persistent messages in memory")
	}
	return s.log.Close()
}

// start applies barge.toml when the manager starts, and not when qmgr alone does.
func (s *server) start() (err error) {
	if s.doors, err = newDoors(s.child.Dir); err != nil {
		return err
	}
	s.lobby.Size = int(s.doors.limit / 2)
	if err := s.openKernel(); err != nil {
		return err
	}
	if s.child.First {
		return s.declareAtStart()
	}
	return s.alter(func() error { return nil })
}

// alter makes a change with no message between the kernel and the log, and then
// has the kernel queues and the processes follow the catalog.
func (s *server) alter(change func() error) error {
	s.altering.Lock()
	defer s.altering.Unlock()
	s.kernel.Pause()
	s.Lock()
	defer s.Unlock()
	refusal := change()
	if err := s.log.Sync(s.engine.Written()); err != nil {
		return err
	}
	s.kernel.Reconcile()
	s.kernel.Run()
	if refusal == nil {
		s.engine.Dispatch() // which wakes on-demand channels
		s.publish()
	}
	return refusal
}

func (s *server) serve(stopped context.Context) error {
	local, err := s.child.Socket(0)
	if err != nil {
		return err
	}
	handed, err := s.child.Socket(1)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopped))
	defer cancel()
	var workers sync.WaitGroup
	workers.Go(func() { control.Serve(ctx, local, s.child.Log, func(c net.Conn) { s.serveLocal(ctx, c) }) })
	workers.Go(func() { control.Serve(ctx, handed, s.child.Log, func(c net.Conn) { s.serveHanded(ctx, c) }) })
	maintenance := make(chan error, 1)
	go func() { maintenance <- s.maintain(ctx) }()
	s.serving.Store(true)
	s.child.Ready()

	for {
		// A failure ends the process there and then: nothing more may be confirmed.
		select {
		case <-s.log.Failed():
			return s.log.Err()
		case err := <-maintenance:
			return err
		case <-time.After(control.UntilBeat(control.BeatInterval(admin.RoleQmgr))):
			s.Lock()
			s.engine.WatchClock()
			s.Unlock()
			// An idle manager has no sync to tell it that its files have gone.
			if err := cmp.Or(s.checkFiles(), s.log.Vouch()); err != nil {
				return err
			}
		case <-s.child.Reloads:
			if result, err := s.reload(); err != nil {
				s.child.Log.Error().Err(err).Msg("cannot reload: the old definitions stay")
			} else {
				s.logDeclared("SIGHUP", result)
			}
		case <-stopped.Done():
			s.quiesce()
			cancel()
			workers.Wait()
			s.kernel.Pause()
			return <-maintenance
		}
	}
}

func (s *server) maintain(ctx context.Context) error {
	for {
		var retry <-chan time.Time
		if _, full := s.log.Usage(); full != nil {
			time.Sleep(fullDiskPause)
			retry = time.After(fullDiskRetry)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.log.Untidy():
		case <-retry:
		}
		if err := s.engine.Maintain(s); err != nil {
			return err
		}
	}
}

// rest is the pause between the slices of a long job. Go looks at the network only when a
// processor has nothing to do, or else every 10 ms.
const rest = 100 * time.Microsecond

// Lock gives the caller the engine.
func (s *server) Lock() {
	s.mu.Lock()
	s.clock.uses = 0
}

// Unlock finishes what the caller's work has set in motion, and lets go.
func (s *server) Unlock() {
	s.settle()
	due := append(make([]*conn, 0, 8), s.toPost...)
	for _, c := range due {
		c.postDue = false
	}
	clear(s.toPost)
	s.toPost = s.toPost[:0]
	s.mu.Unlock()
	for _, c := range due {
		c.outbox.Post()
	}
}

func (s *server) settle() {
	if s.engine.Dispatch(); s.engine.ActivityChanged() && s.revision != 0 {
		s.publish()
	}
	if !s.syncArmed && !s.log.Synced(s.engine.Written()) {
		s.syncArmed = true
		s.syncTimer.Reset(lazySync)
	}
	if next, ok := s.engine.NextAlarm(); ok && (s.alarmDue.IsZero() || next.Before(s.alarmDue)) {
		s.alarmDue = next
		s.alarm.Reset(max(time.Until(next), rest))
	}
	s.stopWait.check()
}

// ring has Unlock's Dispatch do what is due by the clock.
func (s *server) ring() {
	s.Lock()
	defer s.Unlock()
	s.alarmDue = time.Time{}
}

func (s *server) syncLazily() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncArmed = false
	s.outboxes.Want(s.engine.Written())
}
