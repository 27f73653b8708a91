package check

import (
	"fmt"
	"slices"
	"time"
)

// A Rule is a way to break a promise.
type Rule string

// The rules.
const (
	Lost            Rule = "lost"      // its put was confirmed, and it was never taken
	Doubled         Rule = "doubled"   // it was delivered after it had been taken
	Forgotten       Rule = "forgotten" // its put was confirmed, and its key was later taken for a new one
	Reordered       Rule = "reordered" // it was taken after a later one
	Early           Rule = "early"     // it was delivered before its delay was over
	Invented        Rule = "invented"  // it was delivered, though its put failed or there was none
	Damaged         Rule = "damaged"   // its body or attachments are not what was put
	Torn            Rule = "torn"      // part of a transaction happened
	Stuck           Rule = "stuck"     // the backlogs did not drain
	Panicked        Rule = "panicked"
	Died            Rule = "died" // a child ended, and neither a kill nor a failed sync accounts for it
	NotLinearizable Rule = "not linearizable"
	Unchecked       Rule = "unchecked" // the search for a linearization ran out of time, or nothing happened
)

// Rules lists them.
var Rules = []Rule{
	Lost, Doubled, Forgotten, Reordered, Early, Invented, Damaged, Torn, Stuck, Panicked, Died, NotLinearizable,
	Unchecked,
}

// A trace is what became of one message.
type trace struct {
	put   *Op // of several with one key, the first of those that were told the most
	as    Message
	last  *Op  // that it was delivered to
	taken bool // by an Op that was confirmed
}

// gone reports whether the message may have left its queue for a client.
func (t *trace) gone() bool { return t.taken || t.last != nil && t.last.Outcome == Unknown }

type checker struct {
	History
	Report
	queues map[string]Queue
	traces map[Key]*trace
	// highest is the highest number that was taken from each queue.
	highest map[string]int64
}

// Check applies every rule. The search for a linearization may take up to patience.
func Check(h History, patience time.Duration) Report {
	c := &checker{History: h, queues: map[string]Queue{}, traces: map[Key]*trace{}, highest: map[string]int64{}}
	c.Findings = map[Rule][]string{}
	for _, q := range h.Queues {
		c.queues[q.Name] = q
	}
	for i, op := range h.Ops {
		for _, m := range op.Puts {
			c.put(&h.Ops[i], m)
		}
	}
	for i, op := range h.Ops {
		for _, m := range op.Gets {
			c.delivered(&h.Ops[i], m)
		}
	}
	for i := range h.Ops {
		c.checkKept(&h.Ops[i])
		c.checkWhole(&h.Ops[i])
	}
	for _, q := range h.Queues {
		if q.Kernel {
			c.checkKernelRepeats(q)
			c.checkKernelLosses(q)
		} else if q.Shared {
			c.checkLinearizable(q, patience)
		}
	}
	if !h.Drained {
		c.find(Stuck, "the campaign ended before the backlogs had drained")
	}
	for _, line := range h.Panics {
		c.find(Panicked, "%s", line)
	}
	c.checkDeaths()
	if c.count(); c.Messages == 0 {
		c.find(Unchecked, "no message passed")
	}
	return c.Report
}

// checkDeaths also sees a child that fails before it is ready, and succeeds when it is started again.
func (c *checker) checkDeaths() {
	faults := c.Faults
	for _, d := range c.Deaths {
		if !use(&faults, func(f Fault) bool { return f.Kind == FailedSync && f.Site == d.Site && d.Child == "qmgr" }) {
			c.find(Died, "%s at %s: %s", d.Child, d.Site, d.Cause)
		}
	}
}

func (c *checker) find(rule Rule, format string, args ...any) {
	c.Findings[rule] = append(c.Findings[rule], fmt.Sprintf(format, args...))
}

// put sees to it that putting a message again cannot hide its loss.
func (c *checker) put(op *Op, m Message) {
	t := c.traces[m.Key]
	switch {
	case t == nil:
		c.traces[m.Key] = &trace{put: op, as: m}
	case t.put.Outcome == Failed, t.put.Outcome == Unknown && op.Outcome == Confirmed:
		t.put = op
	case op.Outcome == Confirmed && !m.Duplicate:
		c.find(Forgotten, "%s was confirmed to op %d, and stored again for op %d", m.Key, t.put.ID, op.ID)
	}
	if op.Outcome == Confirmed && m.Duplicate {
		c.Duplicates++
	}
}

func (c *checker) delivered(op *Op, m Message) {
	t, q := c.traces[m.Key], c.queues[m.Queue]
	switch {
	case t == nil:
		c.find(Invented, "%s came to op %d, and was never put", m.Key, op.ID)
		return
	case t.put.Outcome == Failed:
		c.find(Invented, "%s came to op %d, though its put failed: %s", m.Key, op.ID, t.put.Error)
	case m.Body != t.as.Body:
		c.find(Damaged, "%s came to op %d with another body", m.Key, op.ID)
	// A client that failed may not have read them.
	case op.Outcome != Failed && !slices.Equal(m.Attachments, t.as.Attachments):
		c.find(Damaged, "%s came to op %d with attachments %v, not %v", m.Key, op.ID, m.Attachments, t.as.Attachments)
	}
	c.checkDue(op, t)
	switch {
	case t.taken && q.Kernel: // see checkKernelRepeats
	case t.taken:
		c.find(Doubled, "%s came to op %d after op %d", m.Key, op.ID, t.last.ID)
	case q.Delayed:
		c.checkDelayedOrder(op, t)
	case m.Number < c.highest[q.Name] && !q.Shared:
		c.find(Reordered, "%s came to op %d after message %d was taken", m.Key, op.ID, c.highest[q.Name])
	}
	if t.last = op; op.Outcome == Confirmed {
		t.taken, c.highest[q.Name] = true, max(c.highest[q.Name], m.Number)
	}
}

// missing tells a message that will never come from one that is only held up.
func (c *checker) missing(k Key) bool {
	q := c.queues[k.Queue]
	overtaken := k.Number < c.highest[k.Queue] && !q.Shared && !q.Delayed
	return !c.traces[k].gone() && (c.Drained || overtaken)
}

func (c *checker) checkKept(op *Op) {
	for _, m := range op.Puts {
		if op == c.traces[m.Key].put && op.Outcome == Confirmed && c.missing(m.Key) && !c.queues[m.Queue].Kernel {
			c.find(Lost, "%s was confirmed to op %d at %s", m.Key, op.ID, op.End)
		}
	}
}

// checkWhole holds whatever the client was told. A get took effect if its message never came again.
func (c *checker) checkWhole(op *Op) {
	var done, undone int
	for _, m := range op.Puts {
		switch {
		case c.queues[m.Queue].Keyed: // another Op may have stored it
		case c.traces[m.Key].last != nil:
			done++
		case c.missing(m.Key):
			undone++
		}
	}
	for _, m := range op.Gets {
		if t := c.traces[m.Key]; t != nil && t.last != op {
			undone++
		} else if c.Drained {
			done++
		}
	}
	if done > 0 && undone > 0 {
		c.find(Torn, "%d parts of op %d (%s) happened, and %d did not", done, op.ID, op.Outcome, undone)
	}
}
