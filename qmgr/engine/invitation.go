package engine

import (
	"cmp"
	"encoding/base32"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A request whose reply-to is its sender's own temporary queue invites a reply:
// whoever is given the request may deliver there, with no grant. That is the user
// who reads it and, at each manager on its way, the partner that it is sent to.

// maxInvitations is how many of the latest are remembered, at least.
const maxInvitations = 32_768

type invitation struct {
	user    string
	way     string // or the transmission queue that the request left by
	replyTo string
}

type invitations struct{ newer, older map[invitation]bool }

func (all *invitations) add(i invitation) {
	if all.newer == nil || len(all.newer) == maxInvitations {
		all.newer, all.older = map[invitation]bool{}, all.newer
	}
	all.newer[i] = true
}

func (all *invitations) has(i invitation) bool { return all.newer[i] || all.older[i] }

// owns reports whether address is a temporary queue that the session made.
func (s *Session) owns(address config.Address) bool {
	q := s.e.queues[address.Queue]
	return q != nil && q.creator != nil && q.creator.session == s && s.e.isHere(address)
}

// noteInvitation is for each message that the session is shown.
func (s *Session) noteInvitation(content []byte) {
	if s.admin || s.e.codec.Decode(content, &s.e.lead) != nil || len(s.e.lead.ReplyTo) == 0 {
		return
	}
	if m := s.e.peek(content); m.InvitesReply {
		s.e.invitations.add(invitation{user: s.caller.User, replyTo: m.ReplyTo})
	}
}

func (s *Session) invited(address config.Address) bool {
	e := s.e
	if address.Manager == "" {
		if def, defined := e.catalog.Queues[address.Queue]; defined && def.Source != config.Temporary {
			return false // its name has been taken since
		}
		address.Manager = e.catalog.Manager.Name
	}
	in, isChannel := s.link.(*inbound)
	if !isChannel {
		return e.invitations.has(invitation{user: s.caller.User, replyTo: address.String()})
	}
	return in.anyWayBack(func(way string) bool { return e.invitations.has(invitation{way: way, replyTo: address.String()}) })
}

// routeEvenIfLate is route, but leads a reply that has come too late to the dead-letter queue, and says why.
func (s *Session) routeEvenIfLate(address string) (r route, late, err error) {
	if r, err = s.route(address); err == nil {
		return r, nil, nil
	} else if late = s.tooLate(address, err); late == nil {
		return r, nil, err
	}
	q, err := s.e.deadLetterQueue()
	if err != nil {
		return r, late, errNotDeadLettered(late, err)
	}
	return route{queue: q, destination: address}, late, nil
}

// tooLate explains a put's refusal if that was for want of a temporary reply queue. Otherwise it returns nil.
func (s *Session) tooLate(text string, refusal error) error {
	address, err := config.ParseAddress(text)
	if err != nil || wire.ReasonOf(refusal) != wire.UnknownObject || !s.e.isHere(address) {
		return nil
	}
	if _, defined := s.e.catalog.Queues[address.Queue]; defined || !isReplyName(address.Queue) && !s.invited(address) {
		return nil
	}
	return wire.Errorf(wire.UnknownObject, "%s has no queue %s: it was temporary, and whoever made the request has stopped waiting, so go on to the next",
		s.e.catalog.Manager.Name, address.Queue)
}

func isReplyName(name string) bool {
	suffix, found := strings.CutPrefix(name, replyPrefix)
	unique, err := base32.StdEncoding.DecodeString(suffix)
	return found && err == nil && len(unique) == uniqueBytes
}

// anyWayBack tries each transmission queue that leads to the partner.
func (in *inbound) anyWayBack(try func(way string) bool) bool {
	for _, def := range in.session.e.catalog.Channels {
		if def.Type == config.Sender && cmp.Or(def.Partner, def.Serves()) == in.seq.key.partner && try(def.Serves()) {
			return true
		}
	}
	return false
}

// mayInvite keeps a partner from inviting replies to anywhere but its own direction.
func (in *inbound) mayInvite(m *wire.Message) bool {
	replyTo, err := config.ParseAddress(m.ReplyTo)
	if err != nil || in.session.e.isHere(replyTo) {
		return false
	}
	r, _ := in.session.e.resolve(replyTo, false)
	return r.queue != nil && in.anyWayBack(func(way string) bool { return way == r.queue.def.Name })
}
