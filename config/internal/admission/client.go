package admission

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/chlauth"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// ibmAdministrator is the user whom IBM MQ keeps off the network by default.
	ibmAdministrator = "mqm"
	// anyAdministrator stands for them all in a BLOCKUSER rule.
	anyAdministrator = "*MQADMIN"
)

// An Admission is who a client is to be, and by which SVRCONN, if there is any.
type Admission struct{ User, Channel string }

// AdmitClient decides on a client. One that has named no SVRCONN could have named any, so one that
// admits it is enough. Only if mayMap is set can a channel or a rule make the client another user.
func (p *Policy) AdmitClient(caller chlauth.Caller, named string, mayMap bool, rights Rights) (Admission, error) {
	if err := p.CheckClientLogin(caller.Password); err != nil {
		return Admission{}, err
	}
	channels, err := p.channelsFor(named)
	if err != nil {
		return Admission{}, err
	}
	var mapped []Admission
	var firstRefusal error
	for _, channel := range channels {
		user, err := p.admitBy(channel, caller, rights)
		switch {
		case err != nil:
			firstRefusal = cmp.Or(firstRefusal, err)
		case caller.User != "" && user == caller.User, caller.User == "" && !mayMap:
			return Admission{caller.User, channel.Name}, nil
		case mayMap:
			mapped = append(mapped, Admission{user, channel.Name})
		}
	}
	if len(mapped) > 0 {
		return mapped[max(slices.IndexFunc(mapped, func(a Admission) bool { return a.User != "" }), 0)], nil
	}
	if firstRefusal != nil {
		return Admission{}, firstRefusal
	}
	return Admission{}, refusal("no SVRCONN channel admits this caller as it is: see `barge status` at the manager")
}

// channelsFor returns those by which a client may come. IBM's clients must name one, so with none any name will do.
func (p *Policy) channelsFor(named string) ([]ClientChannel, error) {
	channels := p.ClientChannels
	if len(channels) == 0 && !slices.ContainsFunc(p.Lockouts, func(l Lockout) bool { return l.Clients }) {
		return []ClientChannel{{}}, nil // which only the rules for every channel fit
	}
	if named == "" || len(channels) == 0 {
		return channels, nil
	}
	at := slices.IndexFunc(channels, func(c ClientChannel) bool { return c.Name == named })
	switch {
	case at < 0:
		return nil, wire.Errorf(wire.UnknownObject, "there is no SVRCONN channel %.64q: check its name and case", named)
	case channels[at].Closed:
		return nil, wire.Errorf(wire.ChannelEnded, "channel %s is stopped, or has MAXINST(0)", named)
	}
	return channels[at : at+1], nil
}

// CheckClientLogin applies CONNAUTH to a client that has given a password, or has not.
func (p *Policy) CheckClientLogin(password bool) error {
	if p.AuthInfo == nil {
		return refusal("CONNAUTH names AUTHINFO %s, which is not defined, so no client is admitted: "+
			"define it, or change CONNAUTH", p.Manager.AuthInfo)
	}
	if p.AuthInfo.Clients == chlauth.Required && !password {
		return p.errPasswordRequired("CHCKCLNT")
	}
	return p.checkLockouts(func(l Lockout) bool { return l.AuthInfo != "" && p.InForce(l) })
}

// admitBy returns the user that one channel would make a client that has passed CheckClientLogin.
func (p *Policy) admitBy(channel ClientChannel, caller chlauth.Caller, rights Rights) (string, error) {
	rule, err := p.applyRules(channel.Name, caller)
	if err != nil {
		return "", err
	}
	if err := channel.check(caller); err != nil {
		return "", err
	}
	user := cmp.Or(rule.User, channel.User, caller.User)
	if caller.Password && !p.AuthInfo.KeepsChannelUser && rule.User == "" {
		user = caller.User
	}
	adminsNeedPassword := p.AuthInfo.Clients == chlauth.RequiredForAdmins || rule.Password == chlauth.RequiredForAdmins
	switch {
	case rule.Password == chlauth.Required && !caller.Password:
		return "", refusal("%s has CHCKCLNT(REQUIRED): give a user and its password", rule)
	case !rule.Exists() && !p.Manager.RulesDisabled && channel.closedByDefault():
		return "", refusal("channel %s is closed until a CHLAUTH rule opens it: define a SVRCONN of another name",
			channel.Name)
	case p.blocksUser(channel.Name, user, rights) || p.Bars(user, nil, rights):
		return "", refusal("user %.64q is blocked, by a CHLAUTH rule or by AUTHRMV(CONNECT)", user)
	case user == ibmAdministrator && adminsNeedPassword && !caller.Password:
		return "", refusal("user %s must give a password", user)
	}
	return user, nil
}

func (c ClientChannel) check(caller chlauth.Caller) error {
	switch {
	case c.Closed:
		return refusal("channel %s is stopped, or has MAXINST(0)", c.Name)
	case c.NeedsTLS && !caller.TLS:
		return refusal("channel %s takes only TLS: call a listener that has it", c.Name)
	case c.NeedsCertificate && caller.Certificate == nil, c.Subject != "" && !c.Subject.Fits(caller.Certificate):
		return refusal("channel %s needs a certificate that the listener's ca vouches for, and that fits any SSLPEER",
			c.Name)
	}
	return nil
}

// closedByDefault stands for the rules with which IBM MQ makes a manager.
func (c ClientChannel) closedByDefault() bool {
	return strings.HasPrefix(c.Name, "SYSTEM.") && c.Name != "SYSTEM.ADMIN.SVRCONN"
}

func (p *Policy) blocksUser(channel, user string, rights Rights) bool {
	rule := p.Rules.UserBlock(channel)
	if !rule.Exists() {
		return channel != "" && user == ibmAdministrator && !p.Manager.RulesDisabled
	}
	return slices.ContainsFunc(rule.BlockedUsers, func(blocked string) bool {
		if strings.EqualFold(blocked, user) {
			return true
		}
		return blocked == anyAdministrator &&
			(user == ibmAdministrator || rights.Administers(user, nil, authority.Unlimited))
	})
}

// UsersWithoutProof returns in order the users that a channel can make a client with no password or certificate.
func (p *Policy) UsersWithoutProof(channel ClientChannel) []string {
	if channel.NeedsCertificate {
		return nil
	}
	users := []string{channel.User}
	for _, r := range p.Rules {
		if r.Type == chlauth.AddressMap && r.Password != chlauth.Required && r.Covers(channel.Name) {
			users = append(users, r.User)
		}
	}
	slices.Sort(users)
	return slices.DeleteFunc(slices.Compact(users), func(user string) bool { return user == "" })
}
