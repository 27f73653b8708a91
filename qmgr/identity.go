package qmgr

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// identify says who a listener's caller is: the user whose password,
// certificate or console session it has shown, or else the listener's.
func (s *server) identify(ctx context.Context, note handoff.Note) (caller engine.Caller, err error) {
	s.Lock()
	listener, defined := s.catalog().Listeners[note.Listener]
	claimed := s.catalog().Users[note.Hello.User]
	s.Unlock()
	caller = engine.Caller{User: note.Hello.User, From: note.From + " by listener " + note.Listener}
	from, err := net.ResolveTCPAddr("tcp", note.From)
	// still says whether what has been proved still holds.
	var still func(*config.Catalog) bool
	switch {
	case err != nil || !defined || note.Hello.Role != wire.RoleClient:
		err = wire.Errorf(wire.NotAuthorised, "this listener does not admit the caller")
	case note.Session != "" && !note.TLS && !from.IP.IsLoopback():
		err = errSessionInClear
	case note.Session != "":
		caller, still, err = s.signIns.resume(note.Session, caller.From)
		caller.Local = false // or a session could prolong itself with another link
	case note.Hello.Secret != "" && !note.TLS && !from.IP.IsLoopback():
		err = wire.Errorf(wire.NotAuthorised, "a password is taken only over TLS or loopback: change this one, since others may have read it, and use barges://")
	case note.Hello.Secret != "":
		err = s.passwords.check(ctx, note.From, caller.User, claimed.PasswordHash, note.Hello.Secret)
		still = func(c *config.Catalog) bool { return c.Users[claimed.Name].PasswordHash == claimed.PasswordHash }
	case len(note.Certificate) > 0:
		caller.User, still, err = s.userOfCertificate(note)
	case caller.User != "":
		err = wire.Errorf(wire.NotAuthorised, "the caller says that it is user %.64q, and has shown no password or certificate: give one", caller.User)
	case listener.LoginRequired:
		err = wire.Errorf(wire.NotAuthorised, "listener %s takes only clients that say who they are: put USER@ before the host, or show a certificate", listener.Name)
	default:
		caller.User = listener.User
		still = func(c *config.Catalog) bool {
			return c.Listeners[listener.Name].User == listener.User && !c.Listeners[listener.Name].LoginRequired
		}
	}
	gated := func() error { return nil }
	// A certificate that is no user's may yet be one that MQSC's rules have a user for.
	_, unknown := errors.AsType[noUser](err)
	if unknown = unknown && caller.User == "" && listener.IBMDefaults; err == nil || unknown {
		var refusal error
		if gated, refusal = s.passGate(&caller, listener, note, from); !unknown {
			err = refusal
		} else if refusal == nil && caller.Mapped {
			err, still = nil, func(*config.Catalog) bool { return true }
		}
	}
	caller.Lapsed = func(c *config.Catalog) error {
		now, defined := c.Listeners[listener.Name]
		if !defined || len(now.Allow) > 0 && !now.Allow.Contains(from) || now.Secure() && !note.TLS || !still(c) || gated() != nil {
			return wire.Errorf(wire.NotAuthorised, "the listener, user, password or certificate that let this connection in has changed: connect again")
		}
		return nil
	}
	if err == nil && note.Session != "" { // it was proved long ago
		s.Lock()
		defer s.Unlock()
		err = caller.Lapsed(s.catalog())
	}
	return caller, err
}

// userOfCertificate prefers a pin to a subject, and refuses to guess between users.
func (s *server) userOfCertificate(note handoff.Note) (name string, still func(*config.Catalog) bool, err error) {
	shown, err := x509.ParseCertificate(note.Certificate)
	if err != nil {
		return "", nil, err
	}
	pin := secure.Peer(secure.Pin(shown))
	pinned := func(u config.User) bool { return slices.Contains(u.Certificates, pin) }
	named := func(u config.User) bool { return note.Distrust == "" && u.Certificates.Name(shown) }
	s.Lock()
	defer s.Unlock()
	for _, proves := range []func(config.User) bool{pinned, named} {
		var names []string
		for _, u := range s.catalog().Users {
			if cmp.Or(note.Hello.User, u.Name) == u.Name && proves(u) {
				names = append(names, u.Name)
			}
		}
		if len(names) > 1 {
			return "", nil, wire.Errorf(wire.NotAuthorised, "the certificate of %s fits several users: put USER@ before the host", secure.Name(shown))
		} else if len(names) == 1 {
			return names[0], func(c *config.Catalog) bool { return proves(c.Users[names[0]]) }, nil
		}
	}
	if note.Distrust != "" {
		return note.Hello.User, nil, wire.Errorf(wire.BadCertificate, "%s", note.Distrust)
	}
	return note.Hello.User, nil, noUser{wire.Errorf(wire.NotAuthorised, "the certificate of %s is not among the certificates of %s: an administrator can add it, with `barge user alter`",
		secure.Name(shown), cmp.Or(note.Hello.User, "any user"))}
}

// noUser is the refusal of a certificate that an authority vouches for.
type noUser struct{ error }

func (e noUser) Unwrap() error { return e.error }

// passGate applies MQSC's access rules, which may make the caller someone else. It
// returns a check, for under the lock, that they still do the same.
func (s *server) passGate(caller *engine.Caller, listener config.Listener, note handoff.Note, from *net.TCPAddr) (again func() error, err error) {
	v := config.Visitor{Address: from.AddrPort().Addr().Unmap().WithZone(""), TLS: note.TLS, User: caller.User, Password: note.Hello.Secret != "" || note.Session != ""}
	if shown, _ := x509.ParseCertificate(note.Certificate); note.Distrust == "" { // nil if there is none
		v.Certificate = shown
	} else {
		v.Unvouched = shown
	}
	admit := func() (string, error) {
		rights := s.engine.Rights()
		return rights.Gate.AdmitClient(s.catalog().Listeners[listener.Name], v, rights)
	}
	s.Lock()
	defer s.Unlock()
	user, err := admit()
	if err == nil && user != caller.User {
		caller.User, caller.Groups, caller.Admin, caller.Mapped = user, nil, false, true
	}
	return func() error {
		if now, err := admit(); err != nil || now != user {
			return errors.New("the rules have changed")
		}
		return nil
	}, err
}

// admitLocal applies MQSC's access rules to a caller on the socket, now and whenever they change.
func (s *server) admitLocal(caller *engine.Caller) error {
	user, groups := caller.User, caller.Groups
	caller.Lapsed = func(*config.Catalog) error {
		rights := s.engine.Rights()
		return rights.Gate.AdmitLocal(user, groups, rights)
	}
	s.Lock()
	defer s.Unlock()
	err := caller.Lapsed(s.catalog())
	if err != nil {
		s.refused(*caller, err)
	}
	return err
}
