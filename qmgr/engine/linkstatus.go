package engine

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// holdups is what keeps messages from crossing one channel, whatever its state.
type holdups struct {
	waiting      []admin.WaitingAddress
	halfReceived []admin.HalfReceived
	stalled      []admin.Stall
}

// holdups returns those of every channel that has any.
func (e *Engine) holdups() map[string]*holdups {
	all := map[string]*holdups{}
	keep := func(channel string, h holdups) {
		if len(h.waiting)+len(h.halfReceived)+len(h.stalled) == 0 {
			return
		}
		if all[channel] == nil {
			all[channel] = new(holdups)
		}
		sum := all[channel]
		sum.waiting = append(sum.waiting, h.waiting...)
		sum.halfReceived = append(sum.halfReceived, h.halfReceived...)
		sum.stalled = append(sum.stalled, h.stalled...)
	}
	for _, def := range e.state.Catalog.Channels {
		if def.Type == config.Sender {
			keep(def.Name, e.senderHoldups(def))
		}
	}
	for _, seq := range inOrder(e.sequences) {
		if !seq.Key.Sending {
			keep(seq.Key.Channel, e.receiverHoldups(seq))
		}
	}
	return all
}

func (e *Engine) waitingAddress(partner string, key sidingKey, since time.Time, why error) admin.WaitingAddress {
	return admin.WaitingAddress{
		Partner: partner, Address: key.destination, Since: e.wallTime(since),
		Reason: wire.ReasonOf(why), Why: why.Error(),
	}
}

func (e *Engine) senderHoldups(def config.Channel) (h holdups) {
	q := e.queueNamed(def.Serves())
	for _, s := range q.sidings.list() {
		if s.waits() {
			h.waiting = append(h.waiting, e.waitingAddress(def.PartnerName(), s.key, s.since, s.refusal))
		}
	}
	if q.Depth() > 0 && e.now().Sub(q.movedAt) >= stallTime {
		h.stalled = []admin.Stall{{Partner: def.PartnerName(), Messages: q.Depth(), Since: e.wallTime(q.movedAt)}}
	}
	return h
}

func (e *Engine) receiverHoldups(seq *sequence) (h holdups) {
	partner := seq.Key.Partner
	if seq.owner != nil {
		for _, it := range seq.owner.link.(*inbound).inOrder {
			if it.refusal != nil && len(it.reserved) == 0 {
				h.waiting = append(h.waiting, e.waitingAddress(partner, it.key, it.since, it.refusal))
			}
		}
	}
	for _, listed := range seq.describePartials() {
		p := seq.partials[listed.Cargo]
		h.halfReceived = append(h.halfReceived, admin.HalfReceived{
			Partner: partner, Address: p.Address, Bytes: p.Size, Size: p.Declared, LastChunk: e.wallTime(p.lastChunk),
		})
	}
	if since := seq.stalledSince(); seq.unsent > 0 && e.now().Sub(since) >= stallTime {
		h.stalled = []admin.Stall{{Partner: partner, Messages: seq.unsent, Since: e.wallTime(since)}}
	}
	return h
}

func listed[T admin.WaitingAddress | admin.HalfReceived | admin.Stall](all []T) []T {
	return all[:min(len(all), admin.MaxListed)]
}

// describe takes nil for none.
func (h *holdups) describe(status *admin.ChannelStatus) {
	if h != nil {
		status.Waiting = listed(h.waiting)
		status.HalfReceived = listed(h.halfReceived)
		status.Stalled = listed(h.stalled)
	}
}

// maxLinesEach keeps one channel's troubles of one kind from filling the screen.
const maxLinesEach = 5

