package config

import (
	"fmt"
	"slices"
	"strings"
)

// Openings lists where IBM MQ's defaults leave c more open than Barge's would.
func (g *Gate) Openings(c *Catalog) (openings []string) {
	add := func(format string, args ...any) { openings = append(openings, fmt.Sprintf(format, args...)) }
	lends := false
	for _, l := range c.Listeners.Sorted() {
		if lends = lends || l.IBMDefaults && !l.LoginRequired; l.IBMDefaults && strings.HasPrefix(l.Address, "0.0.0.0:") {
			add("listener %s binds every address: give it an IPADDR", l.Name)
		}
	}
	for _, channel := range c.Channels.Sorted() {
		if !channel.IBMDefaults {
			continue
		}
		if channel.Type == Receiver && g.UserOf(channel) == "" {
			add("channel %s may deliver to any queue that is not SYSTEM.*: give it an MCAUSER", channel.Name)
		}
		switch anywhere := func(r rule) bool { return Generic(r["PROFILE"], channel.Name) && r.admitsAnyHost() }; {
		case channel.Address != "" || channel.Secure() || len(channel.Allow) > 0:
		case g.disabled() || slices.ContainsFunc(g.rules, anywhere):
			add("channel %s admits any host, with no TLS: set SSLCIPH, or CHLAUTH(ENABLED) and a rule with the partner's ADDRESS", channel.Name)
		default:
			add("channel %s admits any program on this host that no CHLAUTH rule blocks: set SSLCIPH", channel.Name)
		}
	}
	if lends && g.checkLogin(false, "CHCKCLNT") == nil {
		openings = append(openings, g.lentUsers()...)
	}
	return openings
}

func (g *Gate) lentUsers() (openings []string) {
	for _, way := range g.svrconns {
		if way.Attributes["SSLCIPH"] != "" && way.Attributes["SSLCAUTH"] != "OPTIONAL" {
			continue
		}
		users := []string{way.Attributes["MCAUSER"]}
		for _, r := range g.rules {
			if r["TYPE"] == "ADDRESSMAP" && r["CHCKCLNT"] != "REQUIRED" && Generic(r["PROFILE"], way.Name) {
				users = append(users, r["MCAUSER"])
			}
		}
		for _, user := range slices.Compact(slices.Sorted(slices.Values(users))) {
			if user != "" {
				openings = append(openings, fmt.Sprintf("channel %s makes the clients that it admits user %s, with no password: set CHCKCLNT(REQUIRED)", way.Name, user))
			}
		}
	}
	return openings
}

// Troubles lists where the gate is shut because something could not be enforced as written.
func (g *Gate) Troubles(c *Catalog) (troubles []string) {
	add := func(format string, args ...any) { troubles = append(troubles, fmt.Sprintf(format, args...)) }
	for _, r := range g.lockouts {
		if name := r.Attributes["AUTHINFO"]; name == "" || name == g.manager["CONNAUTH"] {
			var needs string
			if r.Attributes["NEEDS"] != "" {
				needs = " with " + strings.Join(r.Attributes.List("NEEDS"), " and ")
			}
			add("what %s was to restrict is locked, since it failed (%s): correct it and run it again%s, or run DELETE LOCKOUT('%s') in `barge mqsc`",
				r.Name, r.Attributes["REASON"], needs, strings.ReplaceAll(r.Name, "'", "''"))
		}
	}
	if g.login == nil {
		add("%v", g.checkLogin(true, "CHCKCLNT"))
	}
	for _, channel := range c.Channels.Sorted() {
		if channel.IBMDefaults && channel.Secure() && channel.Invitation == nil && len(g.withKeyRepository(channel).Peers) == 0 {
			add("channel %s takes only TLS, and trusts no partner: run ALTER QMGR SSLKEYR('PATH') in `barge mqsc`, with the certificates in PATH.pem and PATH.ca.pem", channel.Name)
		}
	}
	secure := false
	for _, l := range c.Listeners.Sorted() {
		if secure = secure || l.Secure(); len(g.Listener(l).Protocols) < len(l.Protocols) {
			add("listener %s refuses the classic protocol, to which MQSC's access rules cannot be applied: remove the one or the others", l.Name)
		}
	}
	for _, way := range g.svrconns {
		if way.Attributes["SSLCIPH"] != "" && !secure && len(c.Listeners) > 0 {
			add("channel %s takes only TLS, and no listener has it: run `barge listener alter NAME --certificate FILE --ca FILE`", way.Name)
		}
	}
	return troubles
}
