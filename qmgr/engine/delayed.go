package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// A put that waits for room is set aside with whatever must follow it: the rest of its
// pipeline, transaction or upload. The connection's other frames go on. For a client
// without WaitsAside, every frame must follow.

// What may be set aside before a connection is read no further.
const (
	maxDelayedBytes    = 4 << 20
	maxAllDelayedBytes = 64 << 20
	// ownDelayedBytes is what a connection may have, however much the others do.
	ownDelayedBytes = 8 << 10
	delayedOverhead = 32
)

// The kernel cannot say that a System V queue has room, so a put to one is tried again.
const (
	firstKernelRetry   = 100 * time.Microsecond
	longestKernelRetry = 50 * time.Millisecond
)

// A postponed is what carrying out a frame returns if it has done nothing, and is to wait.
type postponed struct {
	error
	priority uint8
	patience time.Duration
}

// postpone returns nil unless a refusal is worth waiting out, or an errand will end it.
func (s *clientSession) postpone(w *queues.Waiter, refusal error, priority uint8, patience time.Duration) error {
	if refusal == nil {
		return nil
	}
	if errand := s.preparation(refusal); errand != nil {
		return errand
	}
	if _, inUse := errors.AsType[keyInUse](refusal); inUse && w != nil {
		return &postponed{refusal, priority, max(patience, keyPatience)}
	}
	if w == nil || patience <= 0 || !queues.MustWait(refusal) || wire.ReasonOf(refusal) == wire.PutInhibited {
		return nil
	}
	if !queues.HasLine(refusal) && wire.ReasonOf(refusal) == wire.NoSpace {
		return nil // it can never fit
	}
	return &postponed{refusal, priority, patience}
}

// claimantFor takes nil for a frame whose time is up.
func claimantFor(w *queues.Waiter, wait time.Duration) queues.Claimant {
	if wait <= 0 {
		return queues.Claimant{}
	}
	return queues.Claimant{Waiter: w}
}

// A delay is frames that wait, in order, behind the first of them.
type delay struct {
	queues.Waiter
	session  *clientSession
	key      uint64
	frames   [][]byte
	deadline time.Time // of the first, once it has been refused
	hurried  bool      // none is to wait any more
	pause    backoff.Pause
	away     bool // the first is on an errand
}

// keysOf returns the numbers that tie a frame to others, the strongest first. Any may be 0.
func keysOf(f wire.Frame) [4]uint64 {
	switch f := f.(type) {
	case *wire.Put:
		return [...]uint64{f.Tx, f.Pipeline, f.Request, f.Message.Cargo}
	case *wire.Declare:
		return [4]uint64{f.Request}
	case *wire.Upload:
		return [4]uint64{f.Request}
	case *wire.Close:
		return [4]uint64{f.Stream}
	case *wire.End:
		return [4]uint64{f.Tx}
	}
	return [4]uint64{}
}

// joinsDelay sets f aside if it must follow a frame that is.
func (s *clientSession) joinsDelay(f wire.Frame) bool {
	if len(s.delays) == 0 {
		return false
	}
	d := s.delayFor(f)
	if d != nil {
		d.add(f)
	}
	return d != nil
}

// delayFor returns the delay that f must join, or nil.
func (s *clientSession) delayFor(f wire.Frame) *delay {
	if !s.has(wire.WaitsAside) {
		return s.delays[0]
	}
	for _, key := range keysOf(f) {
		if d := s.delays[key]; d != nil && key != 0 {
			return d
		}
	}
	return nil
}

func (s *clientSession) beginDelay(f wire.Frame, why *postponed) {
	d := &delay{session: s}
	d.Proceed = d.proceed
	if keys := keysOf(f); s.has(wire.WaitsAside) {
		d.key = cmp.Or(keys[:]...)
	}
	if earlier := s.delays[d.key]; earlier != nil { // which has no number either
		earlier.add(f)
		return
	}
	s.delays[d.key] = d
	d.add(f)
	d.stand(why)
}

