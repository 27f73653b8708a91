package httpcall

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// CallerOf returns what a request and its connection have shown.
func CallerOf(r *http.Request) (caller.Caller, error) {
	who := ConnOf(r).caller
	header := r.Header.Get("Authorization")
	if token := cookieToken(r); header == "" && token != "" {
		header = "Bearer " + token
	}
	if header == "" {
		return who, nil
	}
	scheme, token, _ := strings.Cut(header, " ")
	if strings.EqualFold(scheme, "Bearer") {
		who.Session = token
	} else {
		who.User, who.Password, _ = r.BasicAuth()
	}
	if who.Session+who.User == "" || len(header) > gateway.MaxCredentials {
		return who, Unauthenticated(wire.Errorf(wire.NotAuthorised, "the Authorization header cannot be read: "+
			"use Basic with a user and a password, or Bearer with a session's token"))
	}
	return who, nil
}

// Unauthenticated makes a refusal one that other credentials could mend.
func Unauthenticated(err error) error {
	if err == nil {
		return nil
	}
	refused := RefusalOf(err)
	if refused.Status == http.StatusForbidden {
		refused.Status = http.StatusUnauthorized
	}
	return refused
}

// WithAdmin runs work on a connection for commands that has the rights of a request's caller.
func WithAdmin(r *http.Request, work func(*admin.Conn) error) error {
	return asCaller(r, ConnOf(r).Gateway.Admin, work)
}

// WithMessages is WithAdmin with a connection for messages.
func WithMessages(r *http.Request, work func(gateway.Conn) error) error {
	return asCaller(r, ConnOf(r).Gateway.Dial, work)
}

func asCaller[C io.Closer](
	r *http.Request, connect func(context.Context, caller.Caller) (C, error), work func(C) error,
) error {
	who, err := CallerOf(r)
	if err != nil {
		return err
	}
	conn, err := connect(r.Context(), who)
	if err != nil {
		return Unauthenticated(err)
	}
	defer func() { _ = conn.Close() }()
	err = work(conn)
	if who.Anonymous() {
		return Unauthenticated(err)
	}
	return err
}
