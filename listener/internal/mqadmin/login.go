package mqadmin

import (
	"net/http"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// A Login is the body of a request for a cookie.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// LoggedIn says who a caller is. Barge sends one user.
type LoggedIn struct {
	Users []User `json:"user"`
}

// A User is one of LoggedIn.
type User struct {
	Name      string   `json:"name"`
	Roles     []string `json:"role"`
	Mechanism string   `json:"authenticationMechanism"`
}

// logins opens and closes sessions, which are the console's with the token in a cookie.
type logins struct{ listener string }

func (l logins) logIn(w http.ResponseWriter, r *http.Request) error {
	login, err := readBody[Login](r)
	if err != nil {
		return err
	}
	if login.Username == "" || login.Password == "" || len(login.Username+login.Password) > gateway.MaxCredentials {
		return wire.Errorf(wire.BadOption, "a login needs a username and a password, of at most %d bytes in all",
			gateway.MaxCredentials)
	}
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return err
	}
	shown := admin.SignIn{User: login.Username, Password: login.Password, From: who.From, TLS: who.TLS()}
	sessions, err := l.ask(r, admin.Request{Verb: admin.OpenSession, SignIn: shown})
	if err != nil {
		return httpcall.Unauthenticated(err)
	}
	for _, session := range sessions {
		cookie := httpcall.SessionCookie(session.Token, who.TLS())
		cookie.Expires = session.Expires
		http.SetCookie(w, cookie)
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func (l logins) logOut(w http.ResponseWriter, r *http.Request) error {
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return err
	}
	if who.Session == "" {
		return httpcall.Unauthenticated(wire.Errorf(wire.NotAuthorised,
			"there is no login to end: send the cookie that POST /login gave"))
	}
	_, err = l.ask(r, admin.Request{Verb: admin.CloseSession, SignIn: admin.SignIn{Token: who.Session}})
	if err != nil {
		return err
	}
	cookie := httpcall.SessionCookie("", who.TLS())
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// ask sends one of the two commands that a listener may run as itself.
func (l logins) ask(r *http.Request, request admin.Request) ([]admin.Session, error) {
	conn, err := httpcall.ConnOf(r).Gateway.OwnAdmin(r.Context(), l.listener)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return admin.Call[admin.Session](r.Context(), conn, request)
}

func describeLogin(w http.ResponseWriter, r *http.Request) error {
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return err
	}
	return httpcall.WithAdmin(r, func(conn *admin.Conn) error {
		identity, err := admin.CallOne[admin.Identity](r.Context(), conn, admin.Request{Verb: admin.WhoAmI})
		if err != nil {
			return err
		}
		if identity.User == "" {
			return httpcall.Unauthenticated(wire.Errorf(wire.NotAuthorised,
				"nobody is logged in: POST a username and a password to /login"))
		}
		user := User{Name: identity.User, Roles: []string{roleOf(identity.Admin)}, Mechanism: mechanismOf(who)}
		httpcall.WriteJSON(w, http.StatusOK, LoggedIn{Users: []User{user}})
		return nil
	})
}

func roleOf(privilege config.Privilege) string {
	switch privilege {
	case config.Unlimited:
		return "MQWebAdmin"
	case config.Display:
		return "MQWebAdminRO"
	}
	return "MQWebUser"
}

func mechanismOf(who caller.Caller) string {
	switch {
	case who.Session != "":
		return "form"
	case who.User != "":
		return "basic"
	case who.Anonymous():
		return "noSecurity" // it is the listener's user
	}
	return "clientCertificate"
}
