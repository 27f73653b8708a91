package engine

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// A Caller is who a session acts for.
type Caller struct {
	User   string   // empty for nobody
	Groups []string // the system's
	Admin  bool     // whatever the grants say
	From   string   // for the log
	Local  bool     // on the manager's own socket
	// Mapped says that MQSC's rules have made the caller User, and AnyQueue that their
	// defaults let it deliver to any queue but the system's. Neither is an administrator.
	Mapped, AnyQueue bool
	// Lapsed, if set, says why a catalog no longer lets the caller be User, if it does not.
	Lapsed func(*config.Catalog) error
	// Channel, if set, returns under the lock the SVRCONN that admits the caller, if any does.
	Channel func() string
}

func (c Caller) String() string {
	if c.User == "" {
		return "a caller with no user"
	}
	return fmt.Sprintf("user %q", c.User)
}

// channelCaller returns who a channel acts for.
func (e *Engine) channelCaller(def config.Channel, from string) Caller {
	user := e.Rights().Gate.UserOf(def)
	return Caller{User: user, From: from, AnyQueue: def.IBMDefaults && user == ""}
}

// Rights returns those of the present catalog.
func (e *Engine) Rights() *config.Rights { return e.rights }

func (s *Session) granted(privilege config.Privilege, address config.Address) bool {
	_, isTopic := topic.In(address.Queue)
	isOrdinary := !isTopic && !strings.HasPrefix(address.Queue, "SYSTEM.")
	return s.caller.AnyQueue && privilege == config.Deliver && isOrdinary ||
		s.e.Rights().Allows(s.caller.User, s.caller.Groups, privilege, address)
}

// assess works out whether the session is an administrator's. A channel's never is.
func (s *Session) assess() {
	if s.channel != nil {
		s.caller = s.e.channelCaller(s.channel.Def, s.caller.From)
	}
	s.admin = s.caller.Admin || s.channel == nil && s.grantedOnManager(config.Unlimited)
}

func (s *Session) grantedOnManager(privilege config.Privilege) bool {
	return !s.caller.Mapped && s.e.Rights().Administers(s.caller.User, s.caller.Groups, privilege)
}

// Administers reports whether the session has config.Display or config.Unlimited, which includes it.
func (s *Session) Administers(privilege config.Privilege) bool {
	return s.admin || s.grantedOnManager(privilege)
}

// Stranger reports whether the session's caller has been granted nothing at all.
func (s *Session) Stranger() bool {
	return !s.admin && !s.e.Rights().Any(s.caller.User, s.caller.Groups, func(config.Grant) bool { return true })
}

func (s *Session) may(privilege config.Privilege, address config.Address) bool {
	if s.admin || s.granted(privilege, address) || privilege == config.Deliver && s.invited(address) {
		return true
	}
	def, user := s.e.state.Catalog.Queues[address.Queue], s.caller.User
	return def.IsDynamic() && address.Manager == "" &&
		(s.owns(address) || user != "" && user == def.Creator || def.Model != "" && s.granted(privilege, config.Address{Queue: def.Model}))
}

// Authorise refuses what the session may not do to a queue.
func (s *Session) Authorise(queue string, privilege config.Privilege) error {
	if name, found := topic.SubscriptionIn(queue); found && (privilege == config.Fetch || privilege == config.GetProp) {
		_, err := s.subscriptionQueue(name)
		return err
	}
	_, err := s.permitted(queue, privilege)
	return err
}

// permitted checks an address as the caller named it, before it is looked up.
// A grant so covers just one route, and a refusal does not tell what exists.
func (s *Session) permitted(text string, privilege config.Privilege) (config.Address, error) {
	if privilege == config.Deliver {
		return s.permittedDestination(text)
	}
	address, err := s.e.parseAddress(text)
	if err != nil || s.may(privilege, address) {
		return address, err
	}
	return address, s.errNoPrivilege(privilege, address)
}

func (s *Session) permittedDestination(text string) (config.Address, error) {
	address, err := config.ParseDestination(text)
	if _, isTopic := topic.In(text); err != nil && isTopic {
		return address, wire.Errorf(wire.BadTopic, "%v", err)
	} else if err != nil {
		return address, wire.Errorf(wire.BadName, "%v", err)
	}
	address = s.e.withoutOwnName(address)
	wanted := address
	allowed := s.admin
	switch {
	case allowed:
	case s.e.isRelay(address):
		wanted.Queue = topic.Address("#")
		allowed = s.mayPublishAnywhere()
	case s.e.state.Catalog.MeansMany(address.Manager):
		if !strings.HasSuffix(wanted.Manager, "*") { // a grant cannot name a group of sites
			wanted.Manager = "*"
		}
		allowed = s.mayDeliverToAll(address)
	default:
		allowed = s.may(config.Deliver, address)
	}
	if !allowed {
		return address, s.errNoPrivilege(config.Deliver, wanted)
	}
	return address, nil
}

func (s *Session) errNoPrivilege(privilege config.Privilege, address config.Address) error {
	typed := address.String()
	if _, isTopic := topic.In(typed); isTopic || strings.HasSuffix(typed, "*") {
		typed = "'" + strings.ReplaceAll(typed, "'", `'\''`) + "'"
	}
	return s.Refuse(wire.Errorf(wire.NotAuthorised, "%s has no %s privilege on %s at %s: "+
		"an administrator there can run `barge grant %s %s %[2]s`",
		s.caller, privilege, address, s.e.state.Catalog.Manager.Name, cmp.Or(s.caller.User, config.Anonymous), typed))
}

// parseAddress leaves out the manager if it is this one, by any of its names.
func (e *Engine) parseAddress(text string) (config.Address, error) {
	address, err := config.ParseAddress(text)
	if err != nil {
		return address, wire.Errorf(wire.BadName, "%v", err)
	}
	return e.withoutOwnName(address), nil
}

func (e *Engine) withoutOwnName(address config.Address) config.Address {
	manager := e.state.Catalog.Manager.Name
	alias := e.state.Catalog.Queues[address.Manager]
	isOurAlias := alias.NamesManager() && alias.RemoteManager == manager && alias.TransmissionQueue == ""
	if address.Manager == manager || isOurAlias {
		address.Manager = ""
	}
	return address
}

// Refuse logs a refusal, and returns it.
func (s *Session) Refuse(cause error) error {
	if s.e.env.Refused != nil {
		s.e.env.Refused(s.caller, cause)
	}
	return cause
}

// Commanding brackets a command, so that one that ends its own caller's session is answered first.
func (s *Session) Commanding(begins bool) {
	s.commanding = begins
	if !begins {
		s.endIfLapsed()
	} else if s.fence != nil {
		s.proveLead()
	}
}

func (s *Session) endIfLapsed() {
	if s.caller.Lapsed == nil || s.commanding || s.member == nil {
		return
	}
	if err := s.caller.Lapsed(s.e.state.Catalog); err != nil {
		s.fail(s.Refuse(err))
	}
}
