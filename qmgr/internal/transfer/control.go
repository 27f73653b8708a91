package transfer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
)

// A channel has a process while it is neither stopped nor an on-demand one at
// rest, and after that until its links have finished their batches.

// activity is what is known of which channels need a process.
type activity struct {
	awake           map[string]time.Time // on-demand channels, and when each last had work
	finishing       map[string]int       // links, by channel
	activityChanged bool
}

// Active reports whether a channel should be moving messages.
func (t *Table) Active(def config.Channel) bool {
	_, awake := t.awake[def.Name]
	return !def.Stopped() && !t.carrierOf(def).Stopped() && (awake || !def.OnDemand)
}

// carrierOf is zero for a channel that has a process of its own.
func (t *Table) carrierOf(def config.Channel) config.Channel {
	return t.state.Catalog.Channels[def.CarriedBy]
}

// RestingSince returns when an on-demand channel last came to rest, if it has since qmgr started.
func (t *Table) RestingSince(channel string) time.Time {
	return t.queues.WallTime(t.transmissionOf(t.state.Catalog.Channels[channel]).rested)
}

// Finishing reports whether any of a channel's links is still finishing its batches.
func (t *Table) Finishing(channel string) bool { return t.finishing[channel] > 0 }

// ActivityChanged reports whether Active or Finishing has changed by itself since the last call.
func (t *Table) ActivityChanged() bool {
	changed := t.activityChanged
	t.activityChanged = false
	return changed
}

// Wake starts an on-demand channel, or restarts its idle time.
func (t *Table) Wake(channel string) {
	def := t.state.Catalog.Channels[channel]
	if !def.OnDemand {
		return
	}
	_, awake := t.awake[channel]
	t.awake[channel] = t.queues.Now()
	t.activityChanged = t.activityChanged || !awake
	t.setAlarm(t.awake[channel].Add(def.Idle()))
}

// WatchDemand ties each on-demand channel to its transmission queue, after a change to the catalog.
func (t *Table) WatchDemand() {
	maps.DeleteFunc(t.awake, func(name string, _ time.Time) bool { return !t.state.Catalog.Channels[name].OnDemand })
	for _, def := range t.state.Catalog.Channels.Sorted() {
		if !def.Sends() {
			continue
		}
		q := t.transmissionOf(def)
		q.demands = ""
		if def.OnDemand {
			q.demands = def.Name
			t.queues.WakeTakers(q.Live)
		}
	}
	if len(t.awake) > 0 {
		t.setAlarm(t.queues.Now()) // an idle time may be shorter now
	}
}

func (t *Table) restIdle(now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(t.awake)) {
		def := t.state.Catalog.Channels[name]
		q := t.transmissionOf(def)
		if q.Backlog() > 0 || q.outbound != nil && q.outbound.sent > q.outbound.taken {
			t.awake[name] = now
		}
		if due := t.awake[name].Add(def.Idle()); due.After(now) {
			t.setAlarm(due)
			continue
		}
		t.Rest(name)
	}
}

// Rest has an on-demand channel that is awake finish its batches, and wait for its next message.
func (t *Table) Rest(channel string) {
	if _, awake := t.awake[channel]; !awake {
		return
	}
	q := t.transmissionOf(t.state.Catalog.Channels[channel])
	delete(t.awake, channel)
	q.rested = t.queues.Now()
	t.activityChanged = true
	if q.outbound != nil {
		q.outbound.session.Finish()
	}
}

func (t *Table) setAlarm(at time.Time) {
	if t.alarm.Ring == nil {
		t.alarm.Ring = func() { t.restIdle(t.queues.Now()) }
	}
	t.queues.Timers.Set(&t.alarm, at)
}

// ErrStopped tells a partner that an operator has stopped a channel.
func (t *Table) ErrStopped(channel string) error {
	return wire.Errorf(wire.ChannelEnded, "channel %s has been stopped at %s: run `barge channel start %[1]s` there",
		channel, t.state.Catalog.Manager.Name)
}

// Cut ends a channel's links at once. What they have in doubt is settled when it next connects.
func (t *Table) Cut(channel string) {
	for _, seq := range ordered.Values(t.sequences) {
		if s := seq.owner; s != nil && (seq.Key.Channel == channel || s.Def.CarriedBy == channel) {
			s.host.Fail(s.whyEnding())
		}
	}
}

// EndLinks ends a channel's links with some partners, at once or when they have finished their batches.
func (t *Table) EndLinks(channel string, partners []string, now bool) {
	for _, seq := range ordered.Values(t.sequences) {
		switch s := seq.owner; {
		case s == nil || seq.Key.Channel != channel || !slices.Contains(partners, seq.Key.Partner):
		case now:
			s.host.Fail(s.whyEnding())
		default:
			s.Finish()
		}
	}
}

func (out *outbound) finish(why error) (begun bool) {
	if out.resumed && out.ending == nil {
		out.giveWord()
		out.session.peer.Send(&wire.Finish{}, 0)
	}
	out.ending = cmp.Or(out.ending, why)
	return out.resumed
}

// finishWith takes back what the receiver has said that it will never take.
func (out *outbound) finishWith() error {
	if out.ending == nil {
		return wire.Errorf(wire.ProtocolError, "the receiver has finished unasked")
	}
	out.takeBack()
	return out.ending
}

func (in *inbound) finish(error) (begun bool) {
	in.stopping = true
	if in.resumed && !in.final {
		in.confirm()
	}
	return true // the sender may have resumed already
}

// finishIfDue answers the sender's Finish, once all has been taken that can be. What waits
// for room stays with the sender.
func (in *inbound) finishIfDue() {
	if !in.finishDue || in.session.ended || len(in.waiting) > 0 && in.paused == "" {
		return
	}
	in.finishDue = false
	if !in.has(wire.Declarations) { // a released sender keeps only what is persistent
		in.countLost()
	}
	in.dropWaiting()
	in.final = true
	in.confirm()
}
