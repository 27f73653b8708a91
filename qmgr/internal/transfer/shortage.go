package transfer

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// shortage is whose lack of room the sender has been told holds it up. See room.go in package queues for why
// it needs to know.
type shortage struct {
	queues.Timer
	managers []string
	again    bool // the link has been refused since the timer last rang
}

// noteShortage is for a message for q, which may be nil, that must wait.
func (in *inbound) noteShortage(q *queues.Live, refusal error) {
	t := in.session.table
	s := &in.shortage
	reason := wire.ReasonOf(refusal)
	if reason != wire.NoSpace && reason != wire.NoMemory || !in.has(wire.Declarations) {
		return
	}
	s.again = true
	s.Ring = in.reviewShortage
	t.queues.Timers.Set(&s.Timer, t.queues.Now().Add(2*queues.LookAgain))
	managers := []string{t.state.Catalog.Manager.Name}
	if q != nil && q.Sender != nil {
		managers = append(managers, q.Sender.HeldUpBy()...)
	}
	if queues.HeadroomSpent(refusal) { // it comes back when any transmission queue moves
		managers = append(managers, t.heldUpBy()...)
	}
	known := len(s.managers)
	for _, name := range managers {
		if !slices.Contains(s.managers, name) && len(s.managers) < wire.MaxShortage {
			s.managers = append(s.managers, name)
		}
	}
	if len(s.managers) > known {
		in.session.peer.Send(&wire.Shortage{Managers: s.managers}, 0)
	}
}

// heldUpBy returns the managers whose lack of room stops any of this one's senders.
func (t *Table) heldUpBy() (managers []string) {
	for _, seq := range t.sequences {
		if seq.owner == nil {
			continue
		}
		if out, sends := seq.owner.link.(*outbound); sends {
			managers = append(managers, out.heldUpBy...)
		}
	}
	slices.Sort(managers)
	return slices.Compact(managers)
}

func (in *inbound) reviewShortage() {
	t := in.session.table
	s := &in.shortage
	lacksMemory := func(it *intake) bool { return it.Line == &t.queues.Lines.Memory }
	if s.again || in.Line == &t.queues.Lines.Memory || slices.ContainsFunc(in.inOrder, lacksMemory) {
		s.again = false
		t.queues.Timers.Set(&s.Timer, t.queues.Now().Add(2*queues.LookAgain))
		return
	}
	s.managers = nil
	in.session.peer.Send(&wire.Shortage{}, 0)
}

// hearShortage may let those who wait for this queue take the headroom.
func (out *outbound) hearShortage(managers []string) error {
	for _, name := range managers {
		if config.CheckName(name) != nil {
			return wire.Errorf(wire.ProtocolError, "the receiver named no valid manager")
		}
	}
	t := out.session.table
	out.heldUpBy = slices.Clone(managers)
	t.queues.WakeLine(&t.queues.Lines.Disk)
	t.queues.WakeLine(&t.queues.Lines.Memory)
	return nil
}
