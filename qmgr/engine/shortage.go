package engine

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// shortage is whose lack of room the sender has been told holds it up. See room.go for why it needs to know.
type shortage struct {
	timer
	managers []string
	again    bool // the link has been refused since the timer last rang
}

// noteShortage is for a message for q, which may be nil, that must wait.
func (in *inbound) noteShortage(q *queue, refusal error) {
	e, s := in.session.e, &in.shortage
	if reason := wire.ReasonOf(refusal); reason != wire.NoSpace && reason != wire.NoMemory || !in.has(wire.Declarations) {
		return
	}
	s.again = true
	s.ring = in.reviewShortage
	e.timers.set(&s.timer, e.now().Add(2*lookAgain))
	managers := []string{e.state.Catalog.Manager.Name}
	if q != nil && q.outbound != nil {
		managers = append(managers, q.outbound.heldUpBy...)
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

func (in *inbound) reviewShortage() {
	e, s := in.session.e, &in.shortage
	lacksMemory := func(it *intake) bool { return it.line == &e.lines.memory }
	if s.again || in.line == &e.lines.memory || slices.ContainsFunc(in.inOrder, lacksMemory) {
		s.again = false
		e.timers.set(&s.timer, e.now().Add(2*lookAgain))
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
	e := out.session.e
	out.heldUpBy = slices.Clone(managers)
	e.wakeLine(&e.lines.disk)
	e.wakeLine(&e.lines.memory)
	return nil
}
