package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) channelCommand() *cobra.Command {
	return family("channel", "Define, inspect and control channels",
		listCommand(a, "List the channels, and the partners of shared ones", admin.ListChannels, channelTable),
		showCommand[admin.ChannelStatus](a, "Show a channel's definition and state", admin.ShowChannel),
		settingsCommand[config.Channel](a, "define NAME", "Define a channel, and start it", admin.DefineChannel),
		settingsCommand[config.Channel](a, "alter NAME", "Change a channel's definition, and restart it", admin.AlterChannel),
		a.namingCommand("delete", "Stop a channel and delete it", admin.DeleteChannel),
		a.controlCommand("start", "Start a channel, or have one that is retrying try now", admin.StartChannel),
		a.controlCommand("stop", "Stop a channel, until it is started again", admin.StopChannel),
		a.controlCommand("restart", "Replace a channel's process", admin.RestartChannel),
		a.pingCommand(), a.resolveCommand())
}

func (a *app) resolveCommand() *cobra.Command {
	var resend, deadLetter, acceptLoss bool
	resolve := a.command("resolve NAME", "Settle what a sender cannot settle by itself", func(args []string) error {
		if len(slices.DeleteFunc([]bool{resend, deadLetter, acceptLoss}, func(given bool) bool { return !given })) != 1 {
			return usageErrorf("choose one of --resend, --dead-letter and --accept-loss")
		}
		return a.change(admin.Request{Verb: admin.ResolveChannel, Name: args[0], Resend: resend, AcceptLoss: acceptLoss})
	})
	resolve.Flags().BoolVar(&resend, "resend", false, "send again the messages that may have arrived, at the risk of doubling them")
	resolve.Flags().BoolVar(&deadLetter, "dead-letter", false, "move those messages to the dead-letter queue")
	resolve.Flags().BoolVar(&acceptLoss, "accept-loss", false, "stop reporting confirmed messages that the partner has lost")
	return resolve
}

func (a *app) controlCommand(word, short string, verb admin.Verb) *cobra.Command {
	var now, wait bool
	command := a.command(word+" NAME", short, func(args []string) error {
		name := args[0]
		result, err := a.makeChange(admin.Request{Verb: verb, Name: name, Now: now})
		if err != nil {
			return err
		}
		c, settled, err := a.awaitChannel(name, func(c admin.ChannelStatus) bool {
			return c.State != admin.Stopping && (verb == admin.StopChannel || c.State != admin.Starting) && (!wait || !errors.Is(startOutcome(c), errPending))
		})
		switch {
		case err != nil:
			return err
		case c.State == admin.Stopping && !settled:
			return wire.Errorf(wire.OutcomeUnknown, "channel %s is still finishing its batches after %s, and will go on: watch `barge channel list`, or add --now", name, a.timeout)
		case wait && !settled:
			return wire.Errorf(wire.Unavailable, "channel %s is still %s after %s: check the other end", name, c.State, a.timeout)
		case wait && startOutcome(c) != nil:
			return startOutcome(c)
		}
		return a.report(result)
	})
	if verb != admin.StartChannel {
		command.Flags().BoolVar(&now, "now", false, "do not finish its batches; they are settled when it next connects")
	}
	if verb != admin.StopChannel {
		command.Flags().BoolVar(&wait, "wait", false, "wait for it to connect, and fail if it does not")
	}
	return command
}

var errPending = errors.New("it has yet to try")

// startOutcome judges a channel's first attempt.
func startOutcome(c admin.ChannelStatus) error {
	switch {
	case c.State == admin.Running:
		return nil
	case c.State == admin.Paused:
		return exitError{exitAttention, fmt.Sprintf("channel %s is connected, but PAUSED: %s", c.Name, c.LastError)}
	case c.State == admin.Stopped:
		return fmt.Errorf("channel %s has been stopped again", c.Name)
	case c.State == admin.Retrying && c.Reason != wire.Replaced || !c.Refused.IsZero():
		return fmt.Errorf("channel %s is %s, and will keep trying: %s", c.Name, c.State, c.LastError)
	}
	return errPending
}

// awaitChannel looks until a channel is as wanted, or --timeout has passed.
func (a *app) awaitChannel(name string, wanted func(admin.ChannelStatus) bool) (c admin.ChannelStatus, settled bool, err error) {
	deadline := time.Now().Add(a.timeout)
	pause := backoff.Pause{First: 2 * time.Millisecond, Longest: 200 * time.Millisecond}
	for {
		c, err = askOne[admin.ChannelStatus](a, home.ClientSocket, admin.Request{Verb: admin.ShowChannel, Name: name})
		if settled = err == nil && wanted(c); settled || err != nil || time.Now().After(deadline) {
			return c, settled, err
		}
		time.Sleep(pause.Next())
	}
}

func (a *app) pingCommand() *cobra.Command {
	return a.command("ping NAME", "Check that the partner answers and would accept the channel", func(args []string) error {
		pong, err := askOne[admin.Pong](a, home.ClientSocket, admin.Request{Verb: admin.PingChannel, Name: args[0]})
		switch {
		case wire.ReasonOf(err) == wire.OutcomeUnknown:
			return fmt.Errorf("no answer has come on channel %s in %s: its link is down, or busy with what was sent before: see `barge channel list`", args[0], a.timeout)
		case err != nil:
			return err
		case a.json:
			return printJSON(pong)
		}
		_, err = fmt.Printf("%s at %s answered in %.2f ms\n", inert(pong.Partner), inert(pong.Address), pong.RoundTripMS)
		return err
	})
}

func channelTable(channels []admin.ChannelStatus) table {
	t := table{{"NAME", "TYPE", "PARTNER", "STATE", "FOR", "PID", "BACKLOG", "OLDEST", "DOUBT", "CONFIRMED", "RATE", "RTT", "BYTES", "NEXT", "LAST ERROR"}}
	for _, c := range channels {
		backlog, oldest, doubt, next := "-", "-", "-", "-"
		if c.Type == config.Sender {
			backlog, doubt = number(c.Backlog), number(c.InDoubt)
		}
		if c.Backlog > 0 {
			oldest = brief(time.Duration(c.OldestAgeSeconds) * time.Second)
		}
		if !c.NextAttempt.IsZero() {
			next = brief(time.Until(c.NextAttempt))
		}
		t.add(slices.Concat([]string{c.Name, string(c.Type), cmp.Or(c.Partner, "-"), string(c.State), ago(c.Since), orDash(c.PID), backlog, oldest, doubt},
			trafficCells(c.Flow, c.Traffic), []string{next, c.LastError})...)
		for _, p := range c.Partners {
			t.add(slices.Concat([]string{"", "", p.Name, string(p.State), ago(p.Since), "", "", "", ""}, trafficCells(p.Flow, p.Traffic), []string{"", p.LastError})...)
		}
	}
	return t
}

func trafficCells(f admin.Flow, t admin.Traffic) []string {
	roundTrip := "-"
	if t.RoundTripMS > 0 {
		roundTrip = fmt.Sprintf("%.1fms", t.RoundTripMS)
	}
	return []string{ago(f.LastConfirmed), humanize.FtoaWithDigits(f.Rate, 1) + "/s", roundTrip, humanize.IBytes(uint64(t.BytesSent + t.BytesReceived))}
}

func ago(when time.Time) string {
	if when.IsZero() {
		return "-"
	}
	return brief(time.Since(when))
}

// brief gives a length of time in its largest unit.
func brief(d time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= 2*unit.length {
			return number(int64(d/unit.length)) + unit.symbol
		}
	}
	return number(int64(max(d, 0)/time.Second)) + "s"
}
