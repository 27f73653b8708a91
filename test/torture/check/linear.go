package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// A step is a put or a get on a shared queue.
type step struct {
	put    bool
	number int64 // 0 for a get that found nothing
	// hidden is how many messages a get may pass over. A get hides its message before it
	// removes it, and if it is cut short in between, the message returns to its place.
	hidden int
}

var fifo = porcupine.Model{
	Init:  func() any { return []int64(nil) },
	Equal: func(a, b any) bool { return slices.Equal(a.([]int64), b.([]int64)) },
	Step: func(state, input, _ any) (bool, any) {
		queue, s := state.([]int64), input.(step)
		switch at := slices.Index(queue, s.number); {
		case s.put:
			return true, append(slices.Clip(queue), s.number)
		case s.number == 0:
			return len(queue) <= s.hidden, queue
		case at >= 0 && at <= s.hidden:
			return true, slices.Concat(queue[:at], queue[at+1:])
		}
		return false, queue
	},
}

func (c *checker) checkLinearizable(q Queue, patience time.Duration) {
	deadline := time.Now().Add(patience)
	for _, part := range splitWhereEmpty(c.steps(q)) {
		result := porcupine.Unknown
		if left := time.Until(deadline); left > 0 {
			result = porcupine.CheckOperationsTimeout(fifo, part, left)
		}
		switch from := time.Duration(part[0].Call); result {
		case porcupine.Ok:
			c.Linearized += len(part)
		case porcupine.Illegal:
			c.find(NotLinearizable, "no order explains the %d operations on %s from %s", len(part), q.Name, from)
		default:
			c.find(Unchecked, "%s was not enough to check %s from %s on", patience, q.Name, from)
			return
		}
	}
}

// steps lists what took effect on q. What followed an Op whose outcome is unknown says whether it did.
func (c *checker) steps(q Queue) (steps []porcupine.Operation) {
	cutShort := c.getsCutShort(q)
	for i, op := range c.Ops {
		var s step
		end := op.End
		switch {
		case op.Outcome == Failed:
			continue
		case len(op.Puts) > 0 && op.Puts[0].Queue == q.Name:
			s = step{put: true, number: op.Puts[0].Number}
			if t := c.traces[op.Puts[0].Key]; op.Outcome == Unknown && t.last == nil {
				continue
			} else if op.Outcome == Unknown {
				end = max(end, t.last.End)
			}
		case op.Asked != q.Name:
			continue
		case len(op.Gets) > 0:
			s.number = op.Gets[0].Number
			if t := c.traces[op.Gets[0].Key]; op.Outcome == Unknown && (t == nil || t.last != &c.Ops[i]) {
				continue
			} else if op.Outcome == Unknown {
				end = never
			}
		case op.Outcome == Unknown:
			continue
		}
		for _, other := range cutShort {
			if other.ID != op.ID && other.Start <= op.End && op.Start <= other.End {
				s.hidden++
			}
		}
		steps = append(steps, porcupine.Operation{Input: s, Call: int64(op.Start), Return: int64(end)})
	}
	return steps
}

// getsCutShort returns the gets that may have hidden a message and not removed it, each ending when that was over.
func (c *checker) getsCutShort(q Queue) (gets []Op) {
	crashes := c.crashes(q.At)
	for _, op := range c.Ops {
		if op.Asked != q.Name {
			continue
		}
		var until time.Duration
		for _, f := range crashes {
			if f.overlaps(op.Start, op.End) {
				until = min(f.End, op.End)
			}
		}
		if op.Outcome != Confirmed {
			until = op.End
		}
		if op.End = until; until != 0 {
			gets = append(gets, op)
		}
	}
	return gets
}

// splitWhereEmpty cuts a history wherever nothing is under way and the queue is
// empty. Each part then starts afresh, which keeps the search small.
func splitWhereEmpty(steps []porcupine.Operation) (parts [][]porcupine.Operation) {
	slices.SortFunc(steps, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var from, depth int
	var busyUntil int64
	for i, op := range steps {
		if s := op.Input.(step); s.put {
			depth++
		} else if s.number != 0 {
			depth--
		}
		if busyUntil = max(busyUntil, op.Return); i+1 == len(steps) || depth == 0 && busyUntil < steps[i+1].Call {
			parts, from = append(parts, steps[from:i+1]), i+1
		}
	}
	return parts
}
