package authn

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// A recheck says, under the engine's lock, whether what let a caller in is still true of a catalog.
type recheck func(*config.Catalog) bool

// An arrival is a caller that a listener has passed on.
type arrival struct {
	handoff.Note
	address  *net.TCPAddr
	listener config.Listener
	claimed  config.User // the one that it names, if that is defined
}

// inClear reports whether others may have read what the caller sent.
func (in arrival) inClear() bool { return !in.TLS && !in.address.IP.IsLoopback() }

// host is the caller's address as MQSC's rules know it.
func (in arrival) host() netip.Addr { return in.address.AddrPort().Addr().Unmap().WithZone("") }

// AdmitRemote returns who a listener's caller is, or logs and returns why it may not connect.
func (a *Authenticator) AdmitRemote(ctx context.Context, note handoff.Note) (engine.Caller, error) {
	caller, err := a.identify(ctx, note)
	if err != nil {
		a.refusals.noteUnproven(note.From, caller.User, caller.From, err)
	}
	return caller, err
}

// identify returns, with an error, as much of the caller as the log needs.
func (a *Authenticator) identify(ctx context.Context, note handoff.Note) (engine.Caller, error) {
	a.driver.Lock()
	listener, defined := a.engine.Catalog().Listeners[note.Listener]
	claimed := a.engine.Catalog().Users[note.Hello.User]
	a.driver.DispatchAndUnlock()

	caller := engine.Caller{User: note.Hello.User, From: note.From + " by listener " + note.Listener}
	address, err := net.ResolveTCPAddr("tcp", note.From)
	if err != nil || !defined || note.Hello.Role != wire.RoleClient {
		return caller, wire.Errorf(wire.NotAuthorised, "this listener does not admit the caller")
	}
	in := arrival{Note: note, address: address, listener: listener, claimed: claimed}

	stillProven, err := a.prove(ctx, in, &caller)
	// A certificate that is no user's may yet be one that MQSC's rules have a user for.
	_, userless := errors.AsType[noUser](err)
	needsMapping := userless && caller.User == "" && listener.IBMDefaults
	if err != nil && !needsMapping {
		return caller, err
	}
	stillAdmitted, refusal := a.applyRemoteRules(in, &caller)
	switch {
	case needsMapping && (refusal != nil || !caller.Mapped):
		return caller, err
	case needsMapping:
		stillProven = func(*config.Catalog) bool { return true }
	case refusal != nil:
		return caller, refusal
	}

	caller.Lapsed = func(c *config.Catalog) error {
		if !in.listenerAdmits(c) || !stillProven(c) || !stillAdmitted(c) {
			return wire.Errorf(wire.NotAuthorised,
				"the listener, user, password or certificate that let this connection in has changed: connect again")
		}
		return nil
	}
	if note.Session != "" { // it was proved long ago
		return caller, a.checkLapsed(caller)
	}
	return caller, nil
}

// listenerAdmits is the recheck of the caller's listener, address and use of TLS.
func (in arrival) listenerAdmits(c *config.Catalog) bool {
	listener, defined := c.Listeners[in.listener.Name]
	allowed := len(listener.Allow) == 0 || listener.Allow.Contains(in.address)
	return defined && allowed && (in.TLS || !listener.Secure())
}

func (a *Authenticator) checkLapsed(caller engine.Caller) error {
	a.driver.Lock()
	defer a.driver.DispatchAndUnlock()
	return caller.Lapsed(a.engine.Catalog())
}

