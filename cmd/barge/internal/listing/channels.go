package listing

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// Channels returns a row for each channel, and one for each partner of a shared channel.
func Channels(channels []admin.ChannelStatus) display.Table {
	t := display.Table{{
		"NAME", "TYPE", "PARTNER", "STATE", "FOR", "PID",
		"BACKLOG", "OLDEST", "DOUBT",
		"CONFIRMED", "RATE", "RTT", "BYTES",
		"NEXT", "LAST ERROR",
	}}
	for _, c := range channels {
		t.Add(channelRow(c)...)
		for _, p := range c.Partners {
			t.Add(partnerRow(p)...)
		}
	}
	return t
}

func channelRow(c admin.ChannelStatus) []string {
	backlog := "-"
	doubt := "-"
	if c.Type == config.Sender {
		backlog = display.Number(c.Backlog)
		doubt = display.Number(c.InDoubt)
	}
	oldest := "-"
	if c.Backlog > 0 {
		oldest = brief(time.Duration(c.OldestAgeSeconds) * time.Second)
	}
	next := "-"
	if !c.NextAttempt.IsZero() {
		next = brief(time.Until(c.NextAttempt))
	}
	return slices.Concat(
		[]string{c.Name, string(c.Type), cmp.Or(c.Partner, "-"), string(c.State), ago(c.Since), display.OrDash(c.PID)},
		[]string{backlog, oldest, doubt},
		trafficCells(c.Flow, c.Traffic),
		[]string{next, c.LastError})
}

func partnerRow(p admin.Partner) []string {
	return slices.Concat(
		[]string{"", "", p.Name, string(p.State), ago(p.Since), ""},
		[]string{"", "", ""},
		trafficCells(p.Flow, p.Traffic),
		[]string{"", p.LastError})
}

func trafficCells(f admin.Flow, t admin.Traffic) []string {
	roundTrip := "-"
	if t.RoundTripMS > 0 {
		roundTrip = fmt.Sprintf("%.1fms", t.RoundTripMS)
	}
	rate := humanize.FtoaWithDigits(f.Rate, 1) + "/s"
	return []string{ago(f.LastConfirmed), rate, roundTrip, humanize.IBytes(uint64(t.BytesSent + t.BytesReceived))}
}

func ago(when time.Time) string {
	if when.IsZero() {
		return "-"
	}
	return brief(time.Since(when))
}

// brief gives a length of time in the largest unit of which it has at least two.
func brief(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}
