package trace

import (
	"cmp"
	"strings"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// The journal does not say which queue a moved message or a dead letter came from. So a stay that has stopped
// with no event is paired with a later arrival, and is gone if there is none. Arrivals that are left over are copies.

// sequels are the arrivals that came from another queue here, and have not been paired.
type sequels struct{ dead, moved []*stay }

// next takes the first dead letter or else the last move, since a copy comes before any move.
func (q *sequels) next() (s *stay) {
	switch {
	case len(q.dead) > 0:
		s, q.dead = q.dead[0], q.dead[1:]
	case len(q.moved) > 0:
		s, q.moved = q.moved[len(q.moved)-1], q.moved[:len(q.moved)-1]
	}
	return s
}

func (s *stay) vanished() bool { return !s.leads && !s.ended && !s.found }

// conclude gives an outcome to the last event of each place that the message was for.
func (h *history) conclude() {
	if len(h.stays) == 0 {
		return
	}
	var q sequels
	for _, s := range h.stays {
		switch {
		case s.fresh, s.leads && h.retains: // a new subscription has been given what is retained
		case s.vanished() && s != h.stays[len(h.stays)-1]: // it was only a step on the way
		case s.dead:
			q.dead = append(q.dead, s)
		default:
			q.moved = append(q.moved, s)
		}
	}
	for _, s := range h.stays {
		if !s.fresh {
			continue
		}
		if s.vanished() {
			s = cmp.Or(q.next(), s)
		}
		s.conclude()
	}
	h.stays[len(h.stays)-1].tellIfGone()
}

func (s *stay) tellIfGone() {
	if s.vanished() {
		s.ended = true
		s.add(admin.TraceEvent{Event: gone, Queue: s.queue,
			Text: "it went with its queue, or at a restart, or the journal has a gap"})
	}
}

func (s *stay) conclude() {
	s.tellIfGone()
	if s.leads || s.queue == state.RetainedQueue {
		return
	}
	s.last.Target = cmp.Or(s.destination, s.queue, topic.SubscriptionAddress(s.subscription))
	s.last.Outcome = s.outcome()
}

func (s *stay) outcome() admin.TraceOutcome {
	_, site, _ := strings.Cut(s.destination, "@")
	switch e := s.last; {
	case s.dead:
		return admin.TargetMissed
	case s.found && s.destination != "":
		return admin.TargetPending
	case s.found, e.Event == delivered && s.destination == "":
		return admin.TargetReached
	case e.Event == crossed && e.Partner == site:
		return admin.TargetConfirmed
	case e.Event == crossed, e.Event == sent, e.Event == gone:
		return admin.TargetUnknown
	}
	return admin.TargetMissed
}

// isForMany reports whether an event shows that its message was put to many sites, or published.
func isForMany(e admin.TraceEvent) bool { return e.Event == queued || e.Topic != "" }

func forgetOutcomes(events []admin.TraceEvent) {
	for i := range events {
		forgetOutcome(&events[i])
	}
}

func forgetOutcome(e *admin.TraceEvent) {
	e.Target = ""
	e.Outcome = ""
}
