package engine

import (
	"errors"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// Outside runs work that may wait for the disk or the kernel, without the engine's lock.
type Outside interface {
	// Now gives up the lock, runs work, and takes the lock again. Only Session.Handle calls it.
	Now(work func())
	// Later has another goroutine run work, and then done as a call to the engine.
	Later(work, done func())
	// Overstayed reports whether the present call has had the lock for long enough. A long job then ends its slice.
	Overstayed() bool
}

// inside is the Outside of an Env that has none. Whoever calls that engine waits.
type inside struct{}

func (inside) Now(work func()) { work() }

func (inside) Overstayed() bool { return false }

func (inside) Later(work, done func()) {
	work()
	done()
}

// An errand is what carrying out a frame returns if it has something to do outside the lock.
// The frames that must follow that one wait for it.
type errand struct {
	work func()
	// finish takes the place of carryOut.
	finish func(f wire.Frame, w *queues.Waiter) error
	// abandon, if set, is called in place of finish when the session ends after work has begun.
	abandon func()

	once sync.Once
}

func (*errand) Error() string { return "the frame has an errand to run" }

func (r *errand) run() { r.once.Do(r.work) }

// preparation returns the errand that ends a refusal, if it is only for want of segments. Otherwise it returns nil.
func (s *clientSession) preparation(refusal error) error {
	unprepared, is := errors.AsType[*queues.Unprepared](refusal)
	if !is {
		return nil
	}
	return &errand{work: unprepared.Prepare, finish: func(f wire.Frame, w *queues.Waiter) error {
		unprepared.Finish()
		return s.carryOut(f, w)
	}}
}

// runErrands returns what comes of a frame once it has none left.
func (s *clientSession) runErrands(f wire.Frame, outcome error) error {
	for {
		r, has := errors.AsType[*errand](outcome)
		if !has {
			return outcome
		}
		s.errands[r] = struct{}{}
		s.e.outside.Now(r.run)
		delete(s.errands, r)
		if s.Ended() {
			return errSessionEnded
		}
		outcome = r.finish(f, &s.newcomer)
	}
}

// abandonErrands waits for those that have an effect, since a client that comes back must learn of it.
// They take no longer than a system call.
func (s *clientSession) abandonErrands() {
	for r := range s.errands {
		if r.abandon == nil {
			continue
		}
		begun := true
		r.once.Do(func() { begun = false })
		if begun {
			r.abandon()
		}
	}
	clear(s.errands)
}
