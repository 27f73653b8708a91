package engine

import (
	"time"

	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A message that may have been seen says so when it is delivered again, even after a
// crash. So the log marks a persistent message as shown before its first delivery leaves.
//
// One mark covers a lane up to a seq. A busy consumer's marks run ahead of it, so that it
// seldom waits for their sync, and a crash then flags some messages that nobody saw.
// A pause in the deliveries, or an orderly stop, takes those marks back.

const (
	// A mark runs ahead by one message for each markAheadShare of the current run of deliveries.
	markAheadShare = 8
	maxMarkAhead   = 4096
	// markRunGap is the pause that ends a run.
	markRunGap = time.Second
)

// markShown is for a message that is about to be delivered.
func (e *Engine) markShown(q *queue, p index.Place, m *index.Entry, selected bool) {
	now := e.now()
	if now != q.lastGet && now.Sub(q.lastGet) >= markRunGap {
		q.getRun = 0
	}
	q.lastGet = now
	q.lastLeft = now
	q.getRun++
	switch given := &q.givenTo[p.Priority]; {
	case !m.Persistent || e.state.SightingOf(p.Seq) != 0:
		return
	case selected:
		e.state.SetSighting(p, state.Selected)
	case p.Seq <= q.Marks[p.Priority].ShownTo:
		*given = max(*given, p.Seq)
		return
	default:
		*given = p.Seq
		ahead := q.Lanes[p.Priority].SeqAhead(p.Seq, min(q.getRun/markAheadShare, maxMarkAhead))
		e.state.SetShown(q.Place(p.Priority, ahead))
		if ahead > p.Seq {
			e.awaitEndOfRun(q)
		}
	}
	q.filledBy = e.commit()
}

func (e *Engine) awaitEndOfRun(q *queue) {
	if q.runEnd.ring == nil {
		q.runEnd.ring = func() { e.endRun(q) }
	}
	e.timers.set(&q.runEnd, q.lastGet.Add(markRunGap))
}

func (e *Engine) endRun(q *queue) {
	switch {
	case e.queue(q.ID) != q:
	case e.now().Sub(q.lastGet) < markRunGap:
		e.awaitEndOfRun(q)
	default:
		e.unmark(q)
		e.commit()
	}
}

// lostSight reports whether an earlier run may have delivered the message at p.
func (e *Engine) lostSight(q *queue, p index.Place) bool {
	return p.Seq <= q.Marks[p.Priority].LostTo || e.state.SightingOf(p.Seq) == state.Lost
}

// redelivered reports whether a program may have seen m, which is at p.
func (e *Engine) redelivered(q *queue, p index.Place, m *index.Entry) bool {
	return m.Backouts > 0 || e.lostSight(q, p) || e.state.SightingOf(p.Seq) == state.Declined
}

// backoutsShown counts a delivery that a crash cut short, which is the only sign of it that a
// released client can read. That one does not bring the message nearer to its backout_threshold.
func (e *Engine) backoutsShown(q *queue, p index.Place, m *index.Entry) uint16 {
	if e.lostSight(q, p) {
		return max(m.Backouts, 1)
	}
	return m.Backouts
}

// Finish makes the marks exact. It is for an orderly stop, once every session has closed.
func (e *Engine) Finish() {
	for q := range e.eachQueueInOrder {
		e.unmark(q)
	}
	e.commit()
}

// unmark lowers the marks of q's lanes to what programs still hold.
func (e *Engine) unmark(q *queue) {
	for priority := range uint8(len(q.Lanes)) {
		if q.Count[index.InFlight] == 0 {
			e.markDeclined(q, priority)
			q.givenTo[priority] = 0
		}
		mark := q.Marks[priority]
		if exact := max(mark.LostTo, q.givenTo[priority]); exact != mark.ShownTo {
			e.state.SetShown(q.Place(priority, exact))
		}
	}
}

func (e *Engine) markDeclined(q *queue, priority uint8) {
	var declined []index.Place
	for m := range q.Lanes[priority].From(q.Marks[priority].LostTo + 1) {
		if m.Seq > q.givenTo[priority] {
			break
		}
		if m.Logged() && e.state.SightingOf(m.Seq) == state.Declined {
			declined = append(declined, q.Place(priority, m.Seq))
		}
	}
	for _, p := range declined {
		e.state.SetSighting(p, state.Declined)
	}
}
