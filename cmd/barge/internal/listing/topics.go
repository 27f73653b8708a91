package listing

import (
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// Subscriptions returns a row for each subscription.
func Subscriptions(all []admin.SubscriptionStatus) display.Table {
	t := display.Table{{"NAME", "TOPIC", "KIND", "DEPTH", "OLDEST", "CONSUMERS", "DROPPED", "GOES TO"}}
	for _, s := range all {
		kind, depth, oldest, consumers := "durable", "-", "-", "-"
		if s.Source == config.Temporary || s.Source == config.Kept {
			kind = string(s.Source)
		}
		if s.To == "" {
			depth, consumers = display.Number(s.Depth), display.Number(s.Consumers)
		}
		if s.Depth > 0 {
			oldest = seconds(s.OldestAgeSeconds)
		}
		t.Add(s.Name, s.Topic, kind, depth, oldest, consumers, display.Number(s.Dropped), s.To)
	}
	return t
}

// Retained returns a row for each topic that has a retained message.
func Retained(all []admin.Retained) display.Table {
	t := display.Table{{"TOPIC", "SIZE", "AGE"}}
	for _, r := range all {
		t.Add(r.Topic, humanize.IBytes(uint64(r.Bytes)), seconds(r.AgeSeconds))
	}
	return t
}

func seconds(n int64) string { return (time.Duration(n) * time.Second).String() }
