// Package qmgr is the process that owns a manager's data. This package opens the store, accepts
// connections, reads their frames, and stops in order. It wires these together:
//
//	engine               queues, sessions and routing, as a deterministic state machine
//	kernel               System V queues
//	internal/driver      the engine's lock, clock and timers, and the posting of what it sends
//	internal/authn       who a caller is
//	internal/command     administrative commands, and the wording of status
//	internal/define      changes to the definitions
//	internal/estate      what head office and its sites say to each other
//	internal/trace       the journal of what happens to messages
//	internal/configfile  barge.toml, at a start and at a reload
//	internal/process     which processes the supervisor is to run
//	internal/datadir     the store's directory and its lock
//	internal/member      the other machines of a replicated manager
//
// Each connection's goroutine takes the engine's lock once for all the frames that
// have arrived. What the engine sends waits in an outbox for its sync.
package qmgr

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/authn"
	"github.com/bargemq/barge/qmgr/internal/command"
	"github.com/bargemq/barge/qmgr/internal/configfile"
	"github.com/bargemq/barge/qmgr/internal/datadir"
	"github.com/bargemq/barge/qmgr/internal/define"
	"github.com/bargemq/barge/qmgr/internal/driver"
	"github.com/bargemq/barge/qmgr/internal/estate"
	"github.com/bargemq/barge/qmgr/internal/member"
	"github.com/bargemq/barge/qmgr/internal/process"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/internal/trace"
	"github.com/bargemq/barge/qmgr/kernel"
	"github.com/bargemq/barge/qmgr/offline"
)

const (
	// fullDiskRetry is how often a full disk is tried for room.
	fullDiskRetry = time.Second
	// fullDiskPause keeps a message that never fits from being retried in a tight loop.
	fullDiskPause = 20 * time.Millisecond
)

var beatInterval = control.BeatInterval(admin.RoleQmgr)

// A server is the parts of a running qmgr. None is replaced once it serves.
type server struct {
	recordedName string // the manager's, as it is noted beside the store

	child    *control.Child
	data     *datadir.Dir
	acceptor *acceptor
	member   *member.Member // nil unless the manager is replicated

	driver *driver.Driver
	engine *engine.Engine // used under the driver's lock
	log    *store.Log
	kernel *kernel.Set

	definer    *define.Definer
	configFile *configfile.Applier
	commands   *command.Handler
	estate     *estate.Estate
	tracer     *trace.Tracer

	refusals *authn.Refusals
	authn    *authn.Authenticator
	uploads  *wire.Budget
	ways     wayGiver
	lastTurn *vigil // used under the driver's lock

	// restarts receives the replica to hand over to, or "" for a manager that is to become replicated.
	restarts chan string
	cutting  atomic.Bool // see cutConnections
}

func newServer(child *control.Child, data *datadir.Dir, a *acceptor, m *member.Member) *server {
	return &server{
		child:    child,
		data:     data,
		acceptor: a,
		member:   m,
		refusals: authn.NewRefusals(child.Log),
		restarts: make(chan string, 1),
	}
}

// Run recovers the store and serves until ctx ends or the store fails.
func Run(ctx context.Context, child *control.Child) error {
	run := runAlone
	if member.Present(child.Dir) {
		run = runReplica
	}
	err := run(ctx, child)
	damage, damaged := errors.AsType[*store.DamageError](err)
	if !damaged {
		return err
	}
	if !damage.Newer() {
		err = fmt.Errorf("%w: the files in %s have been left as they are; "+
			"see `barge verify`, `barge salvage` and `barge restore`", err, child.Dir.Data())
	}
	return control.NoRetry{Err: err}
}

func runAlone(ctx context.Context, child *control.Child) error {
	if err := datadir.CheckStorePresent(child.Dir, child.First); err != nil {
		return control.NoRetry{Err: err}
	}
	data, err := datadir.Lock(child.Dir, child.Log)
	if err != nil {
		return err
	}
	defer data.Close()
	a, err := newAcceptor(child, 1)
	if err != nil {
		return err
	}
	s := newServer(child, data, a, nil)
	return s.run(ctx, func() error { return a.start(s.admit) })
}

