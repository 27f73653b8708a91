package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A channel has a process while it is neither stopped nor an on-demand one at
// rest, and after that until its links have finished their batches.

// activity is what the engine knows of which channels need a process.
type activity struct {
	awake           map[string]time.Time // on-demand channels, and when each last had work
	finishing       map[string]int       // links, by channel
	activityChanged bool
}

// Active reports whether a channel should be moving messages.
func (e *Engine) Active(def config.Channel) bool {
	_, awake := e.awake[def.Name]
	return !def.Stopped() && (awake || !def.OnDemand)
}

// RestingSince returns when an on-demand channel last came to rest, if it has since qmgr started.
func (e *Engine) RestingSince(channel string) time.Time {
	return e.wallTime(e.queueNamed(e.state.Catalog.Channels[channel].Serves()).rested)
}

// Finishing reports whether any of a channel's links is still finishing its batches.
func (e *Engine) Finishing(channel string) bool { return e.finishing[channel] > 0 }

// ActivityChanged reports whether Active or Finishing has changed by itself since the last call.
func (e *Engine) ActivityChanged() bool {
	changed := e.activityChanged
	e.activityChanged = false
	return changed
}

// Wake starts an on-demand channel, or restarts its idle time.
func (e *Engine) Wake(channel string) {
	def := e.state.Catalog.Channels[channel]
	if !def.OnDemand {
		return
	}
	_, awake := e.awake[channel]
	e.awake[channel], e.activityChanged = e.now(), e.activityChanged || !awake
	e.setAlarm(e.awake[channel].Add(def.Idle()))
}

// watchDemand ties each on-demand channel to its transmission queue, after a change to the catalog.
func (e *Engine) watchDemand() {
	maps.DeleteFunc(e.awake, func(name string, _ time.Time) bool { return !e.state.Catalog.Channels[name].OnDemand })
	for _, def := range e.state.Catalog.Channels.Sorted() {
		if def.Type != config.Sender {
			continue
		}
		q := e.queueNamed(def.Serves())
		if q.demands = ""; def.OnDemand {
			q.demands = def.Name
			e.wakeTakers(q)
		}
	}
	if len(e.awake) > 0 {
		e.setAlarm(e.now()) // an idle time may be shorter now
	}
}

func (e *Engine) restIdle(now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(e.awake)) {
		def := e.state.Catalog.Channels[name]
		q := e.queueNamed(def.Serves())
		if q.Depth() > 0 || q.outbound != nil && q.outbound.sent > q.outbound.taken {
			e.awake[name] = now
		}
		if due := e.awake[name].Add(def.Idle()); due.After(now) {
			e.setAlarm(due)
			continue
		}
		delete(e.awake, name)
		q.rested = now
		if e.activityChanged = true; q.outbound != nil {
			q.outbound.session.finish()
		}
	}
}

func (e *Engine) setAlarm(at time.Time) {
	if e.alarm.ring == nil {
		e.alarm.ring = func() { e.restIdle(e.now()) }
	}
	e.timers.set(&e.alarm, at)
}

// followDefinition ends a channel's session if it has been redefined, and gently if
// the operator has only stopped or restarted it.
func (s *Session) followDefinition() {
	def := s.e.state.Catalog.Channels[s.channel.Name]
	before, controlled := *s.channel, s.channel.Control != def.Control
	before.Control, before.Source = def.Control, def.Source
	if !reflect.DeepEqual(before, def) {
		s.fail(wire.Errorf(wire.Replaced, "channel %s has been redefined at %s", before.Name, s.e.state.Catalog.Manager.Name))
	} else if *s.channel = def; controlled && s.link != nil {
		s.finish()
	}
}

// whyEnding says why a channel's link is to end, or may not begin.
func (s *Session) whyEnding() error {
	e, def := s.e, s.channel
	switch {
	case e.quiescing:
		return wire.Errorf(wire.ChannelEnded, "manager %s is stopping", e.state.Catalog.Manager.Name)
	case def.Stopped():
		return e.ErrStopped(def.Name)
	case !e.Active(*def):
		return wire.Errorf(wire.ChannelEnded, "channel %s at %s has nothing to send", def.Name, e.state.Catalog.Manager.Name)
	}
	return wire.Errorf(wire.ChannelEnded, "channel %s is being restarted at %s", def.Name, e.state.Catalog.Manager.Name)
}

// ErrStopped tells a partner that an operator has stopped a channel.
func (e *Engine) ErrStopped(channel string) error {
	return wire.Errorf(wire.ChannelEnded, "channel %s has been stopped at %s: run `barge channel start %[1]s` there", channel, e.state.Catalog.Manager.Name)
}

// finish ends a link once nothing on it is in doubt.
func (s *Session) finish() {
	if s.finishing {
		return
	}
	s.finishing = true
	if s.e.finishing[s.channel.Name]++; !s.link.finish(s.whyEnding()) {
		s.fail(s.whyEnding())
	}
}

func (s *Session) finished() {
	if !s.finishing {
		return
	}
	name := s.channel.Name
	if s.e.finishing[name]--; s.e.finishing[name] == 0 {
		delete(s.e.finishing, name)
		s.e.activityChanged = true
	}
}

// Cut ends a channel's links at once. What they have in doubt is settled when it next connects.
func (e *Engine) Cut(channel string) {
	for s := range e.eachSession {
		if s.link != nil && s.channel.Name == channel {
			s.fail(s.whyEnding())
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
	if in.stopping = true; in.resumed && !in.final {
		in.confirm()
	}
	return true // the sender may have resumed already
}

// finishNow answers the sender's Finish. What was waiting for room stays with the sender.
func (in *inbound) finishNow() {
	in.dropWaiting()
	in.final = true
	in.confirm()
}
