package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// A Report is what was done and what was found.
type Report struct {
	Findings map[Rule][]string

	// Done counts the faults of each kind, by process.
	Done map[string]map[string]int
	// Struck counts them all, and UnderWay those that came while a message was between its put and its get.
	Struck, UnderWay int

	Outcomes                            map[Outcome]int
	Messages, Attachments, Transactions int // that passed, or were committed
	Linearized                          int // operations
	Duplicates                          int // puts of a key that had been used
	Delayed                             int // messages that passed

	// ByProtocol counts the messages that passed between programs of each other protocol.
	ByProtocol map[string]int

	// What the documents allow of kernel queues.
	KernelMessages, LostInReboot, RepeatedAfterCrash, RepeatedAfterReboot int
}

// Sound reports whether every promise was kept.
func (r Report) Sound() bool { return len(r.Findings) == 0 }

func (c *checker) count() {
	c.Done, c.Outcomes, c.Struck = map[string]map[string]int{}, map[Outcome]int{}, len(c.Faults)
	for _, op := range c.Ops {
		if c.Outcomes[op.Outcome]++; op.Outcome == Confirmed && len(op.Puts)+len(op.Gets) > 1 {
			c.Transactions++
		}
	}
	c.ByProtocol = map[string]int{}
	var starts, ends []time.Duration
	for k, t := range c.traces {
		if !t.gone() {
			continue
		}
		c.Messages, c.Attachments = c.Messages+1, c.Attachments+len(t.as.Attachments)
		if starts, ends = append(starts, t.put.Start), append(ends, t.last.End); c.queues[k.Queue].Kernel {
			c.KernelMessages++
		}
		if t.as.Delay > 0 {
			c.Delayed++
		}
		if protocol := c.queues[k.Queue].Protocol; protocol != "" {
			c.ByProtocol[protocol]++
		}
	}
	slices.Sort(starts)
	slices.Sort(ends)
	for _, f := range c.Faults {
		if c.Done[f.Kind] == nil {
			c.Done[f.Kind] = map[string]int{}
		}
		c.Done[f.Kind][f.Process]++
		started, _ := slices.BinarySearch(starts, f.Start)
		if ended, _ := slices.BinarySearch(ends, f.Start); started > ended {
			c.UnderWay++
		}
	}
}

// shownFindings is how many of each rule's are printed.
const shownFindings = 5

func (r Report) String() string {
	var text strings.Builder
	line := func(name string, count int, format string, args ...any) {
		text.WriteString(strings.TrimRight(fmt.Sprintf("%-24s%9d  %s", name, count, fmt.Sprintf(format, args...)), " ") + "\n")
	}
	line("faults", r.Struck, "%d of them with messages under way", r.UnderWay)
	for _, kind := range slices.Sorted(maps.Keys(r.Done)) {
		var total int
		var shares []string
		for _, process := range slices.Sorted(maps.Keys(r.Done[kind])) {
			if total += r.Done[kind][process]; process != "" {
				shares = append(shares, fmt.Sprint(r.Done[kind][process], " ", process))
			}
		}
		line("  "+kind, total, "%s", strings.Join(shares, ", "))
	}
	line("operations confirmed", r.Outcomes[Confirmed], "%d failed, %d unknown", r.Outcomes[Failed], r.Outcomes[Unknown])
	line("  of several parts", r.Transactions, "")
	line("  linearized", r.Linearized, "")
	line("keys put again", r.Duplicates, "")
	line("messages passed", r.Messages, "with %d attachments", r.Attachments)
	line("  with a delay", r.Delayed, "")
	for _, protocol := range slices.Sorted(maps.Keys(r.ByProtocol)) {
		line("  by "+protocol, r.ByProtocol[protocol], "")
	}
	line("  through the kernel", r.KernelMessages, "as documented: %d repeated after a crash, %d after a reboot, %d lost unsynced in a reboot",
		r.RepeatedAfterCrash, r.RepeatedAfterReboot, r.LostInReboot)
	for _, rule := range Rules {
		found := r.Findings[rule]
		line(string(rule), len(found), "")
		for _, finding := range found[:min(len(found), shownFindings)] {
			fmt.Fprintf(&text, "  %s: %s\n", rule, finding)
		}
	}
	return text.String()
}
