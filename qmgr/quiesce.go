package qmgr

import "time"

const (
	// quiesceTime is how long a stop waits for clients to finish what they hold, and channels their batches.
	quiesceTime = 10 * time.Second
	// partingTime is how long those clients then have to get their last work confirmed.
	partingTime = time.Second
)

func (s *server) quiesce() {
	s.Lock()
	s.engine.Quiesce()
	s.Unlock()
	if timedOut := s.waitWhile(s.engine.Busy, quiesceTime); timedOut {
		s.child.Log.Warn().Msg("clients or channels are still busy: what clients hold is backed out, and what is in doubt is settled at the next connection")
		return
	}
	s.waitWhile(s.engine.Parting, partingTime)
}

// waitWhile also returns if the stop is hurried.
func (s *server) waitWhile(holds func() bool, limit time.Duration) (timedOut bool) {
	over := make(chan struct{})
	s.Lock()
	s.stopWait = stopWait{holds, over}
	s.Unlock()
	select {
	case <-over:
	case <-s.child.Hurry.Done():
	case <-time.After(limit):
		return true
	}
	return false
}

// A stopWait is what a stop is waiting for, if anything. It is checked under the server's lock.
type stopWait struct {
	holds func() bool
	over  chan struct{}
}

func (w *stopWait) check() {
	if w.holds != nil && !w.holds() {
		close(w.over)
		*w = stopWait{}
	}
}
