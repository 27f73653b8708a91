package queues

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

// MarkShown is for a message that is about to be delivered.
func (set *Set) MarkShown(q *Live, p index.Place, m *index.Entry, selected bool) {
	now := set.Now()
	if now != q.LastGet && now.Sub(q.LastGet) >= markRunGap {
		q.getRun = 0
	}
	q.LastGet = now
	q.LastLeft = now
	q.getRun++
	switch given := &q.givenTo[p.Priority]; {
	case !m.Persistent || set.state.SightingOf(p.Seq) != 0:
		return
	case selected:
		set.state.SetSighting(p, state.Selected)
	case p.Seq <= q.Marks[p.Priority].ShownTo:
		*given = max(*given, p.Seq)
		return
	default:
		*given = p.Seq
		ahead := q.Lanes[p.Priority].SeqAhead(p.Seq, min(q.getRun/markAheadShare, maxMarkAhead))
		set.state.SetShown(q.Place(p.Priority, ahead))
		if ahead > p.Seq {
			set.awaitEndOfRun(q)
		}
	}
	q.fills.add(fill{commit: set.Commit()})
}

func (set *Set) awaitEndOfRun(q *Live) {
	if q.runEnd.Ring == nil {
		q.runEnd.Ring = func() { set.endRun(q) }
	}
	set.Timers.Set(&q.runEnd, q.LastGet.Add(markRunGap))
}

func (set *Set) endRun(q *Live) {
	switch {
	case set.Queue(q.ID) != q:
	case set.Now().Sub(q.LastGet) < markRunGap:
		set.awaitEndOfRun(q)
	default:
		set.unmark(q)
		set.Commit()
	}
}

// lostSight reports whether an earlier run may have delivered the message at p.
func (set *Set) lostSight(q *Live, p index.Place) bool {
	return p.Seq <= q.Marks[p.Priority].LostTo || set.state.SightingOf(p.Seq) == state.Lost
}

// Redelivered reports whether a program may have seen m, which is at p.
func (set *Set) Redelivered(q *Live, p index.Place, m *index.Entry) bool {
	return m.Backouts > 0 || set.lostSight(q, p) || set.state.SightingOf(p.Seq) == state.Declined
}

// BackoutsShown counts a delivery that a crash cut short, which is the only sign of it that a
// released client can read. That one does not bring the message nearer to its backout_threshold.
func (set *Set) BackoutsShown(q *Live, p index.Place, m *index.Entry) uint16 {
	if set.lostSight(q, p) {
		return max(m.Backouts, 1)
	}
	return m.Backouts
}

// Finish makes the marks exact, and parks what is to be kept. It is for an orderly stop, once every session has closed.
func (set *Set) Finish() {
	for q := range set.allInOrder {
		set.unmark(q)
		set.park(q)
	}
	set.Commit()
}

// unmark lowers the marks of q's lanes to what programs still hold.
func (set *Set) unmark(q *Live) {
	for priority := range uint8(len(q.Lanes)) {
		if q.Count[index.InFlight] == 0 {
			set.markDeclined(q, priority)
			q.givenTo[priority] = 0
		}
		mark := q.Marks[priority]
		if exact := max(mark.LostTo, q.givenTo[priority]); exact != mark.ShownTo {
			set.state.SetShown(q.Place(priority, exact))
		}
	}
}

func (set *Set) markDeclined(q *Live, priority uint8) {
	var declined []index.Place
	for m := range q.Lanes[priority].From(q.Marks[priority].LostTo + 1) {
		if m.Seq > q.givenTo[priority] {
			break
		}
		sighting := set.state.SightingOf(m.Seq)
		if m.Logged() && (sighting == state.Declined || sighting == state.Lost) {
			declined = append(declined, q.Place(priority, m.Seq))
		}
	}
	for _, p := range declined {
		set.state.SetSighting(p, set.state.SightingOf(p.Seq))
	}
}
