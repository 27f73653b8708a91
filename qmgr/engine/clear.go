package engine

import "github.com/bargemq/barge/qmgr/internal/queues"

// BeginClear starts to delete the messages on a local queue. Those that are held, in doubt or
// uncommitted stay. It calls finished, now or in a later Dispatch, with how many have gone.
func (e *Engine) BeginClear(name string, finished func(cleared int64)) error {
	q, err := e.localQueue(name, true)
	if err != nil {
		return err
	}
	e.queues.BeginPurge(q.Live, &queues.Purge{Finished: finished})
	return nil
}

// Clear is BeginClear for any queue, and returns when it has finished.
func (e *Engine) Clear(name string) (cleared int64, err error) {
	q, err := e.localQueue(name, true)
	if err == nil && q.kernel != nil {
		cleared, err = q.kernel.Clear()
	}
	if err != nil {
		return cleared, err
	}
	e.queues.BeginPurge(q.Live, &queues.Purge{Finished: func(n int64) { cleared += n }})
	for len(q.Purges) > 0 && err == nil {
		e.queues.NewSlice()
		e.queues.CaughtUp(q.Live)
		err = e.log.Pace()
	}
	e.queues.WakeTakers(q.Live)
	return cleared, err
}
