package httpapi

import (
	"net/http"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// SignInOptions are the body of a request for a session.
type SignInOptions struct {
	Code string `json:"code"`
}

// signIn opens a session for the code in a link, or for a password. Its token goes
// in a header and not in a cookie, which a browser would show to every port of this host.
func (a *api) signIn(r *http.Request) (session admin.Session, err error) {
	options, err := readOptions[SignInOptions](r)
	if err != nil {
		return session, err
	}
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return session, err
	}
	shown := admin.SignIn{Code: options.Code, From: who.From, TLS: who.TLS()}
	if shown.Code == "" {
		shown.User = who.User
		shown.Password = who.Password
	}
	if shown.Code+shown.Password == "" {
		return session, httpcall.Unauthenticated(wire.Errorf(wire.NotAuthorised,
			"a session needs a user and a password, or the code from `barge console`"))
	}
	conn, err := httpcall.ConnOf(r).Gateway.OwnAdmin(r.Context(), a.listener)
	if err != nil {
		return session, err
	}
	defer func() { _ = conn.Close() }()
	request := admin.Request{Verb: admin.OpenSession, SignIn: shown}
	session, err = admin.CallOne[admin.Session](r.Context(), conn, request)
	return session, httpcall.Unauthenticated(err)
}

func (a *api) signOut(w http.ResponseWriter, r *http.Request) error {
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return err
	}
	if who.Session == "" {
		return wire.Errorf(wire.BadOption, "there is no session to end: give its token, as Authorization: Bearer TOKEN")
	}
	conn, err := httpcall.ConnOf(r).Gateway.OwnAdmin(r.Context(), a.listener)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	request := admin.Request{Verb: admin.CloseSession, SignIn: admin.SignIn{Token: who.Session}}
	if _, err := admin.Call[struct{}](r.Context(), conn, request); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
