package engine

import (
	"time"

	"github.com/bargemq/barge/ipc/codec"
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

// A sighting is what is known of a message's earlier deliveries, besides its backouts.
type sighting uint8

const (
	sightingMarked   sighting = iota + 1 // it was selected, and has a mark of its own
	sightingDeclined                     // a program was offered it, and did nothing with it
	sightingLost                         // an earlier run may have delivered it
)

// markShown is for a message that is about to be delivered.
func (e *Engine) markShown(q *queue, p place, m *entry, selected bool) {
	l := &q.lanes[p.priority]
	now := e.now()
	if now != q.lastGet && now.Sub(q.lastGet) >= markRunGap {
		q.getRun = 0
	}
	q.lastGet = now
	q.lastLeft = now
	q.getRun++
	switch {
	case !m.persistent || e.sightings[p.seq] != 0:
		return
	case selected:
		e.sightings[p.seq] = sightingMarked
		e.note(&opSighting{p, sightingLost})
	case p.seq <= l.shownTo:
		l.givenTo = max(l.givenTo, p.seq)
		return
	default:
		l.givenTo = p.seq
		l.shownTo = l.seqAhead(p.seq, min(q.getRun/markAheadShare, maxMarkAhead))
		e.op.shown.place = place{q.id, p.priority, l.shownTo}
		e.note(&e.op.shown)
		if l.shownTo > p.seq {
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
	case e.queueByID[q.id] != q:
	case e.now().Sub(q.lastGet) < markRunGap:
		e.awaitEndOfRun(q)
	default:
		e.unmark(q)
		e.commit()
	}
}

// seqAhead returns the seq of the entry n after the one with seq, or about what it will be.
func (l *lane) seqAhead(seq uint64, n int) uint64 {
	for m := range l.from(seq) {
		seq = m.seq
		if n == 0 {
			break
		}
		n--
	}
	return seq + uint64(n)
}

// lostSight reports whether an earlier run may have delivered the message at p.
func (e *Engine) lostSight(q *queue, p place) bool {
	return p.seq <= q.lanes[p.priority].lostTo || e.sightings[p.seq] == sightingLost
}

// redelivered reports whether a program may have seen m, which is at p.
func (e *Engine) redelivered(q *queue, p place, m *entry) bool {
	return m.backouts > 0 || e.lostSight(q, p) || e.sightings[p.seq] == sightingDeclined
}

// backoutsShown counts a delivery that a crash cut short, which is the only sign of it that a
// released client can read. That one does not bring the message nearer to its backout_threshold.
func (e *Engine) backoutsShown(q *queue, p place, m *entry) uint16 {
	if e.lostSight(q, p) {
		return max(m.backouts, 1)
	}
	return m.backouts
}

// Finish makes the marks exact. It is for an orderly stop, once every session has closed.
func (e *Engine) Finish() {
	for _, q := range inOrder(e.queueByID) {
		e.unmark(q)
	}
	e.commit()
}

// unmark lowers the marks of q's lanes to what programs still hold.
func (e *Engine) unmark(q *queue) {
	for priority := range uint8(len(q.lanes)) {
		l := &q.lanes[priority]
		if q.count[held] == 0 {
			e.markDeclined(q, priority)
			l.givenTo = 0
		}
		if exact := max(l.lostTo, l.givenTo); exact != l.shownTo {
			l.shownTo = exact
			e.note(&opShown{place{q.id, priority, exact}})
		}
	}
}

func (e *Engine) markDeclined(q *queue, priority uint8) {
	l := &q.lanes[priority]
	for m := range l.from(l.lostTo + 1) {
		if m.seq > l.givenTo {
			break
		}
		if m.logged() && e.sightings[m.seq] == sightingDeclined {
			e.note(&opSighting{place{q.id, priority, m.seq}, sightingDeclined})
		}
	}
}

// marks returns the operations that rebuild the marks of q's lanes.
func (q *queue) marks() (ops []op) {
	for priority := range uint8(len(q.lanes)) {
		if l := &q.lanes[priority]; l.shownTo > 0 {
			ops = append(ops, &opShown{place{q.id, priority, l.shownTo}})
		}
	}
	return ops
}

// afterRestart returns what a later run is to know.
func (s sighting) afterRestart() sighting {
	if s == sightingMarked {
		return sightingLost
	}
	return s
}

// opShown says that a lane's messages up to a seq, and no others, may have been delivered.
type opShown struct{ place }

func (*opShown) kind() opKind { return kindShown }

func (o *opShown) apply(e *Engine) error {
	_, l := e.laneOf(o.place)
	if l == nil {
		return errInconsistent
	}
	l.shownTo = o.seq
	l.lostTo = o.seq
	e.lastSeq = max(e.lastSeq, o.seq) // or a later message could come under the mark
	return nil
}

// opSighting marks one message.
type opSighting struct {
	place
	sighting sighting
}

func (*opSighting) kind() opKind { return kindSighting }

func (o *opSighting) Fields(c *codec.Codec) {
	o.place.Fields(c)
	codec.Int(c, &o.sighting)
}

func (o *opSighting) apply(e *Engine) error {
	if e.entryAt(o.place) == nil {
		return errInconsistent
	}
	e.sightings[o.seq] = o.sighting
	return nil
}
