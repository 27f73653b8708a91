package queues

import (
	"container/heap"
	"time"

	"github.com/bargemq/barge/qmgr/internal/index"
)

// A message that is not yet due, or that waits for a retry, rests in its queue's DelayedLane.

// delays are the times of one queue's delayed messages, as a heap. One that leaves early stays
// in it until its time, or until such are most of it.
type delays []delay

type delay struct {
	due int64 // microseconds since 1970, by the engine's clock
	seq uint64
}

func (d delays) Len() int      { return len(d) }
func (d delays) Swap(i, j int) { d[i], d[j] = d[j], d[i] }

func (d delays) Less(i, j int) bool {
	return d[i].due < d[j].due || d[i].due == d[j].due && d[i].seq < d[j].seq
}

// Push and Pop only resize the heap, which spares boxing each item.
func (d *delays) Push(any) {}

func (d *delays) Pop() any {
	*d = (*d)[:len(*d)-1]
	return nil
}

// mustDelay reports whether a message that arrives now is not yet due, or would pass one that was due no later.
func (q *Live) mustDelay(due int64, now time.Time) bool {
	return due > now.UnixMicro() || due != 0 && len(q.delays) > 0 && q.delays[0].due <= due
}

// startDelay is for a message that has come to rest in the DelayedLane.
func (set *Set) startDelay(q *Live, m *index.Entry) {
	due, _ := m.Due()
	q.delays = append(q.delays, delay{due, m.Seq})
	heap.Push(&q.delays, nil)
	set.endDelaysAt(q, time.UnixMicro(due))
}

// stopDelay is for one that is leaving it.
func (set *Set) stopDelay(q *Live) {
	switch {
	case q.Count[index.Delayed] == 0:
		q.delays = nil
		set.Timers.Stop(&q.delayEnd)
	case q.delaysAreStale():
		set.endDelaysAt(q, set.Now())
	}
}

func (q *Live) delaysAreStale() bool { return int64(len(q.delays)) > 2*q.Count[index.Delayed]+slice }

func (set *Set) endDelaysAt(q *Live, at time.Time) {
	if q.delayEnd.Ring == nil {
		q.delayEnd.Ring = func() { set.endDelays(q) }
	}
	set.Timers.Set(&q.delayEnd, at)
}

// endDelays makes a slice of the messages whose time has come available.
func (set *Set) endDelays(q *Live) {
	now := set.Now()
	if !set.CaughtUp(q) { // or one could escape a purge
		set.endDelaysAt(q, now)
		return
	}
	if q.delaysAreStale() {
		q.gatherDelays()
	}
	for len(q.delays) > 0 && q.delays[0].due <= now.UnixMicro() && set.Spend(0) {
		next := q.delays[0]
		heap.Pop(&q.delays)
		set.endDelay(q, next, now)
	}
	set.Commit()
	if len(q.delays) > 0 {
		set.endDelaysAt(q, time.UnixMicro(q.delays[0].due))
	}
}

func (set *Set) endDelay(q *Live, d delay, now time.Time) {
	m := q.Delays.Find(d.seq)
	if m == nil || m.State != index.Delayed {
		return
	}
	if due, _ := m.Due(); due != d.due {
		return
	}
	if q.Backlog() == 0 {
		q.MovedAt = now
	}
	p := set.state.EndDelay(q.Place(index.DelayedLane, d.seq), uint32(now.Unix()))
	set.Journal.Renumbered(d.seq, p.Seq)
	set.noteFilled(q, p.Seq)
	q.clients.GivenBack(p)
	if q.Trigger != nil {
		q.Trigger.Arrived(p.Priority)
	}
}

func (q *Live) gatherDelays() {
	q.delays = make(delays, 0, q.Count[index.Delayed])
	for m := range q.Delays.From(0) {
		if due, _ := m.Due(); m.State == index.Delayed {
			q.delays = append(q.delays, delay{due, m.Seq})
		}
	}
	heap.Init(&q.delays)
}

// Delay has an available message wait until a time, in microseconds by the engine's clock.
func (set *Set) Delay(p index.Place, due int64) {
	set.state.Delay(p, due)
	set.NoteTime()
}

// delayRetry is for a message that has failed, and has been given back. It returns where that then is.
func (set *Set) delayRetry(q *Live, p index.Place) index.Place {
	waits := q.Def.RetryDelay
	m := set.state.Entry(p)
	if len(waits) == 0 || m == nil || m.State != index.Available {
		return p
	}
	wait := time.Duration(waits[min(max(int(m.Backouts), 1), len(waits))-1])
	if wait == 0 {
		return p
	}
	set.Delay(p, set.Now().Add(wait).UnixMicro())
	return q.Place(index.DelayedLane, p.Seq)
}

// UntilDue returns how long m, which is at p, has yet to wait, or 0.
func (set *Set) UntilDue(p index.Place, m *index.Entry) time.Duration {
	if p.Priority != index.DelayedLane {
		return 0
	}
	due, _ := m.Due()
	return max(time.UnixMicro(due).Sub(set.Now()), time.Microsecond)
}
