// Package trace prints what has become of a message. It is barge trace.
package trace

import (
	"fmt"
	"os"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
)

const timeLayout = "2006-01-02 15:04:05.000"

// Print tells of the messages that have an id, a key or a correlation id.
func Print(mgr *manager.Handle, id string, asJSON bool) error {
	events, err := manager.Ask[admin.TraceEvent](mgr, admin.Request{Verb: admin.Trace, Name: id})
	if err != nil {
		return err
	}
	if asJSON {
		return display.JSON(events)
	}
	_, err = os.Stdout.WriteString(text(events))
	return err
}

func text(events []admin.TraceEvent) string {
	var table display.Table
	for len(events) > 0 {
		n := 1
		for n < len(events) && events[n].ID == events[0].ID {
			n++
		}
		addMessage(&table, events[:n])
		events = events[n:]
	}
	return table.String()
}

func addMessage(table *display.Table, events []admin.TraceEvent) {
	table.Add("message " + events[0].ID)
	ends := endsOf(events)
	if len(ends) > maxToldInFull {
		events = inBrief(events, ends)
	}
	for _, e := range events {
		when := "now"
		if !e.Time.IsZero() {
			when = e.Time.Local().Format(timeLayout)
		}
		table.Add(when, e.Site, e.Event, describe(e))
	}
	for _, line := range summary(ends) {
		table.Add(line)
	}
}

func describe(e admin.TraceEvent) string {
	var words []string
	add := func(format, value string) {
		if value != "" {
			words = append(words, fmt.Sprintf(format, value))
		}
	}
	place, name := "queue %s", e.Queue
	_, isOwn := topic.SubscriptionIn(e.Queue)
	if isOwn {
		place, name = "subscription %s", e.Subscription
	}
	switch e.Event {
	case "crossed", "sent":
		add("to %s", e.Partner)
	case "delivered":
		add("from "+strings.TrimPrefix(place, "queue "), name)
		add("to %s", e.Who)
	case "received", "dead-lettered":
		add("from %s", e.Partner)
		add("on "+place, name)
	case "retained":
		add("%s", "for later subscriptions")
	default:
		add("by %s", e.Who)
		add("on "+place, name)
	}
	add("on topic %s", e.Topic)
	add("for %s", e.Destination)
	if !isOwn {
		add("by subscription %s", e.Subscription)
	}
	if len(words) > 0 && e.Text != "" {
		return strings.Join(words, " ") + ": " + e.Text
	}
	return strings.Join(words, " ") + e.Text
}
