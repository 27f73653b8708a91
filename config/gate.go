package config

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// DefaultAuthInfo is what CONNAUTH names until a script says otherwise.
const DefaultAuthInfo = "SYSTEM.DEFAULT.AUTHINFO.IDPWOS"

// ibmAdministrator is the user whom IBM MQ keeps off the network by default.
const ibmAdministrator = "mqm"

// A Gate enforces what MQSC has said about who may come in. With no records it admits everyone.
type Gate struct {
	records  []Record // those that a chanmgr needs
	manager  Attributes
	login    Attributes // the AUTHINFO in force
	rules    []rule     // by precedence; none if CHLAUTH is disabled
	svrconns []Record
	lockouts []Record
	barred   map[string]bool
	shut     bool // in a channel's process: its user may put nowhere
}

// A Visitor is what is known of a caller from the network.
type Visitor struct {
	Address     netip.Addr
	TLS         bool
	Certificate *x509.Certificate // only if an authority vouches for it
	Unvouched   *x509.Certificate // otherwise, which counts only against the caller
	Manager     string            // a partner's name
	User        string            // who a client has proved to be
	Password    bool              // and whether by that
}

// NewGate takes records in order of key.
func NewGate(records []Record) *Gate {
	g := &Gate{manager: Attributes{"CONNAUTH": DefaultAuthInfo}, barred: map[string]bool{}}
	logins := map[string]Attributes{"": {}, DefaultAuthInfo: {}}
	for _, r := range records {
		switch r.Kind {
		case ManagerRecord:
			g.manager, g.records = r.Attributes, append(g.records, r)
		case RuleRecord:
			if g.records = append(g.records, r); r.Attributes["WARN"] != "YES" {
				g.rules = append(g.rules, rule(r.Attributes))
			}
		case LockoutRecord:
			g.lockouts, g.records = append(g.lockouts, r), append(g.records, r)
		case AuthInfoRecord:
			logins[r.Name] = r.Attributes
		case shutRecord:
			g.shut = true
		case BarRecord:
			g.barred[r.Name] = true
		case ChannelRecord:
			if r.Attributes["CHLTYPE"] == "SVRCONN" {
				g.svrconns = append(g.svrconns, r)
			}
		}
	}
	if slices.SortStableFunc(g.rules, byPrecedence); g.disabled() {
		g.rules = nil
	}
	g.login = logins[g.manager["CONNAUTH"]]
	return g
}

func (g *Gate) disabled() bool { return g.manager["CHLAUTH"] == "DISABLED" }

func refusal(format string, args ...any) error {
	return wire.Errorf(wire.NotAuthorised, format, args...)
}

// lockedOut refuses if any lockout passes a test. What it tells a caller is no secret of the script's.
func (g *Gate) lockedOut(applies func(Attributes) bool) error {
	if slices.ContainsFunc(g.lockouts, func(r Record) bool { return applies(r.Attributes) }) {
		return refusal("an MQSC command that restricts access has failed, so this way in is locked: `barge status` at the manager names it")
	}
	return nil
}

// Locked refuses a channel that a lockout covers.
func (g *Gate) Locked(channel string) error {
	return g.lockedOut(func(a Attributes) bool { return a["CHANNEL"] != "" && Generic(a["CHANNEL"], channel) })
}

// decide returns the rule that lets a visitor use a channel, if there is one.
func (g *Gate) decide(channel string, v Visitor) (decisive rule, err error) {
	for _, r := range g.rules {
		if r["TYPE"] == "BLOCKADDR" && slices.ContainsFunc(Attributes(r).List("ADDRLIST"), func(p string) bool { return addressFits(p, v.Address) }) {
			return nil, refusal("%s blocks %s", r, v.Address)
		}
		if decisive == nil && Generic(r["PROFILE"], channel) && r.fits(v) {
			decisive = r
		}
	}
	if decisive.blocks() {
		return nil, refusal("%s blocks this caller from %s: add a rule that admits it", decisive, v.Address)
	}
	return decisive, g.Locked(channel)
}

// UserOf returns the user whose grants a receiver has: one that a rule maps its callers to, or else its own.
func (g *Gate) UserOf(c Channel) string {
	for _, r := range g.rules {
		if c.IBMDefaults && r["USERSRC"] == "MAP" && r["TYPE"] != "USERMAP" && (r["PROFILE"] == c.Name || c.User == "" && Generic(r["PROFILE"], c.Name)) {
			return r["MCAUSER"]
		}
	}
	return c.User
}

