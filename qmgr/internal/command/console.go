package command

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

func (c call) whoAmI() error {
	c.Driver.Lock()
	identity := admin.Identity{Manager: c.catalog().Manager.Name, User: c.Caller.User}
	for _, privilege := range []config.Privilege{config.Display, config.Unlimited} {
		if c.Session.Administers(privilege) {
			identity.Admin = privilege
		}
	}
	c.Driver.DispatchAndUnlock()
	return reply(c, identity)
}

// consoleLink is only for local callers. Anyone else could outlast, by a session,
// the certificate or the session that let them in.
func (c call) consoleLink() error {
	if !c.Caller.Local {
		return wire.Errorf(wire.NotAuthorised, "a sign-in link is made only at the manager's own host: "+
			"run `barge console` there, or sign in with a password")
	}
	result := admin.SignInCode{User: c.Caller.User}
	c.Driver.Lock()
	defined := c.catalog().Listeners
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		l := defined[name]
		if slices.Contains(l.Protocols, config.HTTP) {
			address := admin.WebAddress{Listener: name, Address: l.Address, Hosts: l.Hosts, TLS: l.Secure()}
			result.Listeners = append(result.Listeners, address)
		}
	}
	c.Driver.DispatchAndUnlock()
	result.Code, result.Expires = c.Authn.IssueCode(c.Caller)
	return reply(c, result)
}

func (c call) openSession() error {
	session, err := c.Authn.OpenSession(c.Life, c.Hello.Name, c.SignIn)
	if err != nil {
		return err
	}
	return reply(c, session)
}
