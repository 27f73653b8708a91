package engine

import "github.com/bargemq/barge/ipc/codec"

// A purge deletes the available messages that a queue had when it began.
type purge struct {
	walk
	sparesPersistent bool
	deleted          int64
	finished         func(deleted int64)
}

func (e *Engine) beginPurge(q *queue, p *purge) {
	p.last = e.lastSeq
	q.purges = append(q.purges, p)
	e.caughtUp(q)
}

// runPurges reports whether they have all finished.
func (e *Engine) runPurges(q *queue) (done bool) {
	for len(q.purges) > 0 {
		job := q.purges[0]
		done := job.each(e, q, false, func(p place) {
			if !job.sparesPersistent || !e.entryAt(p).persistent {
				e.remove(p)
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
		e.purgeLog.Info().Str("queue", q.def.Name).Int64("messages", n).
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
	e.stir(q)
	return cleared, err
}

// opPurge deletes every message of a queue on which none is held.
type opPurge struct{ queue queueID }

func (*opPurge) kind() opKind            { return kindPurge }
func (o *opPurge) Fields(c *codec.Codec) { codec.Int(c, &o.queue) }

// apply takes no longer for a deep queue: the entries become scrap, which is discarded later.
func (o *opPurge) apply(e *Engine) error {
	q := e.queueByID[o.queue]
	if q == nil {
		return errInconsistent
	}
	if e.log == nil { // a salvage may find some held, and they stay
		for p, m := q.next(); m != nil; p, m = q.next() {
			e.drop(p)
		}
		return nil
	}
	for i := range q.lanes {
		e.scrap.chunks = append(e.scrap.chunks, q.lanes[i].chunks...)
		q.lanes[i].chunks = nil
	}
	q.left += q.depth()
	e.dropStock(q)
	delete(e.expiries, q.id)
	e.disturb(q)
	e.ease(&q.line)
	e.scrap.ring = e.discardScrap
	e.timers.set(&e.scrap.timer, e.now())
	return nil
}

// scrap is entries that no queue has any more, and whose content is yet to be given up.
type scrap struct {
	timer
	chunks []chunk
}

func (e *Engine) discardScrap() {
	var spare entryRun
	for len(e.scrap.chunks) > 0 && e.spent < slice {
		entries := e.scrap.chunks[0].read(&spare)
		for i := range entries {
			e.discard(&entries[i])
		}
		e.spent += len(entries)
		e.scrap.chunks[0] = chunk{}
		e.scrap.chunks = e.scrap.chunks[1:]
	}
	e.commit()
	if len(e.scrap.chunks) > 0 {
		e.timers.set(&e.scrap.timer, e.now())
	}
}
