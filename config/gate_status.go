package config

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/config/internal/admission"
)

// Openings lists where IBM MQ's defaults leave c more open than Barge's would.
func (g *Gate) Openings(c *Catalog) []string {
	var openings notes
	mapsClients := false
	for _, l := range c.Listeners.Sorted() {
		if !l.IBMDefaults {
			continue
		}
		mapsClients = mapsClients || !l.LoginRequired
		if strings.HasPrefix(l.Address, "0.0.0.0:") {
			openings.add("listener %s binds every address: give it an IPADDR", l.Name)
		}
	}
	for _, channel := range c.Channels.Sorted() {
		if channel.IBMDefaults {
			g.channelOpenings(&openings, channel.forPolicy())
		}
	}
	if !mapsClients || g.policy.CheckClientLogin(false) != nil {
		return openings
	}
	for _, channel := range g.policy.ClientChannels {
		for _, user := range g.policy.UsersWithoutProof(channel) {
			openings.add("channel %s makes the clients that it admits user %s, with no password: "+
				"set CHCKCLNT(REQUIRED)", channel.Name, user)
		}
	}
	return openings
}

func (g *Gate) channelOpenings(openings *notes, c admission.Channel) {
	if c.Receiver && g.policy.UserOf(c) == "" {
		openings.add("channel %s may deliver to any queue that is not SYSTEM.*: give it an MCAUSER", c.Name)
	}
	switch {
	case c.Dials || c.ChecksCallers:
	case g.policy.Manager.RulesDisabled || g.policy.Rules.AdmitAnyHost(c.Name):
		openings.add("channel %s admits any host, with no TLS: "+
			"set SSLCIPH, or CHLAUTH(ENABLED) and a rule with the partner's ADDRESS", c.Name)
	default:
		openings.add("channel %s admits any program on this host that no CHLAUTH rule blocks: set SSLCIPH", c.Name)
	}
}

// Troubles lists where the gate is shut because something could not be enforced as written.
func (g *Gate) Troubles(c *Catalog) []string {
	var troubles notes
	for _, l := range g.policy.Lockouts {
		if g.policy.InForce(l) {
			troubles = append(troubles, describeLockout(l))
		}
	}
	if g.policy.AuthInfo == nil {
		troubles.add("%v", g.policy.CheckClientLogin(true))
	}
	for _, channel := range c.Channels.Sorted() {
		trustsNobody := channel.Invitation == nil && len(g.withKeyRepository(channel).Peers) == 0
		if channel.IBMDefaults && channel.Secure() && trustsNobody {
			troubles.add("channel %s takes only TLS, and trusts no partner: run ALTER QMGR SSLKEYR('PATH') "+
				"in `barge mqsc`, with the certificates in PATH.pem and PATH.ca.pem", channel.Name)
		}
	}
	hasTLS := false
	for _, l := range c.Listeners.Sorted() {
		hasTLS = hasTLS || l.Secure()
		if len(g.Listener(l).Protocols) < len(l.Protocols) {
			troubles.add("listener %s refuses the classic protocol, to which MQSC's access rules cannot be applied: "+
				"remove the one or the others", l.Name)
		}
	}
	for _, channel := range g.policy.ClientChannels {
		if channel.NeedsTLS && !hasTLS && len(c.Listeners) > 0 {
			troubles.add("channel %s takes only TLS, and no listener has it: "+
				"run `barge listener alter NAME --certificate FILE --ca FILE`", channel.Name)
		}
	}
	return troubles
}

func describeLockout(l admission.Lockout) string {
	needs := ""
	if len(l.Needs) > 0 {
		needs = " with " + strings.Join(l.Needs, " and ")
	}
	return fmt.Sprintf("what %s was to restrict is locked, since it failed (%s): correct it and run it again%s, "+
		"or run DELETE LOCKOUT('%s') in `barge mqsc`", l.Name, l.Reason, needs, strings.ReplaceAll(l.Name, "'", "''"))
}
