package transfer

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// deliver puts a message that has crossed where it is going, or on the dead-letter
// queue if it can never get there. An error means that it must wait.
func (in *inbound) deliver(m *wire.Message) error {
	t := in.session.table
	if m.Hops == 0 || !in.believes(m.Origin) {
		m.Origin = in.seq.Key.Partner
	}
	if m.User == trigger.User { // or a partner could have a monitor here run what it liked
		m.User = ""
	}
	m.Hops = min(m.Hops, math.MaxUint8-1) + 1
	if m.Expiry != 0 {
		m.Expiry = max(m.Expiry+in.skew, 1)
	}
	if m.HasLaterFields() {
		in.receiveLaterFields(m)
	}
	m.DeadChannel = ""
	m.InvitesReply = m.InvitesReply && in.mayInvite(m)
	destination := m.Destination
	by := queues.Claimant{Waiter: &in.Waiter, HadRoom: in.next != nil && in.next.hadRoom}

	r, cause := in.route(destination, m.Hops, m.IsReport())
	if by.HadRoom && in.next.overdue != nil {
		cause = in.next.overdue
	} else {
		if cause == nil {
			cause = in.stage(r, m, by)
		}
		m.Destination = destination
		if cause == nil || queues.IsUnprepared(cause) || t.log.Err() != nil {
			return cause
		}
		if queues.MustWait(cause) && !in.overdue(&in.Waiter, blockageKey{queue: r.Queue}, m.ID, cause) {
			in.noteShortage(r.Queue, cause)
			return cause
		}
	}
	m.DeadChannel = in.seq.Key.Channel
	return in.deadLetter(m, cause, by)
}

// receiveLaterFields rewrites those that are part of the envelope.
func (in *inbound) receiveLaterFields(m *wire.Message) {
	now := in.session.table.queues.Now()
	if m.Due != 0 {
		due := in.seq.spans.convert(m.Due, in.skew, now.UnixMicro())
		if m.Expiry != 0 { // so that one that is held back does not expire for that
			m.Expiry += due - m.Due - in.skew
		}
		m.Due = max(min(due, now.Add(wire.MaxDelay).UnixMicro()), 0)
	}
	if m.Reports != 0 && !in.mayAskForReports(m) {
		m.Reports |= wire.ReportsForbidden
	}
}

// mayAskForReports refuses an address with no manager, which would mean another queue after the next hop.
func (in *inbound) mayAskForReports(m *wire.Message) bool {
	address, err := config.ParseAddress(m.ReplyTo)
	return err == nil && address.Manager != "" && (in.mayInvite(m) || in.session.host.MayDeliver(m.ReplyTo))
}

// route is for a message that has crossed a number of channels, this one included.
func (in *inbound) route(destination string, hops uint8, isReport bool) (r queues.Route, err error) {
	if isReport {
		r, err = in.session.host.RouteReport(destination)
	} else {
		r, err = in.session.host.Route(destination)
	}
	if err == nil && r.Destination != "" && int64(hops) >= in.session.table.state.Catalog.Manager.MaxHops {
		return queues.Route{}, wire.Errorf(wire.TooManyHops, "the message has crossed %d channels without arriving: "+
			"look for a loop in the routes to %s, or raise max_hops", hops, destination)
	}
	return r, err
}

func (in *inbound) stage(r queues.Route, m *wire.Message, by queues.Claimant) error {
	t := in.session.table
	m.Destination = r.Destination
	p, err := t.queues.StageBy(r, m, by)
	if err == nil {
		delete(in.seq.blocked, blockageKey{queue: r.Queue})
		in.publish(p)
	}
	return err
}

func (in *inbound) publish(p index.Place) {
	t := in.session.table
	t.queues.Note(journal.Received, p, in.partner)
	if !in.again {
		t.queues.Publish(p)
		return
	}
	staged := t.queues.Staged(p)
	t.queues.Publish(p)
	for _, each := range staged {
		if m := t.state.Entry(each); m != nil && m.Persistent {
			t.state.SetSighting(each, state.Lost)
		}
	}
}

// A blockage is a queue's refusal of one partner's messages.
type blockage struct {
	since, lastDeadLetter time.Time
	first                 wire.MessageID
	arrived               int64 // the queue's count, when it was last looked at
}

// A blockageKey has an address if the messages are declared.
type blockageKey struct {
	queue *queues.Live
	sidingKey
}

