package qmgr

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// anyone is what a command needs if it tells callers only of themselves.
const anyone config.Privilege = "anyone"

var errSessionInClear = wire.Errorf(wire.NotAuthorised, "a console session is taken only over TLS or loopback: set tls = true on the listener, or reach it through a tunnel")

func (c call) whoAmI() error {
	c.server.Lock()
	identity := admin.Identity{Manager: c.server.catalog().Manager.Name, User: c.caller.User}
	for _, privilege := range []config.Privilege{config.Display, config.Unlimited} {
		if c.session.Administers(privilege) {
			identity.Admin = privilege
		}
	}
	c.server.Unlock()
	return reply(c, identity)
}

// consoleLink is only for local callers. Anyone else could outlast, by a session,
// the certificate or the session that let them in.
func (c call) consoleLink() error {
	if !c.caller.Local {
		return wire.Errorf(wire.NotAuthorised, "a sign-in link is made only at the manager's own host: run `barge console` there, or sign in with a password")
	}
	result := admin.SignInCode{User: c.caller.User}
	c.server.Lock()
	defined := c.server.catalog().Listeners
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		if l := defined[name]; slices.Contains(l.Protocols, config.HTTP) {
			result.Listeners = append(result.Listeners, admin.WebAddress{Listener: name, Address: l.Address, Hosts: l.Hosts, TLS: l.Secure()})
		}
	}
	c.server.Unlock()
	result.Code, result.Expires = c.server.signIns.codes.issue(c.caller, time.Now(), codeLifetime)
	return reply(c, result)
}

func (c call) openSession() error {
	s, from := c.server, c.SignIn.From+" by listener "+c.hello.Name
	caller, err := c.signingIn()
	if err != nil {
		s.refusals.Note(control.Source(c.SignIn.From), fmt.Sprintf("%.255s", c.SignIn.User), from, err)
		return err
	}
	session := admin.Session{User: caller.User}
	session.Token, session.Expires = s.signIns.sessions.issue(caller, time.Now(), sessionLifetime)
	s.child.Log.Info().Str("user", caller.User).Str("from", from).Msg("opened a console session")
	return reply(c, session)
}

func (c call) signingIn() (engine.Caller, error) {
	shown := c.SignIn
	if shown.Password != "" {
		hello := wire.Hello{User: shown.User, Secret: shown.Password}
		return c.server.identify(c.life, handoff.Note{Listener: c.hello.Name, Hello: hello, From: shown.From, TLS: shown.TLS})
	}
	caller, valid := c.server.signIns.codes.take(shown.Code, time.Now()) // spent, even if others may have read it
	if from, _ := netip.ParseAddrPort(shown.From); !shown.TLS && !from.Addr().IsLoopback() {
		return caller, errSessionInClear
	} else if !valid {
		return caller, wire.Errorf(wire.NotAuthorised, "this sign-in link has been used, or has expired: run `barge console` for another")
	}
	return caller, nil
}

func (c call) closeSession() error {
	c.server.signIns.sessions.take(c.SignIn.Token, time.Now())
	return nil
}