// prove makes caller the user whose console session, password or certificate it has shown, or else the listener's.
func (a *Authenticator) prove(ctx context.Context, in arrival, caller *engine.Caller) (still recheck, err error) {
	switch {
	case in.Session != "" && in.inClear():
		return nil, errSessionInClear
	case in.Session != "":
		*caller, still, err = a.resumeSession(in.Session, caller.From)
		return still, err
	case in.Hello.Secret != "" && in.inClear():
		return nil, wire.Errorf(wire.NotAuthorised, "a password is taken only over TLS or loopback: "+
			"change this one, since others may have read it, and use barges://")
	case in.Hello.Secret != "":
		user := in.claimed
		still = func(c *config.Catalog) bool { return c.Users[user.Name].PasswordHash == user.PasswordHash }
		return still, a.passwords.check(ctx, in.From, caller.User, user.PasswordHash, in.Hello.Secret)
	case len(in.Certificate) > 0:
		caller.User, still, err = a.userOfCertificate(in.Note)
		return still, err
	case caller.User != "":
		return nil, wire.Errorf(wire.NotAuthorised,
			"the caller says that it is user %.64q, and has shown no password or certificate: give one", caller.User)
	case in.listener.LoginRequired:
		return nil, wire.Errorf(wire.NotAuthorised, "listener %s takes only clients that say who they are: "+
			"put USER@ before the host, or show a certificate", in.listener.Name)
	}
	caller.User = in.listener.User
	return func(c *config.Catalog) bool {
		now := c.Listeners[in.listener.Name]
		return now.User == in.listener.User && !now.LoginRequired
	}, nil
}

// userOfCertificate prefers a pin to a subject, and refuses to guess between users.
func (a *Authenticator) userOfCertificate(note handoff.Note) (name string, still recheck, err error) {
	shown, err := x509.ParseCertificate(note.Certificate)
	if err != nil {
		return "", nil, err
	}
	pin := secure.Peer(secure.Pin(shown))
	pinned := func(u config.User) bool { return slices.Contains(u.Certificates, pin) }
	named := func(u config.User) bool { return note.Distrust == "" && u.Certificates.Name(shown) }
	a.driver.Lock()
	defer a.driver.DispatchAndUnlock()
	for _, proves := range []func(config.User) bool{pinned, named} {
		var names []string
		for _, u := range a.engine.Catalog().Users {
			if cmp.Or(note.Hello.User, u.Name) == u.Name && proves(u) {
				names = append(names, u.Name)
			}
		}
		if len(names) > 1 {
			return "", nil, wire.Errorf(wire.NotAuthorised,
				"the certificate of %s fits several users: put USER@ before the host", secure.Name(shown))
		}
		if len(names) == 1 {
			return names[0], func(c *config.Catalog) bool { return proves(c.Users[names[0]]) }, nil
		}
	}
	if note.Distrust != "" {
		return note.Hello.User, nil, wire.Errorf(wire.BadCertificate, "%s", note.Distrust)
	}
	err = wire.Errorf(wire.NotAuthorised,
		"the certificate of %s is not among the certificates of %s: "+
			"an administrator can add it, with `barge user alter`",
		secure.Name(shown), cmp.Or(note.Hello.User, "any user"))
	return note.Hello.User, nil, noUser{err}
}

// noUser is the refusal of a certificate that an authority vouches for, but that no user has.
type noUser struct{ error }

func (e noUser) Unwrap() error { return e.error }

// applyRemoteRules applies MQSC's access rules, which may make the caller someone else.
func (a *Authenticator) applyRemoteRules(in arrival, caller *engine.Caller) (recheck, error) {
	visitor := config.Visitor{
		Address:  in.host(),
		TLS:      in.TLS,
		User:     caller.User,
		Password: in.Hello.Secret != "" || in.Session != "",
	}
	shown, _ := x509.ParseCertificate(in.Certificate) // nil if there is none
	if in.Distrust == "" {
		visitor.Certificate = shown
	} else {
		visitor.Unvouched = shown
	}
	var channel string // which may come to be another, for a client that has named none
	caller.Channel = func() string { return channel }
	admit := func() (user string, err error) {
		rights := a.engine.Rights()
		listener := a.engine.Catalog().Listeners[in.listener.Name]
		user, channel, err = rights.Gate.AdmitClientBy(in.Hello.Name, listener, visitor, rights)
		return user, err
	}
	a.driver.Lock()
	defer a.driver.DispatchAndUnlock()
	user, err := admit()
	if err != nil {
		return nil, err
	}
	if user != caller.User {
		caller.User = user
		caller.Groups = nil
		caller.Admin = false
		caller.Mapped = true
	}
	return func(*config.Catalog) bool {
		now, err := admit()
		return err == nil && now == user
	}, nil
}
