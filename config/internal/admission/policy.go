// Package admission applies MQSC's access rules: CHLAUTH, SVRCONN channels, CONNAUTH and AUTHRMV(CONNECT). It says
// whether they let a partner or a client connect, and as which user. Proving who a caller is belongs to qmgr's authn.
package admission

import (
	"slices"

	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/chlauth"
	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/ipc/wire"
)

// A Policy is all that MQSC has said about who may connect.
type Policy struct {
	Manager        Manager
	AuthInfo       *AuthInfo     // the one in force; nil if Manager names one that is not defined
	Rules          chlauth.Rules // none if Manager disables them
	ClientChannels []ClientChannel
	Lockouts       []Lockout
	Barred         sets.Set[string] // the users and groups that have had CONNECT taken away
	// Shut is set in a channel's process, which has no Rights, if its user may put nowhere.
	Shut bool
}

// Rights is what a Policy asks of an authority.Index.
type Rights interface {
	Among(user string, systemGroups []string, grantees map[string]bool) bool
	Administers(user string, systemGroups []string, privilege authority.Privilege) bool
	Delivers(user string) bool
}

func refusal(format string, args ...any) error {
	return wire.Errorf(wire.NotAuthorised, format, args...)
}

// checkLockouts refuses if any lockout applies. The caller learns nothing of the script from the refusal.
func (p *Policy) checkLockouts(applies func(Lockout) bool) error {
	if slices.ContainsFunc(p.Lockouts, applies) {
		return refusal("an MQSC command that restricts access has failed, so this way in is locked: " +
			"`barge status` at the manager names it")
	}
	return nil
}

// Locked refuses a channel that a lockout covers.
func (p *Policy) Locked(channel string) error {
	return p.checkLockouts(func(l Lockout) bool { return l.Covers(channel) })
}

// applyRules returns the rule, if there is one, that lets a caller use a channel.
func (p *Policy) applyRules(channel string, caller chlauth.Caller) (chlauth.Rule, error) {
	block := p.Rules.AddressBlock(caller.Address)
	if block.Exists() {
		return chlauth.Rule{}, refusal("%s blocks %s", block, caller.Address)
	}
	rule := p.Rules.Mapping(channel, caller)
	if rule.Blocks() {
		return chlauth.Rule{}, refusal("%s blocks this caller from %s: add a rule that admits it", rule, caller.Address)
	}
	return rule, p.Locked(channel)
}

// Bars reports whether a user, or one of its groups, has had CONNECT taken away.
func (p *Policy) Bars(user string, systemGroups []string, rights Rights) bool {
	return len(p.Barred) > 0 && rights.Among(user, systemGroups, p.Barred)
}

// Restricts reports whether the policy could refuse any client.
func (p *Policy) Restricts() bool {
	records := len(p.Rules) + len(p.ClientChannels) + len(p.Lockouts) + len(p.Barred)
	return records > 0 || p.CheckClientLogin(false) != nil
}

// AdmitLocal decides on a caller of the manager's own socket, who cannot give a password.
func (p *Policy) AdmitLocal(user string, systemGroups []string, rights Rights) error {
	if p.Bars(user, systemGroups, rights) {
		return refusal("user %.64q is blocked by AUTHRMV(CONNECT)", user)
	}
	if p.AuthInfo != nil && p.AuthInfo.Local == chlauth.Required {
		return p.errPasswordRequired("CHCKLOCL")
	}
	return p.checkLockouts(func(l Lockout) bool { return l.Local && p.InForce(l) })
}

// InForce is false for the lockout of an AUTHINFO that CONNAUTH does not name.
func (p *Policy) InForce(l Lockout) bool { return l.AuthInfo == "" || l.AuthInfo == p.Manager.AuthInfo }

func (p *Policy) errPasswordRequired(attribute string) error {
	return refusal("AUTHINFO %s has %s(REQUIRED): connect to a listener, with a user and its password",
		p.Manager.AuthInfo, attribute)
}
