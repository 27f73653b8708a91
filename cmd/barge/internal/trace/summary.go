package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/admin"
)

const (
	// maxToldInFull is how many targets a message may have before each gets only one line.
	maxToldInFull = 5
	// maxNamed is how many targets a line of the summary names.
	maxNamed = 10
)

// outcomes are in the order of their lines, so that those who lack the message are beside the summary.
var outcomes = []admin.TraceOutcome{
	admin.TargetReached, admin.TargetConfirmed, admin.TargetUnknown, admin.TargetPending, admin.TargetMissed,
}

// endsOf returns the last event of each target of a message for many.
func endsOf(events []admin.TraceEvent) []admin.TraceEvent {
	ends := slices.DeleteFunc(slices.Clone(events), func(e admin.TraceEvent) bool { return e.Outcome == "" })
	slices.SortStableFunc(ends, func(a, b admin.TraceEvent) int {
		byOutcome := cmp.Compare(slices.Index(outcomes, a.Outcome), slices.Index(outcomes, b.Outcome))
		return cmp.Or(byOutcome, cmp.Compare(a.Target, b.Target))
	})
	return ends
}

// inBrief keeps how the message began, how each target ends, and any word of what is left out.
func inBrief(events, ends []admin.TraceEvent) []admin.TraceEvent {
	brief := append([]admin.TraceEvent{events[0]}, ends...)
	for _, e := range events {
		if e.Event == "omitted" {
			brief = append(brief, e)
		}
	}
	return brief
}

// summary says how many targets have a message, and names those that do not.
func summary(ends []admin.TraceEvent) (lines []string) {
	switch {
	case len(ends) == 0:
		return nil
	case len(ends) == 1 && ends[0].Event == "unheard":
		return []string{"no subscription took it"}
	}
	names := map[admin.TraceOutcome][]string{}
	for _, e := range ends {
		name := e.Target
		if e.Outcome == admin.TargetMissed {
			name += " (" + whyMissed(e) + ")"
		}
		names[e.Outcome] = append(names[e.Outcome], name)
	}
	confirmed := len(names[admin.TargetConfirmed])
	first := fmt.Sprintf("it has reached %d of %d", len(names[admin.TargetReached])+confirmed, len(ends))
	if confirmed > 0 {
		first += fmt.Sprintf(", counting %d that confirmed it and could not say more", confirmed)
	}
	lines = append(lines, first)
	add := func(lead string, all []string) {
		if len(all) > 0 {
			lines = append(lines, fmt.Sprintf("%s %d: %s", lead, len(all), someOf(all)))
		}
	}
	add("not known for", names[admin.TargetUnknown])
	add("on its way to", names[admin.TargetPending])
	add("missed by", names[admin.TargetMissed])
	return lines
}

// whyMissed allows for a dead letter, whose last event is about its time on the dead-letter queue.
func whyMissed(e admin.TraceEvent) string {
	if slices.Contains([]string{"waiting", "held", "delayed", "delivered", "gone"}, e.Event) {
		return "on " + e.Queue
	}
	return e.Event
}

func someOf(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
