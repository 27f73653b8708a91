package engine

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A manager makes reports with no grant, so whoever asks for them must have a right to their address.
// The request then invites them back along its way, and they need no grant there either.

// checkReports is for a put that asks for some.
func (s *Session) checkReports(m *wire.Message) error {
	switch {
	case m.Reports&^wire.AllReports != 0:
		return wire.Errorf(wire.BadOption, "the message asks for a report that this manager does not know: upgrade it")
	case m.ReplyTo == "":
		return wire.Errorf(wire.BadMessage, "reports go to the reply-to address, and the message has none: give it one")
	}
	if !s.mayAt(config.Fetch, m.ReplyTo) || s.e.leadsElsewhere(m.ReplyTo) {
		if err := s.Authorise(m.ReplyTo, config.Deliver); err != nil {
			return err
		}
	}
	_, err := s.e.routeOwn(m.ReplyTo)
	if wire.ReasonOf(err) == wire.PutInhibited {
		return nil // which may have changed by then
	}
	return err
}

func (e *Engine) leadsElsewhere(text string) bool {
	address, _ := config.ParseAddress(text) // a bad one leads nowhere
	_, to, _ := e.follow(address)
	return !e.isHere(to)
}

// mayAt is may for an address as it is written.
func (s *Session) mayAt(privilege config.Privilege, text string) bool {
	address, err := s.e.parseAddress(text)
	return err == nil && s.may(privilege, address)
}

// reportsTo returns what an invitation to report is to, which is not one to reply.
func reportsTo(replyTo string) string { return "reports to " + replyTo }

// invitedToReport is for a channel's session.
func (s *Session) invitedToReport(address string) bool {
	invited := func(way string) bool { return s.e.state.Invited(wayInvitation(way, reportsTo(address))) }
	return s.channel.AnyWayBack(invited)
}