// AdmitPartner decides on a manager that has dialled a channel, and has passed the channel's own checks.
func (g *Gate) AdmitPartner(c Channel, v Visitor) error {
	r, err := g.decide(c.Name, v)
	user := cmp.Or(r["MCAUSER"], c.User)
	switch {
	case err != nil:
		return err
	case c.Type == Sender && r["MCAUSER"] != "":
		return refusal("%s makes this caller user %s, who may not get from %s: there, run SET AUTHREC PROFILE('%[3]s') OBJTYPE(QUEUE) PRINCIPAL('%[2]s') AUTHADD(GET)", r, user, c.Serves())
	case c.Type == Receiver && user != g.UserOf(c):
		return refusal("channel %s has one user for all its callers, and the CHLAUTH rules give this one another: give it a channel of its own", c.Name)
	case r == nil && c.IBMDefaults && len(c.Allow) == 0 && !c.Secure() && !g.disabled() && !v.Address.IsLoopback():
		return refusal("channel %s has no TLS, and so admits only its own host: there, run SET CHLAUTH('%[1]s') TYPE(ADDRESSMAP) ADDRESS('%s') USERSRC(CHANNEL)", c.Name, v.Address)
	case g.shut:
		return errShutByUser(c, user)
	}
	return g.checkName(c, v)
}

// AdmitClient returns who a client is to be. Barge's clients name no SVRCONN, and
// IBM's may name any, so one that admits it is enough.
func (g *Gate) AdmitClient(l Listener, v Visitor, rights *Rights) (user string, err error) {
	if err := g.checkLogin(v.Password, "CHCKCLNT"); err != nil {
		return "", err
	}
	ways := g.svrconns
	if len(ways) == 0 && g.lockedOut(func(a Attributes) bool { return a["CLIENTS"] != "" }) == nil {
		ways = []Record{{}} // which only the rules for every channel fit
	}
	var users []string
	var refusals []error
	for _, way := range ways {
		user, err := g.admitBy(way, v, rights)
		switch {
		case err != nil:
			refusals = append(refusals, err)
		case v.User != "" && user == v.User || v.User == "" && !l.IBMDefaults:
			return v.User, nil
		case l.IBMDefaults:
			users = append(users, user)
		}
	}
	if len(users) > 0 {
		return cmp.Or(users...), nil
	}
	return "", cmp.Or(append(refusals, refusal("no SVRCONN channel admits this caller as it is: see `barge status` at the manager"))...)
}

func (g *Gate) checkLogin(password bool, check string) error {
	name := g.manager["CONNAUTH"]
	switch {
	case g.login == nil && check == "CHCKCLNT":
		return refusal("CONNAUTH names AUTHINFO %s, which is not defined, so no client is admitted: define it, or change CONNAUTH", name)
	case g.login[check] == "REQUIRED" && !password:
		return refusal("AUTHINFO %s has %s(REQUIRED): connect to a listener, with a user and its password", name, check)
	}
	return g.lockedOut(func(a Attributes) bool {
		return name != "" && a["AUTHINFO"] == name && (check == "CHCKCLNT" || a["LOCAL"] != "")
	})
}

func (g *Gate) admitBy(way Record, v Visitor, rights *Rights) (user string, err error) {
	a := way.Attributes
	r, err := g.decide(way.Name, v)
	if user = cmp.Or(r["MCAUSER"], a["MCAUSER"], v.User); v.Password && g.login["ADOPTCTX"] != "NO" && r["MCAUSER"] == "" {
		user = v.User
	}
	switch {
	case err != nil:
	case a["STATUS"] == "STOPPED" || a["MAXINST"] == "0" || a["MAXINSTC"] == "0":
		err = refusal("channel %s is stopped, or has MAXINST(0)", way.Name)
	case a["SSLCIPH"] != "" && !v.TLS:
		err = refusal("channel %s takes only TLS: call a listener that has it", way.Name)
	case a["SSLCIPH"] != "" && a["SSLCAUTH"] != "OPTIONAL" && v.Certificate == nil, a["SSLPEER"] != "" && !subjectFits(a["SSLPEER"], v.Certificate):
		err = refusal("channel %s needs a certificate that the listener's ca vouches for, and that fits any SSLPEER", way.Name)
	case r["CHCKCLNT"] == "REQUIRED" && !v.Password:
		err = refusal("%s has CHCKCLNT(REQUIRED): give a user and its password", r)
	case r == nil && !g.disabled() && strings.HasPrefix(way.Name, "SYSTEM.") && way.Name != "SYSTEM.ADMIN.SVRCONN":
		err = refusal("channel %s is closed until a CHLAUTH rule opens it: define a SVRCONN of another name", way.Name)
	case g.blocksUser(way.Name, user, rights) || g.bars(user, nil, rights):
		err = refusal("user %.64q is blocked, by a CHLAUTH rule or by AUTHRMV(CONNECT)", user)
	case !v.Password && user == ibmAdministrator && (g.login["CHCKCLNT"] == "REQDADM" || r["CHCKCLNT"] == "REQDADM"):
		err = refusal("user %s must give a password", user)
	}
	return user, err
}