func (d *delay) add(f wire.Frame) {
	s := d.session
	frame := wire.Append(nil, f)
	d.frames = append(d.frames, frame)
	d.count(frame, +1)
	s.e.delayedFrames++
	s.lastNumber = max(s.lastNumber, numberOf(f))
	if s.has(wire.WaitsAside) && givesUp(f) {
		d.hurried = true
		s.e.queues.TryAgain(&d.Waiter)
	}
}

func givesUp(f wire.Frame) bool {
	switch f := f.(type) {
	case *wire.Close:
		return true
	case *wire.End:
		return !f.Commit
	}
	return false
}

func (d *delay) count(frame []byte, sign int) {
	size := sign * (len(frame) + delayedOverhead)
	d.session.delayedBytes += size
	d.session.e.delayedBytes += size
}

func (d *delay) stand(why *postponed) {
	e := d.session.e
	if d.deadline.IsZero() {
		d.deadline = e.queues.Now().Add(why.patience)
		d.pause = backoff.Pause{First: firstKernelRetry, Longest: longestKernelRetry}
	}
	e.queues.Wait(&d.Waiter, why.priority, why.error)
	e.queues.RetryAt(&d.Waiter, d.deadline)
	if d.Line == &e.queues.Lines.Definitions {
		e.queues.RetryAt(&d.Waiter, e.queues.Now().Add(d.pause.Next()))
	}
}

func (d *delay) proceed() {
	if d.away {
		d.session.e.queues.StepOut(&d.Waiter)
		return
	}
	d.advance(d.session.carryOut)
}

// goOut runs the first frame's errand. The delay keeps its ticket meanwhile.
func (d *delay) goOut(r *errand) {
	s := d.session
	d.away = true
	s.errands[r] = struct{}{}
	s.e.queues.StepOut(&d.Waiter)
	s.e.outside.Later(r.run, func() {
		d.away = false
		delete(s.errands, r)
		if !s.Ended() {
			d.advance(r.finish)
		}
	})
}

// advance tries the first frame.
func (d *delay) advance(try func(wire.Frame, *queues.Waiter) error) {
	s, e := d.session, d.session.e
	f, _ := wire.Decode(d.frames[0]) // add encoded it
	w := &d.Waiter
	if d.hurried || !d.deadline.IsZero() && !e.queues.Now().Before(d.deadline) {
		e.queues.LeaveLine(w)
		w = nil
	}
	err := try(f, w)
	if r, has := errors.AsType[*errand](err); has {
		d.goOut(r)
		return
	}
	if why, waits := errors.AsType[*postponed](err); waits {
		d.stand(why)
		return
	}
	if err != nil {
		s.fail(err)
	}
	if s.Ended() {
		return
	}
	e.queues.LeaveLine(&d.Waiter)
	d.count(d.frames[0], -1)
	d.frames[0] = nil
	d.frames = d.frames[1:]
	d.deadline = time.Time{}
	if len(d.frames) > 0 {
		e.queues.TryAgain(&d.Waiter)
	} else {
		delete(s.delays, d.key)
	}
	s.unblock()
}

func (s *clientSession) dropDelays() {
	for _, d := range ordered.Values(s.delays) {
		s.e.queues.LeaveLine(&d.Waiter)
	}
	clear(s.delays)
	s.e.delayedBytes -= s.delayedBytes
	s.delayedBytes = 0
	s.unblock()
}

func (s *clientSession) blocked() bool {
	if len(s.delays) == 0 {
		return false
	}
	return !s.has(wire.WaitsAside) || len(s.delays) >= MaxOpen ||
		s.delayedBytes >= maxDelayedBytes || s.delayedBytes >= ownDelayedBytes && s.e.delayedBytes >= maxAllDelayedBytes
}

func (s *clientSession) whenUnblocked() <-chan struct{} {
	if !s.blocked() {
		return nil
	}
	if s.unblocked == nil {
		s.unblocked = make(chan struct{})
	}
	return s.unblocked
}

func (s *clientSession) unblock() {
	if s.unblocked != nil && !s.blocked() {
		close(s.unblocked)
		s.unblocked = nil
	}
}
