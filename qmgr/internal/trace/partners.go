package trace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/estate"
)

const (
	// maxHops is how many partners are asked, one after another. Each has hopPatience for itself.
	maxHops     = 4
	hopPatience = 4 * time.Second
	// maxAsking is how many are asked at once.
	maxAsking = 256
	// maxAnswer is how many events a partner is told. Of the answers to one trace, each may have an even share of
	// that, or leastAnswer.
	maxAnswer   = 20_000
	leastAnswer = 1000
)

// An inquiry is a question for one partner.
type inquiry struct {
	ids    []wire.MessageID
	events []admin.TraceEvent
	err    error
}

// complete adds what became of messages at the partners that they went to.
func (t *Tracer) complete(ctx context.Context, accounts []*account, hops int) {
	if hops <= 0 {
		return
	}
	inquiries := map[string]*inquiry{}
	departures := make([]map[string][]int, len(accounts))
	for i, a := range accounts {
		departures[i] = a.departures()
		for partner := range departures[i] {
			if inquiries[partner] == nil {
				inquiries[partner] = new(inquiry)
			}
			inquiries[partner].ids = append(inquiries[partner].ids, a.id)
		}
	}
	t.askAll(ctx, inquiries, hops)
	for i, a := range accounts {
		for _, partner := range slices.Sorted(maps.Keys(departures[i])) {
			a.addAnswer(partner, inquiries[partner], departures[i][partner])
		}
	}
}

// departures returns, for each partner that may have the message, which events say so.
func (a *account) departures() map[string][]int {
	found := map[string][]int{}
	for i, e := range a.events {
		if (e.Event == crossed || e.Event == sent || e.Event == inDoubt) && e.Partner != "" {
			found[e.Partner] = append(found[e.Partner], i)
		}
	}
	return found
}

func (t *Tracer) askAll(ctx context.Context, inquiries map[string]*inquiry, hops int) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hops)*hopPatience)
	defer cancel()
	turns := make(chan struct{}, maxAsking)
	var asking sync.WaitGroup
	for partner, q := range inquiries {
		turns <- struct{}{} // which comes by the deadline
		asking.Go(func() {
			defer func() { <-turns }()
			if ctx.Err() != nil {
				q.err = fmt.Errorf("there was no time to ask %s: run `barge --on %[1]s trace`", partner)
				return
			}
			q.events, q.err = t.estate.AskTrace(ctx, partner, estate.TraceQuestion{IDs: q.ids, Hops: hops - 1})
			q.events = shorten(q.events, max(maxAnswer/len(inquiries), leastAnswer))
		})
	}
	asking.Wait()
}

// shorten keeps the events that have outcomes before others, and ends by saying what it has left out.
func shorten(events []admin.TraceEvent, most int) []admin.TraceEvent {
	if len(events) <= most {
		return events
	}
	var kept []admin.TraceEvent
	for i, e := range events {
		if len(kept) < most-1 && (i < maxEvents || e.Outcome != "") {
			kept = append(kept, e)
		}
	}
	first := events[0]
	text := fmt.Sprintf("%d more events: ask at that site", len(events)-len(kept))
	return append(kept, admin.TraceEvent{ID: first.ID, Site: first.Site, Event: omitted, Text: text})
}

// addAnswer adds at least one event. The partner's outcomes take the place of those of the departures that it knows.
func (a *account) addAnswer(partner string, q *inquiry, departures []int) {
	id := a.events[0].ID
	here := a.events[0].Site
	before := len(a.events)
	arrivals := 0
	concluded := false
	for _, e := range q.events {
		if e.ID != id {
			continue
		}
		clip(&e)
		if e.Site == partner && isLocal(e.Target) {
			e.Target += "@" + partner
		}
		if e.Site == partner && e.Partner == here && (e.Event == received || e.Event == deadLettered) {
			arrivals++
		}
		if e.Event == omitted {
			arrivals = len(departures)
		}
		concluded = concluded || e.Outcome != ""
		a.events = append(a.events, e)
	}
	if concluded {
		for _, i := range departures[:min(arrivals, len(departures))] {
			forgetOutcome(&a.events[i])
		}
	}
	if len(a.events) > before {
		return
	}
	why := "its journal does not have the message"
	if q.err != nil {
		why = fmt.Sprintf("%.300s", q.err)
	}
	a.events = append(a.events, admin.TraceEvent{ID: id, Site: partner, Event: unknown, Text: why})
}

// isLocal reports whether a target does not name its site. A topic or a subscription may have an @ of its own.
func isLocal(target string) bool {
	return target != "" && (strings.Contains(target, "=") || !strings.Contains(target, "@"))
}

// clip bounds the text that a partner has chosen.
func clip(e *admin.TraceEvent) {
	for _, text := range []*string{
		&e.Site, &e.Event, &e.Queue, &e.Who, &e.Partner, &e.Destination, &e.Text,
		&e.Topic, &e.Subscription, &e.Target, (*string)(&e.Outcome),
	} {
		if len(*text) > 300 {
			*text = fmt.Sprintf("%.300s", *text)
		}
	}
}