// run opens the engine, calls takeCallers, and serves.
func (s *server) run(ctx context.Context, takeCallers func() error) error {
	if err := s.openStore(); err != nil {
		return err
	}
	if err := s.assemble(); err != nil {
		return err
	}
	if err := s.start(); err != nil {
		_ = s.closeStore() // which keeps what the last stop kept; the first error is the one to tell
		return err
	}
	s.estate.Start(s.acceptor.life, s.commands)
	go s.tracer.Keep(s.acceptor.life)
	if err := takeCallers(); err != nil {
		return err
	}
	return s.serve(ctx)
}

func (s *server) checkKernel(next *config.Catalog) error {
	if s.member != nil || roster.Present(s.child.Dir) {
		return command.CheckReplicable(next)
	}
	return s.kernel.Check(next)
}

func (s *server) openStore() (err error) {
	started := time.Now()
	env := engine.Env{Random: rand.Reader, Logger: s.child.Log, Refused: s.refusals.Note, CheckKernel: s.checkKernel}
	if s.member != nil {
		env.Lead = s.member.Lead
	}
	s.driver, err = driver.Open(s.data.Disk(), env)
	if err != nil {
		return err
	}
	if err := s.data.WatchStore(); err != nil {
		return err
	}
	s.engine = s.driver.Engine()
	s.log = s.engine.Log()
	s.child.Log.Info().
		Int64("messages", s.engine.Health().Messages).
		Int64("took_ms", time.Since(started).Milliseconds()).
		Msg("opened the store")
	return nil
}

// assemble makes the parts that stand on an open store.
func (s *server) assemble() (err error) {
	s.ways, err = newWayGiver()
	if err != nil {
		return err
	}
	s.uploads = wire.NewBudget(string(s.child.Dir))
	s.authn = authn.New(s.child.Log, s.driver, s.refusals)
	if err := s.authn.KeepSignIns(s.child.Dir, authn.StartOf(s.child.First, s.member != nil)); err != nil {
		return err
	}
	publisher := process.NewPublisher(s.engine, s.want)
	s.driver.OnActivityChange(publisher.Republish)
	if err := s.openKernel(); err != nil {
		return err
	}
	s.definer = define.New(s.child.Dir, s.child.Name, s.driver, s.kernel, publisher)
	s.configFile = configfile.New(s.child.Dir, s.child.Log, s.definer)
	s.estate = estate.New(s.child.Dir, s.child.Log, s.driver, s.definer)
	s.tracer = trace.New(s.child.Dir, s.child.Log, s.driver, s.estate)
	s.definer.OnCommit(func(define.Author, *engine.Plan) {
		s.tracer.Follow()
		s.followName()
	})
	s.commands = command.NewHandler(command.Deps{
		Dir:        s.child.Dir,
		Log:        s.child.Log,
		Driver:     s.driver,
		Definer:    s.definer,
		ConfigFile: s.configFile,
		Publisher:  publisher,
		Authn:      s.authn,
		Estate:     s.estate,
		Tracer:     s.tracer,
		SyncTimes:  s.data.Disk().SyncTimes,
		Member:     s.member,
		Restart:    s.askToRestart,
	})
	return nil
}

// want is for under the lock.
func (s *server) want(revision uint64, specs []control.Spec) {
	if s.member == nil {
		s.child.Want(revision, specs)
		return
	}
	var files []string
	for _, c := range s.engine.Catalog().Secured() {
		for _, path := range []config.Path{c.Certificate, c.PrivateKey, c.CA, c.CRL} {
			if path != "" {
				files = append(files, path.In(s.child.Dir))
			}
		}
	}
	s.member.Publish(revision, specs, files)
}

func (s *server) askToRestart(successor string) {
	select {
	case s.restarts <- successor:
	default: // another has been asked for
	}
}

