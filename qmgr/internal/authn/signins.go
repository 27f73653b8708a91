package authn

import (
	"context"
	"net/netip"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

const (
	codeLifetime    = 5 * time.Minute
	sessionLifetime = 12 * time.Hour
)

var errSessionInClear = wire.Errorf(wire.NotAuthorised, "a console session is taken only over TLS or loopback: "+
	"set tls = true on the listener, or reach it through a tunnel")

// IssueCode returns the secret of a sign-in link, which opens one console session as caller.
func (a *Authenticator) IssueCode(caller engine.Caller) (code string, expires time.Time) {
	return a.codes.issue(caller, time.Now(), codeLifetime)
}

// OpenSession trades the password or the code that a browser has shown to a listener for a console session.
func (a *Authenticator) OpenSession(ctx context.Context, listener string, shown admin.SignIn) (admin.Session, error) {
	from := shown.From + " by listener " + listener
	caller, err := a.signIn(ctx, listener, shown)
	if err != nil {
		a.refusals.noteUnproven(shown.From, shown.User, from, err)
		return admin.Session{}, err
	}
	session := admin.Session{User: caller.User}
	session.Token, session.Expires = a.sessions.issue(caller, time.Now(), sessionLifetime)
	a.log.Info().Str("user", caller.User).Str("from", from).Msg("opened a console session")
	return session, nil
}

func (a *Authenticator) signIn(ctx context.Context, listener string, shown admin.SignIn) (engine.Caller, error) {
	if shown.Password != "" {
		hello := wire.Hello{User: shown.User, Secret: shown.Password}
		return a.identify(ctx, handoff.Note{Listener: listener, Hello: hello, From: shown.From, TLS: shown.TLS})
	}
	caller, valid := a.codes.take(shown.Code, time.Now()) // first, to spend one that others may have read
	from, _ := netip.ParseAddrPort(shown.From)
	switch {
	case !shown.TLS && !from.Addr().IsLoopback():
		return caller, errSessionInClear
	case !valid:
		return caller, wire.Errorf(wire.NotAuthorised,
			"this sign-in link has been used, or has expired: run `barge console` for another")
	}
	return caller, nil
}

// CloseSession ends a console session, if token is one's.
func (a *Authenticator) CloseSession(token string) { a.sessions.take(token, time.Now()) }

// resumeSession returns the caller whose session a token is.
func (a *Authenticator) resumeSession(token, from string) (engine.Caller, recheck, error) {
	caller, valid := a.sessions.find(token, time.Now())
	caller.From = from
	caller.Local = false // or a session could prolong itself with another link
	if !valid {
		return caller, nil, wire.Errorf(wire.NotAuthorised, "the console session has ended: sign in again")
	}
	lapsed := caller.Lapsed // as when the password that opened it changes
	return caller, func(c *config.Catalog) bool {
		_, valid := a.sessions.find(token, time.Now())
		return valid && (lapsed == nil || lapsed(c) == nil)
	}, nil
}