// channelHealth adds what cannot cross, and what is halfway.
func (e *Engine) channelHealth(health *admin.ManagerHealth) {
	all, now := e.holdups(), e.wallTime(e.now())
	for _, channel := range slices.Sorted(maps.Keys(all)) {
		h, def := all[channel], e.state.Catalog.Channels[channel]
		for _, p := range h.halfReceived {
			health.HalfReceived++
			health.HalfReceivedBytes += p.Bytes
		}
		for _, lines := range [][]string{h.waitingLines(def, now), h.stalledLines(def, now), h.idleLines(def, now)} {
			if more := len(lines) - maxLinesEach; more > 0 {
				lines = append(lines[:maxLinesEach], fmt.Sprintf("channel %s has %d more like that: see `barge channel show %[1]s`", channel, more))
			}
			health.Attention = append(health.Attention, lines...)
		}
	}
	health.Attention = slices.Concat(health.Attention, e.namesakeLines(), e.orderLines())
}

// orderLines are for the links that cannot have the order = "queue" that their channel asks for.
func (e *Engine) orderLines() (lines []string) {
	for _, seq := range inOrder(e.sequences) {
		if s := seq.owner; s != nil && s.orderRefusedBy != "" && len(lines) < maxLinesEach {
			lines = append(lines, fmt.Sprintf(`channel %s has order = "queue", and the Barge at %s is too old for that: `+
				"upgrade it, or run `barge channel alter %[1]s --order channel`", seq.Key.Channel, s.orderRefusedBy))
		}
	}
	return lines
}

func ago(since, now time.Time) time.Duration { return now.Sub(since).Truncate(time.Second) }

func (h *holdups) waitingLines(def config.Channel, now time.Time) (lines []string) {
	for _, w := range h.waiting {
		where := "here"
		if def.Type == config.Receiver {
			where = "at " + w.Partner
		}
		lines = append(lines, fmt.Sprintf("on channel %s, messages for %.255q have waited %s for %s: %s",
			def.Name, w.Address, where, ago(w.Since, now), w.Why))
	}
	return lines
}

func (h *holdups) stalledLines(def config.Channel, now time.Time) (lines []string) {
	for _, s := range h.stalled {
		where := "for " + s.Partner
		fix := fmt.Sprintf("see why with `barge channel show %s` at both ends", def.Name)
		if def.Type == config.Receiver {
			where = "at " + s.Partner + ", by its last word"
			fix += ", or have it speak again with `barge channel start` there"
		}
		if def.Stopped() {
			fix = fmt.Sprintf("it is stopped, so run `barge channel start %s`", def.Name)
		}
		lines = append(lines, fmt.Sprintf("channel %s has made no progress for %s, with %s waiting %s: %s",
			def.Name, ago(s.Since, now), admin.Messages(s.Messages), where, fix))
	}
	return lines
}

// idleLines are for the half-received messages that no other line accounts for.
func (h *holdups) idleLines(def config.Channel, now time.Time) (lines []string) {
	said := map[string]bool{}
	for _, s := range h.stalled {
		said[s.Partner] = true
	}
	for _, p := range h.halfReceived {
		said[p.Partner] = said[p.Partner] || now.Sub(p.LastChunk) < stallTime
	}
	for _, p := range h.halfReceived {
		if !said[p.Partner] {
			lines = append(lines, fmt.Sprintf("channel %s has had %s of a message from %s, and no more for %s: "+
				"check the link, or wait for it to expire", def.Name, sizeText(p.Bytes), p.Partner, ago(p.LastChunk, now)))
		}
	}
	return lines
}

func (e *Engine) namesakeLines() (lines []string) {
	const fix = "stop one of them, and make it again with a name of its own"
	now := e.now()
	for key, v := range e.visitors {
		if _, defined := e.state.Catalog.Channels[key.channel]; !defined {
			continue
		}
		if v.several(now) {
			lines = append(lines, fmt.Sprintf("two managers are using the name %s on channel %s: %s", key.partner, key.channel, fix))
		}
		if now.Sub(v.toldAt) < namesakeNews {
			lines = append(lines, fmt.Sprintf("%s says that two managers are using the name %s on channel %s: %s",
				key.partner, e.state.Catalog.Manager.Name, key.channel, fix))
		}
	}
	slices.Sort(lines)
	return lines
}
