package web

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// maxCredentials is far above any user and password, and well within what qmgr takes.
const maxCredentials = 2048

// callerOf returns what a request and its connection have shown.
func callerOf(r *http.Request) (caller.Caller, error) {
	who, header := r.Context().Value(visitKey{}).(*visit).caller, r.Header.Get("Authorization")
	if header == "" {
		return who, nil
	}
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		who.Session = token
	} else {
		who.User, who.Password, _ = r.BasicAuth()
	}
	if who.Session+who.User == "" || len(header) > maxCredentials {
		return who, unauthenticated(wire.Errorf(wire.NotAuthorised, "the Authorization header cannot be read: use Basic with a user and a password, or Bearer with a session's token"))
	}
	return who, nil
}

// unauthenticated makes a refusal one that other credentials could mend.
func unauthenticated(err error) error {
	if err == nil {
		return nil
	}
	refused := refusalOf(err)
	if refused.status == http.StatusForbidden {
		refused.status = http.StatusUnauthorized
	}
	return refused
}

// asCaller runs work on a connection that has the rights of a request's caller.
// connect is caller.Caller.Admin or caller.Caller.Client.
func asCaller[C io.Closer](r *http.Request, connect func(caller.Caller, context.Context) (C, error), work func(C) error) error {
	who, err := callerOf(r)
	if err != nil {
		return err
	}
	conn, err := connect(who, r.Context())
	if err != nil {
		return unauthenticated(err)
	}
	defer func() { _ = conn.Close() }()
	if err = work(conn); who.Anonymous() {
		return unauthenticated(err)
	}
	return err
}

// ask sends one command as a request's caller.
func ask[T any](r *http.Request, request admin.Request) (items []T, err error) {
	err = asCaller(r, caller.Caller.Admin, func(conn *admin.Conn) (err error) {
		items, err = admin.Call[T](r.Context(), conn, request)
		return err
	})
	return items, err
}

func askOne[T any](r *http.Request, request admin.Request) (item T, err error) {
	err = asCaller(r, caller.Caller.Admin, func(conn *admin.Conn) (err error) {
		item, err = admin.CallOne[T](r.Context(), conn, request)
		return err
	})
	return item, err
}
