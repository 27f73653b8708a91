package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// deliver puts a message that has crossed where it is going, or on the dead-letter
// queue if it can never get there. An error means that it must wait.
func (in *inbound) deliver(m *wire.Message) error {
	e := in.session.e
	if m.Hops == 0 || !in.believes(m.Origin) {
		m.Origin = in.seq.key.partner
	}
	m.Hops = min(m.Hops, math.MaxUint8-1) + 1
	if m.Expiry != 0 {
		m.Expiry = max(m.Expiry+in.skew, 1)
	}
	m.DeadChannel, m.InvitesReply = "", m.InvitesReply && in.mayInvite(m)
	destination := m.Destination
	in.stillBlocked = nil
	target, p, cause := in.stage(m)
	switch {
	case cause == nil:
		delete(in.seq.blocked, target.id)
		e.publish(p)
		return nil
	case e.log.Err() != nil || mustWait(cause) && !in.overdue(m.ID, target, cause):
		return cause
	}
	m.Destination, m.DeadChannel = destination, in.seq.key.channel
	return in.deadLetter(m, cause)
}

func (in *inbound) stage(m *wire.Message) (*queue, place, error) {
	e := in.session.e
	route, err := in.session.route(m.Destination)
	if err != nil {
		return route.queue, place{}, err
	}
	if limit := e.catalog.Manager.MaxHops; route.destination != "" && int64(m.Hops) >= limit {
		return nil, place{}, wire.Errorf(wire.TooManyHops, "the message has crossed %d channels without arriving: look for a loop in the routes to %s, or raise max_hops", m.Hops, m.Destination)
	}
	m.Destination = route.destination
	p, err := e.stage(route.queue, m)
	return route.queue, p, err
}

// A blockage is a queue's refusal of one partner's messages.
type blockage struct {
	since, lastDeadLetter time.Time
	first                 wire.MessageID
}

// overdue reports whether a message has waited for dead_letter_after. Once one
// has, those close behind it for the same queue do not wait again.
func (in *inbound) overdue(id wire.MessageID, target *queue, cause error) bool {
	e, patience := in.session.e, time.Duration(in.session.channel.DeadLetterAfter)
	switch wire.ReasonOf(cause) {
	case wire.QueueFull:
		in.stillBlocked = target.full
	case wire.PutInhibited:
		in.stillBlocked = untilRedefined
	}
	if patience == 0 || target == nil || wire.ReasonOf(cause) == wire.NoSpace {
		return false
	}
	now := e.now()
	b, known := in.seq.blocked[target.id]
	if !known || id != b.first && now.Sub(b.lastDeadLetter) > patience {
		b = blockage{since: now, first: id}
	}
	due := b.since.Add(patience)
	if due.After(now) {
		e.setAlarm(due)
	} else {
		b.lastDeadLetter, b.first = now, wire.MessageID{} // a replay has the same id
	}
	in.seq.blocked[target.id] = b
	return !due.After(now)
}

func untilRedefined() bool { return true }

// maxForbidden is how many of one partner's forbidden messages the dead-letter
// queue holds. A partner that has had its share floods only itself.
const maxForbidden = 100

func (in *inbound) deadLetter(m *wire.Message, cause error) error {
	e, forbidden := in.session.e, wire.ReasonOf(cause) == wire.NotAuthorised
	if hadShare := func() bool { return e.forbidden[in.seq.id] >= maxForbidden }; forbidden && hadShare() {
		in.stillBlocked = hadShare
		return fmt.Errorf("%w; or clear its %d forbidden messages off the dead-letter queue, which takes no more", cause, maxForbidden)
	}
	p, err := e.stageDeadLetter(m, cause)
	if err != nil {
		if in.stillBlocked = nil; !mustWait(cause) && !mustWait(err) {
			in.stillBlocked = untilRedefined
		}
		return fmt.Errorf("%w, so it stays with the sender", errNotDeadLettered(cause, err))
	}
	if forbidden {
		e.blame(p.seq, in.seq.id)
	}
	e.publish(p)
	return nil
}

func (e *Engine) blame(seq uint64, partner sequenceID) {
	if partner != 0 {
		e.blamed[seq] = partner
		e.forbidden[partner]++
	}
}
