package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A request whose reply-to is its sender's own temporary queue invites a reply:
// whoever is given the request may deliver there, with no grant. That is the user
// who reads it and, at each manager on its way, the partner that it is sent to.
// Invitations are logged, since a reply may come long after a restart.

const (
	// maxInvitations is how many of the latest are remembered, at least.
	maxInvitations = 32_768
	// invitationGroup is how many share an operation in a checkpoint.
	invitationGroup = 1024
	// maxLateReplies is how much the dead-letter queue may hold and still take late replies, which need no grant.
	maxLateReplies = 32 << 20
)

// An invitation is a digest of who may reply, and to where.
type invitation [16]byte

func invitationOf(kind byte, who, replyTo string) invitation {
	sum := sha256.Sum256(fmt.Appendf(nil, "%c%q%s", kind, who, replyTo))
	return invitation(sum[:])
}

func userInvitation(user, replyTo string) invitation { return invitationOf('u', user, replyTo) }

// wayInvitation takes the transmission queue that the request left by.
func wayInvitation(way, replyTo string) invitation { return invitationOf('w', way, replyTo) }

// A generation only grows, so that a snapshot can share its list.
type generation struct {
	list []invitation
	set  map[invitation]bool
}

type invitations struct{ newer, older generation }

func (all *invitations) add(i invitation) {
	if all.newer.set == nil || len(all.newer.list) == maxInvitations {
		all.older = all.newer
		all.newer = generation{set: map[invitation]bool{}}
	}
	all.newer.list = append(all.newer.list, i)
	all.newer.set[i] = true
}

func (all *invitations) has(i invitation) bool { return all.newer.set[i] || all.older.set[i] }

// snapshotSize is their share of a checkpoint, to the next group.
func (all *invitations) snapshotSize() int {
	groups := (len(all.older.list) + len(all.newer.list) + invitationGroup - 1) / invitationGroup
	return groups * invitationGroup * len(invitation{})
}

func (all *invitations) snapshot() (ops []op) {
	for _, list := range [][]invitation{all.older.list, all.newer.list} {
		for group := range slices.Chunk(list, invitationGroup) {
			ops = append(ops, &opInvitations{group})
		}
	}
	return ops
}

// invite logs an invitation. Nobody waits for that, unless it shares a commit with a persistent request.
func (e *Engine) invite(i invitation) {
	if e.invitations.newer.set[i] {
		return
	}
	before := e.invitations.snapshotSize()
	e.invitations.add(i)
	if e.invitations.snapshotSize() != before {
		e.setLimits(e.catalog, e.catalogSize)
	}
	if e.log.ReserveHeadroom(0) != nil {
		return // the next checkpoint will have it
	}
	rest := e.ops
	e.ops = nil
	e.note(&opInvitations{[]invitation{i}})
	e.written = e.log.Commit(e.ops)
	e.ops = rest
}

// opInvitations adds some.
type opInvitations struct{ list []invitation }

func (*opInvitations) kind() opKind { return kindInvitations }

func (o *opInvitations) Fields(c *codec.Codec) {
	codec.List(c, &o.list, invitationGroup, func(c *codec.Codec, i *invitation) { c.Array(i[:]) })
}

func (o *opInvitations) apply(e *Engine) error {
	for _, i := range o.list {
		e.invitations.add(i)
	}
	return nil
}

func (e *Engine) takesLateReplies() bool {
	q, err := e.deadLetterQueue()
	return err != nil || q.bytes+q.reserved.bytes < min(maxLateReplies, e.memory.limit/userRepliesShare)
}

// owns reports whether address is a temporary queue that the session made.
func (s *Session) owns(address config.Address) bool {
	q := s.e.queues[address.Queue]
	return q != nil && q.creator != nil && q.creator.session == s && s.e.isHere(address)
}

// noteInvitation is for each message that the session is shown.
func (s *Session) noteInvitation(content []byte) {
	if s.admin || !s.e.hasRequests || s.e.codec.Decode(content, &s.e.lead) != nil || len(s.e.lead.ReplyTo) == 0 {
		return
	}
	if m := s.e.peek(content); m.InvitesReply {
		for _, replyTo := range s.e.invitedTo(m) {
			s.e.invite(userInvitation(s.caller.User, replyTo))
		}
	}
}

// invitedTo returns what a request's invitations are to. A name that a program chose may pass to
// another user's queue, so a reply needs the second while there is a queue of that name.
func (e *Engine) invitedTo(m *wire.Message) []string {
	address, _ := config.ParseAddress(m.ReplyTo) // a bad one is never invited
	if !e.isHere(address) || isReplyName(address.Queue) && e.catalog.Queues[address.Queue].Model == "" {
		return []string{m.ReplyTo}
	}
	return []string{m.ReplyTo, madeBy(m.ReplyTo, m.User)}
}

func madeBy(replyTo, creator string) string { return replyTo + " of " + creator }

func (s *Session) invited(address config.Address) bool {
	e := s.e
	if e.invitations.newer.set == nil {
		return false
	}
	replyTo := address.String()
	if e.isHere(address) {
		address.Manager = e.catalog.Manager.Name
		replyTo = address.String()
		switch def, defined := e.catalog.Queues[address.Queue]; {
		case !defined:
		case def.Source != config.Temporary:
			return false // its name has been taken since
		case def.Model != "":
			replyTo = madeBy(replyTo, def.Creator)
		}
	}
	in, isChannel := s.link.(*inbound)
	if !isChannel {
		return e.invitations.has(userInvitation(s.caller.User, replyTo))
	}
	return in.anyWayBack(func(way string) bool { return e.invitations.has(wayInvitation(way, replyTo)) })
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
	if !s.admin && !s.e.takesLateReplies() {
		return r, late, late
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
