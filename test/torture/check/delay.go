package check

import "time"

// A delay counts from the put, which the manager took at some moment between that Op's start and its end. When a
// message is due it joins the tail of its queue, or when it gets there if that is later.

func (t *trace) earliestDue() time.Duration { return t.put.Start + t.as.Delay }

// dueNoLaterThan is for a message that was put before the other.
func (t *trace) dueNoLaterThan(other *trace) bool {
	if t.as.Delay <= other.as.Delay {
		return true
	}
	return t.put.Outcome == Confirmed && t.put.End+t.as.Delay <= other.earliestDue()
}

// seen is a time by which the client had the Op's messages. Any but a lone get is invoked once they have come.
func (op *Op) seen() time.Duration {
	if op.Asked != "" {
		return op.End
	}
	return op.Start
}

// checkDue holds whatever became of the get.
func (c *checker) checkDue(op *Op, t *trace) {
	early := t.earliestDue() - op.seen()
	if t.as.Delay > 0 && early > 0 {
		c.find(Early, "%s came to op %d at least %s before its delay of %s was over",
			t.as.Key, op.ID, early, t.as.Delay)
	}
}

// checkDelayedOrder wants a message ahead of each that was put after it and was due no sooner. One that was due
// sooner may pass it, and need not, since a channel may have held both until they were due.
func (c *checker) checkDelayedOrder(op *Op, t *trace) {
	m := t.as
	for n := m.Number + 1; n <= c.highest[m.Queue]; n++ {
		later := c.traces[Key{m.Queue, n}]
		if later != nil && later.taken && t.dueNoLaterThan(later) {
			c.find(Reordered, "%s, with a delay of %s, came to op %d after message %d, with one of %s, was taken",
				m.Key, m.Delay, op.ID, n, later.as.Delay)
			return
		}
	}
}
