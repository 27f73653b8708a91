package check

import (
	"slices"
	"time"
)

// These are the exceptions in docs/system-v.md, and no others.

// boots returns a function that says how often a site had rebooted by a time. A program
// opens its queue before an Op starts, so the start says which boot's queue it used.
func (c *checker) boots(site string) (bootAt func(time.Duration) int) {
	var ends []time.Duration
	for _, f := range c.Faults {
		if f.Site == site && f.Reboot {
			ends = append(ends, f.End)
		}
	}
	return func(t time.Duration) int {
		boot, _ := slices.BinarySearch(ends, t)
		return boot
	}
}

// checkKernelLosses lets a reboot of the writer's site lose the last messages written before it.
func (c *checker) checkKernelLosses(q Queue) {
	bootAt := c.boots(q.From)
	keptIn := bootAt(never) // the earliest boot from which a later message came, or else the one that never ended
	for _, op := range slices.Backward(c.Ops) {
		if len(op.Puts) == 0 || op.Puts[0].Queue != q.Name || op.Outcome != Confirmed {
			continue
		}
		switch k, boot := op.Puts[0].Key, bootAt(op.Start); {
		case c.traces[k].gone():
			keptIn = boot
		case !c.missing(k):
		case boot < keptIn:
			c.LostInReboot++
		default:
			c.find(Lost, "%s was written at %s, and is not among the last before a reboot", k, op.End)
		}
	}
}

// checkKernelRepeats lets a crash of the reader's qmgr repeat one message at once, and a
// reboot go back and repeat the rest in order. Either needs a warning that names the message.
func (c *checker) checkKernelRepeats(q Queue) {
	bootAt, crashes := c.boots(q.At), c.crashes(q.At)
	place := map[Key]int{} // in the order of first arrival
	var next, boot int     // the place that is due, and the boot of the last arrival
	for _, op := range c.Ops {
		if len(op.Gets) == 0 || op.Gets[0].Queue != q.Name || c.traces[op.Gets[0].Key] == nil {
			continue
		}
		k := op.Gets[0].Key
		at, again := place[k]
		switch {
		case !again && next < len(place):
			c.find(Reordered, "%s came to op %d before the repeats were over", k, op.ID)
			fallthrough
		case !again:
			place[k] = len(place)
			next = len(place)
		case at == next, bootAt(op.Start) > boot && at < next && c.useNotice(Notice{q.At, k.Number, len(place) - at, true}):
			c.RepeatedAfterReboot++
			next = at + 1
		case at == next-1 && useCrash(&crashes, c.traces[k].put.Start, op.End) && c.useNotice(Notice{q.At, k.Number, 1, false}):
			c.RepeatedAfterCrash++
		default:
			c.find(Doubled, "%s came again to op %d at %s, with no crash or reboot and warning to account for it", k, op.ID, op.End)
		}
		boot = bootAt(op.Start)
	}
}

// crashes has an entry for each death of a site's qmgr, in order.
func (c *checker) crashes(site string) (crashes []Fault) {
	for _, f := range c.Faults {
		if f.Site == site {
			crashes = append(crashes, slices.Repeat([]Fault{f}, f.Crashes)...)
		}
	}
	return crashes
}

func (f Fault) overlaps(start, end time.Duration) bool { return f.Start <= end && start <= f.End }

func useCrash(crashes *[]Fault, start, end time.Duration) bool {
	return use(crashes, func(f Fault) bool { return !f.Reboot && f.overlaps(start, end) })
}

func (c *checker) useNotice(need Notice) bool {
	return use(&c.Notices, func(n Notice) bool {
		return n.Site == need.Site && n.First == need.First && n.Reboot == need.Reboot && n.Messages >= need.Messages
	})
}

// use removes the first excuse that fits, so that none serves twice.
func use[T any](excuses *[]T, fits func(T) bool) bool {
	i := slices.IndexFunc(*excuses, fits)
	if i >= 0 {
		*excuses = slices.Concat((*excuses)[:i], (*excuses)[i+1:])
	}
	return i >= 0
}
