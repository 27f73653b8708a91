package engine

import (
	"github.com/bargemq/barge/qmgr/internal/index"
)

// A purge deletes the available messages that a queue had when it began.
type purge struct {
	walk
	sparesPersistent bool
	deleted          int64
	finished         func(deleted int64)
}

func (e *Engine) beginPurge(q *queue, p *purge) {
	p.last = e.state.LastSeq
	q.purges = append(q.purges, p)
	e.caughtUp(q)
}

// runPurges reports whether they have all finished.
func (e *Engine) runPurges(q *queue) (done bool) {
	for len(q.purges) > 0 {
		job := q.purges[0]
		done := job.each(e, q, false, func(p index.Place) {
			if !job.sparesPersistent || !e.state.Entry(p).Persistent {
				e.state.Remove(p)
				job.deleted++
				q.purged++
			}
		})
		if !done {
			return false
		}
		q.purges = q.purges[1:]
		job.finished(job.deleted)
	}
	return true
}

// purgeOnClose drops, and counts, the non-persistent messages of a queue that has been closed.
func (e *Engine) purgeOnClose(q *queue) {
	if q.volatile > 0 {
		e.beginPurge(q, &purge{sparesPersistent: true, finished: func(n int64) { e.countPurged(q, n) }})
	}
}

func (e *Engine) countPurged(q *queue, n int64) {
	if n > 0 {
		e.purged += n
		e.purgeLog.Info().Str("queue", q.Def.Name).Int64("messages", n).
			Msg("purged a queue as it was closed: `barge status --json` counts them all")
	}
}

// BeginClear starts to delete the messages on a local queue. Those that are held, in doubt or
// uncommitted stay. It calls finished, now or in a later Dispatch, with how many have gone.
func (e *Engine) BeginClear(name string, finished func(cleared int64)) error {
	q, err := e.localQueue(name, true)
	if err != nil {
		return err
	}
	e.beginPurge(q, &purge{finished: finished})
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
	e.beginPurge(q, &purge{finished: func(n int64) { cleared += n }})
	for len(q.purges) > 0 && err == nil {
		e.spent = 0
		e.caughtUp(q)
		err = e.log.Pace()
	}
	e.wakeTakers(q)
	return cleared, err
}

// discardScrap frees the room of a slice of the messages that have been purged.
func (e *Engine) discardScrap() {
	discarded, more := e.state.DiscardScrap(slice - e.spent)
	e.spent += discarded
	e.commit()
	if more {
		e.timers.set(&e.scrap, e.now())
	}
}
