package engine

import (
	"fmt"
	"math"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// deliver puts a message that has crossed where it is going, or on the dead-letter
// queue if it can never get there. An error means that it must wait.
func (in *inbound) deliver(m *wire.Message) error {
	e := in.session.e
	if m.Hops == 0 || !in.believes(m.Origin) {
		m.Origin = in.seq.Key.Partner
	}
	m.Hops = min(m.Hops, math.MaxUint8-1) + 1
	if m.Expiry != 0 {
		m.Expiry = max(m.Expiry+in.skew, 1)
	}
	m.DeadChannel, m.InvitesReply = "", m.InvitesReply && in.mayInvite(m)
	destination := m.Destination
	by := claimant{waiter: &in.waiter, hadRoom: in.next != nil && in.next.hadRoom}

	r, cause := in.route(destination, m.Hops)
	if by.hadRoom && in.next.overdue != nil {
		cause = in.next.overdue
	} else {
		if cause == nil {
			cause = in.stage(r, m, by)
		}
		m.Destination = destination
		if cause == nil || e.log.Err() != nil {
			return cause
		}
		if mustWait(cause) && !in.overdue(&in.waiter, blockageKey{queue: r.queue}, m.ID, cause) {
			in.noteShortage(r.queue, cause)
			return cause
		}
	}
	m.DeadChannel = in.seq.Key.Channel
	return in.deadLetter(m, cause, by)
}

// route is for a message that has crossed a number of channels, this one included.
func (in *inbound) route(destination string, hops uint8) (route, error) {
	r, err := in.session.route(destination)
	if err == nil && r.destination != "" && int64(hops) >= in.session.e.state.Catalog.Manager.MaxHops {
		return route{}, wire.Errorf(wire.TooManyHops, "the message has crossed %d channels without arriving: "+
			"look for a loop in the routes to %s, or raise max_hops", hops, destination)
	}
	return r, err
}

func (in *inbound) stage(r route, m *wire.Message, by claimant) error {
	e := in.session.e
	m.Destination = r.destination
	p, err := e.stage(r.queue, m, by)
	if err == nil {
		delete(in.seq.blocked, blockageKey{queue: r.queue})
		e.publish(p)
	}
	return err
}

// A blockage is a queue's refusal of one partner's messages.
type blockage struct {
	since, lastDeadLetter time.Time
	first                 wire.MessageID
	arrived               int64 // the queue's count, when it was last looked at
}

// A blockageKey has an address if the messages are declared.
type blockageKey struct {
	queue *queue
	sidingKey
}

// overdue reports whether a queue has taken nothing, from anyone, for all of dead_letter_after.
// Once one message has waited that out, those close behind it do not wait again.
func (in *inbound) overdue(w *waiter, key blockageKey, id wire.MessageID, cause error) bool {
	e, q, patience := in.session.e, key.queue, time.Duration(in.session.channel.DeadLetterAfter)
	if patience == 0 || q == nil || wire.ReasonOf(cause) == wire.NoSpace {
		return false
	}
	now := e.now()
	b, known := in.seq.blocked[key]
	taking := q.reserved.slots > 0 // which lapses unless the messages keep coming
	tookSome := taking || q.arrived != b.arrived
	switch {
	case !known || id != b.first && (tookSome || now.Sub(b.lastDeadLetter) > patience):
		b = blockage{since: now, first: id}
	case taking:
		b.since = now
	case tookSome:
		b.since = q.lastPut
	}
	b.arrived = q.arrived
	due := b.since.Add(patience)
	if due.After(now) {
		e.retryAt(w, due)
	} else {
		b.lastDeadLetter, b.first = now, wire.MessageID{} // a replay has the same id
		e.retryAt(w, now.Add(lookAgain))                  // in case the dead-letter queue is full too
	}
	in.seq.blocked[key] = b
	return !due.After(now)
}

// What the dead-letter queue holds of one partner's forbidden messages, at most. A
// partner that has had its share floods only itself.
const (
	maxForbidden      = 100
	maxForbiddenBytes = 8 << 20
	// On a small store, it is one part in forbiddenShare of that.
	forbiddenShare = 16
)

// allowance returns how many bytes a partner may store with no right to.
func (e *Engine) allowance() int64 {
	_, capacity := e.log.Room()
	return min(maxForbiddenBytes, capacity/forbiddenShare)
}

// forbidden reports whether a partner had no grant for a message that cannot be delivered.
// A reply needs none, so late ones count once the dead-letter queue has had plenty.
func (in *inbound) forbidden(destination string, cause error) bool {
	if isForbidden(cause) {
		return true
	}
	address, _ := config.ParseAddress(destination)
	return !in.session.e.takesLateReplies() && in.session.invited(address)
}

func isForbidden(cause error) bool {
	reason := wire.ReasonOf(cause)
	return reason == wire.NotAuthorised || reason == wire.BadName
}

// tooLongForLateReply is for cargo that would be dead-lettered.
func (in *inbound) tooLongForLateReply(d *declared) bool {
	address, _ := config.ParseAddress(d.Address)
	return d.CargoSize > in.session.e.longestLateReply() && in.session.invited(address)
}

// withinAllowance refuses a forbidden message of a size that would exceed the partner's share.
func (in *inbound) withinAllowance(size int64, cause error) error {
	e := in.session.e
	used := e.forbidden[in.seq.ID]
	used.add(in.forbiddenComing, +1)
	switch {
	case used.slots >= maxForbidden:
		return fmt.Errorf("%w; or clear its %d forbidden messages off the dead-letter queue, which takes no more",
			cause, maxForbidden)
	case used.bytes+size > e.allowance():
		return fmt.Errorf("%w; the dead-letter queue takes only %s of a partner's forbidden messages",
			cause, sizeText(e.allowance()))
	}
	return nil
}

func (in *inbound) deadLetter(m *wire.Message, cause error, by claimant) error {
	e, forbidden := in.session.e, in.forbidden(m.Destination, cause)
	if allowed := by.hadRoom && in.next.forbidden; forbidden && !allowed {
		if err := in.withinAllowance(int64(len(m.Body))+m.CargoSize(), cause); err != nil {
			return err
		}
	}
	p, err := e.stageDeadLetter(m, cause, by)
	if err != nil {
		return errStaysWithSender(cause, err)
	}
	if forbidden {
		e.state.Blame(p.Seq, in.seq.ID)
		e.countForbidden(e.weight(e.state.Entry(p)), in.seq.ID, +1)
	}
	e.publish(p)
	return nil
}

func errStaysWithSender(cause, err error) error {
	return fmt.Errorf("%w, so it stays with the sender", errNotDeadLettered(cause, err))
}

func (e *Engine) countForbidden(weight int64, partner state.SequenceID, sign int64) {
	used := e.forbidden[partner]
	used.add(share{1, weight}, sign)
	e.forbidden[partner] = used
}