// overdue reports whether a queue has taken nothing, from anyone, for all of dead_letter_after.
// Once one message has waited that out, those close behind it do not wait again.
func (in *inbound) overdue(w *queues.Waiter, key blockageKey, id wire.MessageID, cause error) bool {
	t := in.session.table
	q := key.queue
	patience := time.Duration(in.session.Def.DeadLetterAfter)
	if patience == 0 || q == nil || wire.ReasonOf(cause) == wire.NoSpace {
		return false
	}
	now := t.queues.Now()
	b, known := in.seq.blocked[key]
	taking := q.Reserved.Slots > 0 // which lapses unless the messages keep coming
	tookSome := taking || q.Arrived != b.arrived
	switch {
	case !known || id != b.first && (tookSome || now.Sub(b.lastDeadLetter) > patience):
		b = blockage{since: now, first: id}
	case taking:
		b.since = now
	case tookSome:
		b.since = q.LastPut
	}
	b.arrived = q.Arrived
	due := b.since.Add(patience)
	if due.After(now) {
		t.queues.RetryAt(w, due)
	} else {
		b.lastDeadLetter = now
		b.first = wire.MessageID{}                     // a replay has the same id
		t.queues.RetryAt(w, now.Add(queues.LookAgain)) // in case the dead-letter queue is full too
	}
	in.seq.blocked[key] = b
	return !due.After(now)
}

// forbidden reports whether a partner had no grant for a message that cannot be delivered.
// A reply needs none, so late ones count once the dead-letter queue has had plenty.
func (in *inbound) forbidden(destination string, cause error) bool {
	if isForbidden(cause) {
		return true
	}
	address, _ := config.ParseAddress(destination)
	return !in.session.table.queues.TakesLateReplies() && in.session.host.Invited(address)
}

func isForbidden(cause error) bool {
	reason := wire.ReasonOf(cause)
	return reason == wire.NotAuthorised || reason == wire.BadName || reason == wire.BadTopic
}

// tooLongForLateReply is for cargo that would be dead-lettered.
func (in *inbound) tooLongForLateReply(d *declared) bool {
	address, _ := config.ParseAddress(d.Address)
	return d.CargoSize > in.session.table.queues.LongestLateReply() && in.session.host.Invited(address)
}

// withinAllowance refuses a forbidden message of a size that would exceed the partner's share.
func (in *inbound) withinAllowance(size int64, cause error) error {
	t := in.session.table
	used := t.queues.Forbidden[in.seq.ID]
	used.Add(in.forbiddenComing, +1)
	switch {
	case used.Slots >= queues.MaxForbidden:
		return fmt.Errorf("%w; or clear its %d forbidden messages off the dead-letter queue, which takes no more",
			cause, queues.MaxForbidden)
	case used.Bytes+size > t.queues.Allowance():
		return fmt.Errorf("%w; the dead-letter queue takes only %s of a partner's forbidden messages",
			cause, queues.SizeText(t.queues.Allowance()))
	}
	return nil
}

func (in *inbound) deadLetter(m *wire.Message, cause error, by queues.Claimant) error {
	t := in.session.table
	forbidden := in.forbidden(m.Destination, cause)
	if allowed := by.HadRoom && in.next.forbidden; forbidden && !allowed {
		if err := in.withinAllowance(int64(len(m.Body))+m.CargoSize(), cause); err != nil {
			return err
		}
	}
	p, err := t.queues.StageDeadLetter(m, cause, by)
	if err != nil {
		return errStaysWithSender(cause, err)
	}
	if forbidden {
		t.state.Blame(p.Seq, in.seq.ID)
		t.queues.CountForbidden(t.queues.Weight(t.state.Entry(p)), in.seq.ID, +1)
	}
	in.publish(p)
	return nil
}

func errStaysWithSender(cause, err error) error {
	return fmt.Errorf("%w, so it stays with the sender", queues.ErrNotDeadLettered(cause, err))
}

// believes reports whether a partner may say that it only relays a message. It
// may not pose as this manager, nor as another that has a channel to it.
func (in *inbound) believes(origin string) bool {
	t := in.session.table
	if believed, known := in.believed[origin]; known {
		return believed
	}
	believed := origin != t.state.Catalog.Manager.Name && config.CheckName(origin) == nil
	for _, def := range t.state.Catalog.Channels {
		believed = believed && def.Partner != origin
	}
	for key := range t.sequenceByKey {
		believed = believed && key.Partner != origin
	}
	if len(in.believed) >= maxSequences {
		clear(in.believed)
	}
	in.believed[origin] = believed
	return believed
}

// anyWayBack tries each transmission queue that leads to the partner.
func (in *inbound) anyWayBack(try func(way string) bool) bool {
	for _, def := range in.session.table.state.Catalog.Channels {
		if def.Type == config.Sender && cmp.Or(def.Partner, def.Serves()) == in.seq.Key.Partner && try(def.Serves()) {
			return true
		}
	}
	return false
}

// mayInvite keeps a partner from inviting replies, or reports, to anywhere but its own direction.
func (in *inbound) mayInvite(m *wire.Message) bool {
	back := in.session.host.WayTo(m.ReplyTo)
	return back != "" && in.anyWayBack(func(way string) bool { return way == back })
}
