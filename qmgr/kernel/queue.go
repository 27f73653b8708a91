package kernel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

const (
	// awaitPause paces the search for a queue that a program will make. The
	// kernel has no way to say that one has appeared.
	awaitPause = 100 * time.Millisecond
	retryPause = time.Second

	absent sysv.Queue = -1
)

// A queue is one kernel queue's definition at work.
type queue struct {
	set     *Set
	name    string
	locator config.Locator
	bridge  engine.Bridge
	log     zerolog.Logger
	life    context.Context // ends with the definition
	end     context.CancelCauseFunc

	// Changed only while the set is paused.
	def     config.Queue
	manager string

	// Under the engine's lock.
	claim      claim.Claim
	witness    *witness
	id         sysv.Queue
	key        sysv.Key
	attached   chan struct{} // closed, and replaced, when id changes
	problem    error
	blocked    error // why the forwarder is waiting
	forwarding int64 // messages that are only in the witness

	fed                                    tracker
	feederBlocked                          atomic.Bool
	wakeFeeder, wakeForwarder, wakeTracker signal
}

// A signal says that there may be work.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) await(ctx context.Context) error {
	select {
	case <-s:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func newQueue(s *Set, name string, locator config.Locator) *queue {
	q := &queue{
		set: s, name: name, locator: locator, log: s.log.With().Str("queue", name).Logger(), id: absent, attached: make(chan struct{}),
		wakeFeeder: make(signal, 1), wakeForwarder: make(signal, 1), wakeTracker: make(signal, 1),
	}
	q.life, q.end = context.WithCancelCause(context.Background())
	q.bridge = s.engine.Bind(name, q)
	return q
}

func (q *queue) locked(do func()) {
	q.set.lock.Lock()
	defer q.set.lock.Unlock()
	do()
}

// report makes err the queue's problem, and logs it once however long it lasts.
func (q *queue) report(err error) {
	if awaited(q.def, err) {
		err = nil
	}
	if err != nil && fmt.Sprint(q.problem) != err.Error() {
		q.log.Error().Err(err).Msg("the kernel queue is not working")
	}
	q.problem = err
}

func (q *queue) run(ctx context.Context) {
	for ctx.Err() == nil {
		var id sysv.Queue
		var err error
		q.locked(func() {
			if q.id == absent || q.problem != nil {
				err = q.attach()
				q.report(err)
			}
			id = q.id
		})
		if err == nil {
			err = q.serve(ctx, id)
		}
		switch _, gone := id.Describe(); {
		case id != absent && sysv.IsRemoved(gone):
			q.log.Warn().Int32("msqid", int32(id)).Bool("will_make_it_again", q.def.Creates()).Msg("the kernel queue was removed")
			q.locked(func() { q.claim.Namespace = ""; q.setID(absent) })
		case ctx.Err() != nil:
		case awaited(q.def, err):
			sleep(ctx, awaitPause)
		default:
			q.locked(func() { q.report(explain(id, err)) })
			sleep(ctx, retryPause)
		}
	}
}

// serve moves messages until ctx ends or something fails.
func (q *queue) serve(ctx context.Context, id sysv.Queue) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return awaitRemoval(ctx, id) })
	group.Go(func() error { return q.feed(ctx, id) })
	group.Go(func() error { return q.track(ctx, id) })
	if q.def.Forward != "" {
		group.Go(func() error { return q.forward(ctx, id) })
	}
	return group.Wait()
}

// awaitRemoval waits for a message of a random type, which will never come.
func awaitRemoval(ctx context.Context, id sysv.Queue) error {
	_, err := id.Receive(ctx, make(sysv.Message, sysv.TypeSize), sysv.Selector{Type: rand.Int64() | 1<<62})
	return err
}

func (q *queue) setID(id sysv.Queue) {
	if id != q.id {
		close(q.attached)
		q.id, q.attached = id, make(chan struct{})
	}
}

// attach finds or makes the System V queue, and gives it the stated settings.
func (q *queue) attach() error {
	restarted := q.witness == nil
	if restarted {
		if err := q.openWitness(); err != nil {
			return err
		}
	}
	_, _ = q.storeSlots() // they need no kernel queue; the forwarder reports a failure

	info, err := find(q.locator)
	q.key = info.Key
	claimed := err == nil && q.claim.Covers(info)
	// Across a restart, the same id might be another queue's. Its ctime would differ.
	if !claimed || restarted && q.claim.Changed != info.Changed {
		q.setID(absent)
		q.refeed()
	}
	made := claimed && q.claim.Made
	switch {
	case errors.Is(err, errAbsent) && q.def.Creates():
		info, err = q.create(info.Key)
		made = true
	case errors.Is(err, errAbsent) && q.def.ID != nil:
		err = fmt.Errorf("the System V queue with id %d has gone, and an id does not come back: alter the queue's id", *q.def.ID)
	case err == nil:
		err = checkAdoptable(q.def, info, claimed)
	}
	if err != nil {
		return err
	}

	info, err = configure(q.def, info)
	q.claim.Dir, q.claim.Manager, q.claim.Queue, q.claim.Made, q.claim.Released = q.set.dir, q.manager, q.name, made, false
	q.claim.Bind(info)
	if err := errors.Join(err, q.claim.Save()); err != nil {
		return err
	}
	if q.id != info.ID {
		q.log.Info().Stringer("key", info.Key).Int32("msqid", int32(info.ID)).Bool("made", made).Int64("depth", info.Messages).Msg("using a kernel queue")
	}
	q.setID(info.ID)
	return nil
}

func (q *queue) create(key sysv.Key) (sysv.Info, error) {
	want, err := configured(q.def, sysv.Info{Mode: defaultMode})
	if err != nil {
		return want, err
	}
	id, err := sysv.Create(key, want.Mode)
	if errors.Is(err, fs.ErrExist) {
		return want, errors.New("another program made the System V queue at the same moment")
	} else if err != nil {
		return want, err
	}
	return id.Describe()
}

// configure returns the queue as it then is, even with an error.
func configure(def config.Queue, info sysv.Info) (sysv.Info, error) {
	want, err := configured(def, info)
	if err != nil || want == info {
		return info, err
	}
	if err := set(want); err != nil {
		return info, err
	}
	if changed, err := info.ID.Describe(); err == nil {
		return changed, nil
	}
	return info, nil // it has just been removed, which serve will notice
}

func (q *queue) openWitness() error {
	name, err := q.set.claimName(q.name)
	if err != nil {
		return err
	}
	file, err := claim.Locate(name)
	if err != nil {
		return err
	}
	w, err := openWitness(file.Witness())
	if err != nil {
		return err
	}
	q.witness = w
	q.claim, _ = file.Load() // without one, no queue is known to be ours
	q.recoverFeeding()
	return nil
}

// release ends the definition. It removes only an empty queue that Barge made.
func (q *queue) release() {
	q.bridge.Unbind()
	q.end(wire.Errorf(wire.Replaced, "queue %s has been redefined or deleted", q.name))
	if info, err := q.id.Describe(); err == nil && q.claim.Made && info.Messages == 0 && q.id.Remove() == nil {
		q.log.Info().Stringer("key", info.Key).Msg("removed the kernel queue")
	}
	if q.witness != nil {
		q.witness.close()
		q.set.disclaim(q.claim)
	}
}
