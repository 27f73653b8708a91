package web

import (
	"net/http"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

type signInOptions struct {
	Code string `json:"code"`
}

// signIn opens a session for the code in a link, or for a password. Its token goes
// in a header and not in a cookie, which a browser would show to every port of this host.
func (s *Server) signIn(r *http.Request) (session admin.Session, err error) {
	options, err := readOptions[signInOptions](r)
	if err != nil {
		return session, err
	}
	who, err := callerOf(r)
	if err != nil {
		return session, err
	}
	shown := admin.SignIn{Code: options.Code, From: who.From, TLS: who.TLS()}
	if shown.Code == "" {
		shown.User, shown.Password = who.User, who.Password
	}
	if shown.Code+shown.Password == "" {
		return session, unauthenticated(wire.Errorf(wire.NotAuthorised, "a session needs a user and a password, or the code from `barge console`"))
	}
	conn, err := s.connectAsListener(r.Context())
	if err != nil {
		return session, err
	}
	defer func() { _ = conn.Close() }()
	session, err = admin.CallOne[admin.Session](r.Context(), conn, admin.Request{Verb: admin.OpenSession, SignIn: shown})
	return session, unauthenticated(err)
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	who, err := callerOf(r)
	if err != nil {
		return err
	}
	if who.Session == "" {
		return wire.Errorf(wire.BadOption, "there is no session to end: give its token, as Authorization: Bearer TOKEN")
	}
	conn, err := s.connectAsListener(r.Context())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err = admin.Call[struct{}](r.Context(), conn, admin.Request{Verb: admin.CloseSession, SignIn: admin.SignIn{Token: who.Session}}); err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