// openKernel tells the kernel queues and the channels of a restore, and forgets that only once they have acted on it.
func (s *server) openKernel() error {
	dir := s.child.Dir
	note, err := os.ReadFile(dir.RestoreNote())
	restored := err == nil
	backupTime, replay := bytes.CutSuffix(note, []byte(offline.ReplayNote))
	s.driver.Lock()
	if parts := s.engine.Parts(); restored && len(parts.State.Catalog.Channels) > 0 {
		parts.State.SetRestored(replay)
		parts.Queues.Commit()
	}
	s.kernel = kernel.Open(s.engine, s.driver.Locker(), dir, s.child.Log, restored)
	written := s.engine.Written()
	s.driver.DispatchAndUnlock()
	if !restored {
		return nil
	}
	s.child.Log.Warn().Bytes("backup_time", backupTime).Msg("the store has been restored: " +
		"messages taken since the backup will be delivered again, and those put since are not here")
	return errors.Join(s.log.Sync(written), os.Remove(dir.RestoreNote()))
}

// start sets the kernel queues and the other processes going. It applies barge.toml when
// the manager starts, and not when qmgr alone restarts. Nor does a replica, whose file may be stale.
func (s *server) start() (err error) {
	s.driver.Lock()
	s.tracer.Follow()
	s.driver.DispatchAndUnlock()
	if err := s.commands.SettleKey(); err != nil {
		return err
	}
	if s.child.First && s.member == nil {
		err = s.configFile.ApplyAtStart(s.child.Start)
	} else {
		err = s.definer.WithKernelPaused(func() error { return nil })
	}
	if err != nil {
		return err
	}
	s.driver.Lock()
	s.recordedName = s.engine.Catalog().Manager.Name
	manager := s.recordedName
	label := s.log.Label()
	s.driver.DispatchAndUnlock()
	s.data.RecordStore(manager, label)
	return nil
}

// followName keeps the store's record true when a join names the manager. The caller has the lock.
func (s *server) followName() {
	if name := s.engine.Catalog().Manager.Name; s.recordedName != "" && name != s.recordedName {
		s.recordedName = name
		s.data.RecordStore(name, s.log.Label())
	}
}

// serve closes the store, unless it fails.
func (s *server) serve(stopped context.Context) error {
	var ended, handoverDue <-chan struct{}
	if s.member != nil {
		ended, handoverDue = s.member.Ended(), s.member.HandoverDue()
	}
	maintenance := make(chan error, 1)
	go func() { maintenance <- s.maintain(s.acceptor.life) }()
	s.definer.BeginTryingPorts()
	s.child.Ready()

	for {
		// A failure ends the process there and then: nothing more may be confirmed.
		select {
		case <-s.log.Failed():
			return s.log.Err()
		case err := <-maintenance:
			return err
		case <-ended:
			return s.member.Err()
		case <-time.After(control.UntilBeat(beatInterval)):
			s.driver.Lock()
			s.engine.WatchClock()
			s.driver.DispatchAndUnlock()
			// An idle manager has no sync to tell it that its files have gone.
			if err := cmp.Or(s.checkFiles(), s.log.Vouch()); err != nil {
				return err
			}
		case <-s.child.Reloads:
			s.configFile.ReloadOnSignal()
		case <-handoverDue:
			if successor := s.successor(); successor != "" {
				s.askToRestart(successor)
			}
		case successor := <-s.restarts:
			return cmp.Or(s.handOver(successor), control.ErrAgain)
		case <-stopped.Done():
			return s.stop(maintenance)
		}
	}
}

// checkFiles fails if the store has gone. What has gone besides is made again.
func (s *server) checkFiles() error {
	if err := s.data.CheckStore(); err != nil {
		return err
	}
	s.configFile.RenewRecord()
	return s.data.RenewLock()
}

// maintain takes checkpoints and reclaims space whenever the log calls for it.
func (s *server) maintain(ctx context.Context) error {
	for {
		var retry <-chan time.Time
		_, full := s.log.Usage()
		if full != nil {
			time.Sleep(fullDiskPause)
			retry = time.After(fullDiskRetry)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.log.Untidy():
		case <-retry:
		}
		if err := s.engine.Maintain(s.driver.Locker()); err != nil {
			return err
		}
	}
}