func (g *Gate) blocksUser(channel, user string, rights *Rights) bool {
	for _, r := range g.rules {
		if r["TYPE"] == "BLOCKUSER" && Generic(r["PROFILE"], channel) {
			return slices.ContainsFunc(Attributes(r).List("USERLIST"), func(blocked string) bool {
				return strings.EqualFold(blocked, user) || blocked == "*MQADMIN" &&
					(user == ibmAdministrator || rights.Administers(user, nil, Unlimited))
			})
		}
	}
	return channel != "" && user == ibmAdministrator && !g.disabled()
}

func (g *Gate) bars(user string, systemGroups []string, rights *Rights) bool {
	return len(g.barred) > 0 && rights.Among(user, systemGroups, g.barred)
}

// AdmitLocal decides on a caller of the manager's own socket who is not its owner.
func (g *Gate) AdmitLocal(user string, systemGroups []string, rights *Rights) error {
	if g.bars(user, systemGroups, rights) {
		return refusal("user %.64q is blocked by AUTHRMV(CONNECT)", user)
	}
	return cmp.Or(g.checkLogin(false, "CHCKLOCL"), g.lockedOut(func(a Attributes) bool { return a["LOCAL"] != "" && a["AUTHINFO"] == "" }))
}

// Channel returns a definition as its process is to run it.
func (g *Gate) Channel(c Channel, rights *Rights) Channel {
	c.Rules = slices.DeleteFunc(slices.Clone(g.records), func(r Record) bool {
		return r.Kind == RuleRecord && (c.Address != "" || !Generic(r.Attributes["PROFILE"], c.Name)) || r.Kind == LockoutRecord && !Generic(r.Attributes["CHANNEL"], c.Name)
	})
	if user := g.UserOf(c); user != "" && g.bars(user, nil, rights) {
		c.Rules = append(c.Rules, Record{Kind: LockoutRecord, Attributes: Attributes{"CHANNEL": c.Name}})
	}
	if g.shutByUser(c, rights) {
		c.Rules = append(c.Rules, Record{Kind: shutRecord})
	}
	for i, r := range c.Rules { // so that only a change that matters replaces the process
		if c.Rules[i].Source = ""; r.Kind == ManagerRecord {
			c.Rules[i].Attributes = Attributes{"CHLAUTH": r.Attributes["CHLAUTH"]}
		}
		// A sender has no user, so its process refuses whoever is still mapped to one.
		if user := r.Attributes["MCAUSER"]; c.Type == Sender && user != "" && !g.bars(user, nil, rights) && rights.Allows(user, nil, Fetch, Address{Queue: c.Serves()}) {
			c.Rules[i].Attributes = maps.Clone(r.Attributes)
			delete(c.Rules[i].Attributes, "MCAUSER")
		}
	}
	return g.withKeyRepository(c)
}

// withKeyRepository gives a channel that has no certificates of its own those of SSLKEYR.
func (g *Gate) withKeyRepository(c Channel) Channel {
	if stem := g.manager["SSLKEYR"]; c.IBMDefaults && c.Certificates == (Certificates{TLS: true}) && len(c.Peers)+len(c.Revoked) == 0 && stem != "" {
		c.Certificate, c.CA = Path(stem+".pem"), Path(stem+".ca.pem")
	}
	if c.IBMDefaults && c.CA != "" && len(c.Peers) == 0 {
		c.Peers = secure.Peers{"CN=*"}
	}
	return c
}

// CheckSubject refuses a partner's certificate, which may be nil, that does not fit the channel's SSLPEER.
func (c Channel) CheckSubject(shown *x509.Certificate) error {
	if subject := c.MQSC["SSLPEER"]; subject != "" && !subjectFits(subject, shown) {
		return fmt.Errorf("it has shown no certificate that fits SSLPEER('%s')", subject)
	}
	return nil
}

// Listener returns a definition as its process is to run it. The classic protocol
// does not pass the gate, so it is spoken only while that has nothing to enforce.
func (g *Gate) Listener(l Listener) Listener {
	if len(g.rules)+len(g.svrconns)+len(g.lockouts)+len(g.barred) > 0 || g.checkLogin(false, "CHCKCLNT") != nil {
		l.Protocols = slices.DeleteFunc(slices.Clone(l.Protocols), func(p Protocol) bool { return p == Classic })
	}
	return l
}
