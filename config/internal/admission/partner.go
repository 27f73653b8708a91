package admission

import (
	"cmp"
	"strings"

	"github.com/bargemq/barge/config/internal/chlauth"
	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// A Channel is what a Policy needs of the definition of a channel between managers.
type Channel struct {
	Name             string
	Sender, Receiver bool
	Partner          string
	User             string // a receiver's own
	Queue            string // the one that a sender serves
	IBMDefaults      bool
	Dials            bool
	ChecksCallers    bool // by TLS or an allow list
	Subject          chlauth.Subject
	Peers            secure.Peers
}

// UserOf returns the user whose grants a receiver has: one that a rule maps its callers to, or else its own.
func (p *Policy) UserOf(c Channel) string {
	if !c.IBMDefaults {
		return c.User
	}
	return p.Rules.ReceiverUser(c.Name, c.User)
}

// ShutByUser reports whether a receiver has a user who may put nowhere, which is how MQSC scripts close one.
func (p *Policy) ShutByUser(c Channel, rights Rights) bool {
	if !c.IBMDefaults || !c.Receiver || c.Dials {
		return false
	}
	user := p.UserOf(c)
	return user != "" && !rights.Delivers(user)
}

// AdmitPartner decides on a manager that has dialled a channel, and has passed the channel's own checks.
func (p *Policy) AdmitPartner(c Channel, caller chlauth.Caller) error {
	rule, err := p.applyRules(c.Name, caller)
	if err != nil {
		return err
	}
	user := cmp.Or(rule.User, c.User)
	onlyOwnHost := c.IBMDefaults && !c.ChecksCallers && !rule.Exists() && !p.Manager.RulesDisabled
	switch {
	case c.Sender && rule.User != "":
		return refusal("%s makes this caller user %s, who may not get from %s: there, run "+
			"SET AUTHREC PROFILE('%[3]s') OBJTYPE(QUEUE) PRINCIPAL('%[2]s') AUTHADD(GET)", rule, user, c.Queue)
	case c.Receiver && user != p.UserOf(c):
		return refusal("channel %s has one user for all its callers, and the CHLAUTH rules give this one another: "+
			"give it a channel of its own", c.Name)
	case onlyOwnHost && !caller.Address.IsLoopback():
		return refusal("channel %s has no TLS, and so admits only its own host: there, run "+
			"SET CHLAUTH('%[1]s') TYPE(ADDRESSMAP) ADDRESS('%s') USERSRC(CHANNEL)", c.Name, caller.Address)
	case p.Shut:
		return refusal("channel %s puts as user %s, who may put to no queue: there, run "+
			"SET AUTHREC PROFILE(QUEUE) OBJTYPE(QUEUE) PRINCIPAL('%[2]s') AUTHADD(PUT)", c.Name, user)
	}
	return p.checkName(c, caller)
}

// A receiver keeps a sequence for each partner's name, so a caller that could take another's name could
// disturb its messages and pass for their origin. Where several certificates are admitted, each must
// therefore vouch for its name. IBM MQ does not ask that, so MQSC's channels have more ways to show it.

// checkName refuses a partner that could be using another's name on a shared receiver that MQSC defined.
func (p *Policy) checkName(c Channel, caller chlauth.Caller) error {
	if !c.IBMDefaults || !c.Receiver || c.Partner != "" || caller.Certificate == nil {
		return nil
	}
	shown := caller.Certificate.Subject.CommonName
	switch {
	case shown == caller.Manager || strings.ToUpper(shown) == caller.Manager:
	case strings.EqualFold(c.Subject.CommonName(), caller.Manager+".*"):
	case isExact(c.Subject.CommonName()):
	case len(c.Peers) == 1 && isExact(chlauth.Subject(c.Peers[0]).CommonName()):
	case p.rulesTellPartnersApart(c):
	default:
		return wire.Errorf(wire.BadCertificate,
			"the certificate of %s is the wrong one for manager %.64q: on a shared channel, its CN must be the "+
				"manager's name; if channel %s has just this partner, give it an SSLPEER with that CN in full",
			secure.Name(caller.Certificate), caller.Manager, c.Name)
	}
	return nil
}

// rulesTellPartnersApart reports whether only callers that some rule names are admitted, and those
// have one CN between them, or one name, or each a name that is tied to an address.
func (p *Policy) rulesTellPartnersApart(c Channel) bool {
	closed := p.UserOf(c) != c.User // since a caller that no rule maps is then refused
	commonNames := sets.Set[string]{}
	managers := sets.Set[string]{}
	allTied := true
	for _, r := range p.Rules {
		switch {
		case !r.Covers(c.Name) || !r.MapsPartners():
		case r.Blocks():
			closed = closed || r.FitsEveryPartner()
		default:
			commonNames[strings.ToLower(r.Subject.CommonName())] = true
			managers[r.Manager] = true
			allTied = allTied && isExact(r.Manager) && !r.Address.IsAny()
		}
	}
	return closed && (allTied || isOneExact(commonNames) || isOneExact(managers))
}

func isExact(pattern string) bool { return pattern != "" && !strings.Contains(pattern, "*") }

func isOneExact(patterns sets.Set[string]) bool {
	for pattern := range patterns {
		return len(patterns) == 1 && isExact(pattern)
	}
	return false
}
