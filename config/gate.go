package config

import (
	"crypto/x509"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/bargemq/barge/config/internal/admission"
	"github.com/bargemq/barge/config/internal/attrs"
	"github.com/bargemq/barge/config/internal/chlauth"
	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/ipc/secure"
)

// DefaultAuthInfo is what CONNAUTH names until a script says otherwise.
const DefaultAuthInfo = "SYSTEM.DEFAULT.AUTHINFO.IDPWOS"

// A Gate enforces what MQSC has said about who may come in. With no records it admits everyone.
type Gate struct {
	policy      admission.Policy
	forChannels []channelRecord
	displayers  sets.Set[string] // the users and groups that a DisplayRecord gives DSP
	stopped     []string         // SVRCONN channels
}

// A channelRecord is a record that a channel's process may need, in the stored form in which it is sent there.
type channelRecord struct {
	Record
	channels string // those that it is about, where * is any text
	user     string // to which a rule maps callers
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

// IsAddressPattern reports whether a CHLAUTH rule can have an address.
func IsAddressPattern(pattern string) bool { return chlauth.IsAddressPattern(pattern) }

// NewGate takes records in order of key.
func NewGate(records []Record) *Gate {
	p := admission.Policy{Manager: admission.Manager{AuthInfo: DefaultAuthInfo}, Barred: sets.Set[string]{}}
	authInfos := map[string]*admission.AuthInfo{"": {}, DefaultAuthInfo: {}}
	var rules []chlauth.Rule
	var forChannels []channelRecord
	g := &Gate{displayers: sets.Set[string]{}}
	for _, r := range records {
		if r.GivesDisplay() {
			g.displayers[r.Attributes["ENTITY"]] = true
		}
		if r.IsStoppedChannel() {
			g.stopped = append(g.stopped, r.Name)
		}
		a := attrs.Map(r.Attributes)
		switch r.Kind {
		case ManagerRecord:
			p.Manager = admission.ParseManager(a)
			// A process gets only what it acts on, so that no other change replaces it.
			r.Attributes = Attributes{"CHLAUTH": a["CHLAUTH"]}
			forChannels = append(forChannels, channelRecord{Record: r, channels: "*"})
		case RuleRecord:
			rule := chlauth.Parse(a)
			rules = append(rules, rule)
			forChannels = append(forChannels, channelRecord{Record: r, channels: rule.Profile, user: rule.User})
		case LockoutRecord:
			lockout := admission.ParseLockout(r.Name, a)
			p.Lockouts = append(p.Lockouts, lockout)
			forChannels = append(forChannels, channelRecord{Record: r, channels: lockout.Channels})
		case AuthInfoRecord:
			authInfos[r.Name] = admission.ParseAuthInfo(a)
		case shutRecord:
			p.Shut = true
		case BarRecord:
			p.Barred[r.Name] = true
		case ChannelRecord:
			if channel, ok := admission.ParseClientChannel(r.Name, a); ok {
				p.ClientChannels = append(p.ClientChannels, channel)
			}
		}
	}
	if !p.Manager.RulesDisabled {
		p.Rules = chlauth.InForce(rules)
	}
	p.AuthInfo = authInfos[p.Manager.AuthInfo]
	g.policy = p
	g.forChannels = forChannels
	return g
}

// GivesDisplay reports whether any DisplayRecord gives DSP to a user, or to one of its groups.
func (g *Gate) GivesDisplay(user string, systemGroups []string, rights *Rights) bool {
	return len(g.displayers) > 0 && rights.Among(user, systemGroups, g.displayers)
}

// StoppedChannels returns in order the SVRCONN channels that an operator has stopped.
func (g *Gate) StoppedChannels() []string { return g.stopped }

func (c *Channel) forPolicy() admission.Channel {
	return admission.Channel{
		Name:          c.Name,
		Sender:        c.Type == Sender,
		Receiver:      c.Type == Receiver,
		Partner:       c.Partner,
		User:          c.User,
		Queue:         c.Serves(),
		IBMDefaults:   c.IBMDefaults,
		Dials:         c.Address != "",
		ChecksCallers: c.Secure() || len(c.Allow) > 0,
		Subject:       c.subject(),
		Peers:         c.Peers,
	}
}

func (c *Channel) subject() chlauth.Subject { return chlauth.Subject(c.MQSC["SSLPEER"]) }

// forPolicy allows for nil, which will do as long as no record asks about rights.
func (r *Rights) forPolicy() admission.Rights {
	if r == nil {
		return nil
	}
	return &r.index
}

// Locked refuses a channel that a lockout covers.
func (g *Gate) Locked(channel string) error { return g.policy.Locked(channel) }

// UserOf returns the user whose grants a receiver has: one that a rule maps its callers to, or else its own.
func (g *Gate) UserOf(c Channel) string { return g.policy.UserOf(c.forPolicy()) }

// AdmitPartner decides on a manager that has dialled a channel, and has passed the channel's own checks.
func (g *Gate) AdmitPartner(c Channel, v Visitor) error {
	return g.policy.AdmitPartner(c.forPolicy(), chlauth.Caller(v))
}

// AdmitClient returns who a client that names no SVRCONN is to be. IBM's may name any, so one that admits it is enough.
func (g *Gate) AdmitClient(l Listener, v Visitor, rights *Rights) (user string, err error) {
	user, _, err = g.AdmitClientBy("", l, v, rights)
	return user, err
}

// AdmitClientBy is AdmitClient for a client that may have named a SVRCONN. It returns the one that admits it, if any.
func (g *Gate) AdmitClientBy(named string, l Listener, v Visitor, rights *Rights) (user, channel string, err error) {
	admitted, err := g.policy.AdmitClient(chlauth.Caller(v), named, l.IBMDefaults, rights.forPolicy())
	return admitted.User, admitted.Channel, err
}

// AdmitLocal decides on a caller of the manager's own socket who is not its owner.
func (g *Gate) AdmitLocal(user string, systemGroups []string, rights *Rights) error {
	return g.policy.AdmitLocal(user, systemGroups, rights.forPolicy())
}

func (g *Gate) bars(user string, rights *Rights) bool {
	return user != "" && g.policy.Bars(user, nil, rights.forPolicy())
}

func (g *Gate) shutByUser(c Channel, rights *Rights) bool {
	return g.policy.ShutByUser(c.forPolicy(), rights.forPolicy())
}

// Channel returns a definition as its process is to run it.
func (g *Gate) Channel(c Channel, rights *Rights) Channel {
	c.Rules = nil
	for _, r := range g.forChannels {
		if !Generic(r.channels, c.Name) || r.Kind == RuleRecord && c.Address != "" {
			continue
		}
		r.Source = "" // which makes no difference to the process
		// A sender has no user, so its process refuses whoever is still mapped to one.
		if c.Type == Sender && r.user != "" && g.mayFetch(r.user, c.Serves(), rights) {
			r.Attributes = maps.Clone(r.Attributes)
			delete(r.Attributes, "MCAUSER")
		}
		c.Rules = append(c.Rules, r.Record)
	}
	if g.bars(g.UserOf(c), rights) {
		c.Rules = append(c.Rules, Record{Kind: LockoutRecord, Attributes: Attributes{"CHANNEL": c.Name}})
	}
	if g.shutByUser(c, rights) {
		c.Rules = append(c.Rules, Record{Kind: shutRecord})
	}
	return g.withKeyRepository(c)
}

func (g *Gate) mayFetch(user, queue string, rights *Rights) bool {
	return !g.bars(user, rights) && rights.Allows(user, nil, Fetch, Address{Queue: queue})
}

// withKeyRepository gives a channel that has no certificates of its own those of SSLKEYR.
func (g *Gate) withKeyRepository(c Channel) Channel {
	if !c.IBMDefaults {
		return c
	}
	stem := g.policy.Manager.KeyRepository
	if stem != "" && c.Certificates == (Certificates{TLS: true}) && len(c.Peers)+len(c.Revoked) == 0 {
		c.Certificate = Path(stem + ".pem")
		c.CA = Path(stem + ".ca.pem")
	}
	if c.CA != "" && len(c.Peers) == 0 {
		c.Peers = secure.Peers{"CN=*"}
	}
	return c
}

// CheckSubject refuses a partner's certificate, which may be nil, that does not fit the channel's SSLPEER.
func (c Channel) CheckSubject(shown *x509.Certificate) error {
	subject := c.subject()
	if subject != "" && !subject.Fits(shown) {
		return fmt.Errorf("it has shown no certificate that fits SSLPEER('%s')", subject)
	}
	return nil
}

// Listener returns a definition as its process is to run it. The classic protocol
// does not pass the gate, so it is spoken only while that has nothing to enforce.
func (g *Gate) Listener(l Listener) Listener {
	if g.policy.Restricts() {
		l.Protocols = slices.DeleteFunc(slices.Clone(l.Protocols), func(p Protocol) bool { return p == Classic })
	}
	return l
}
