// Package mqadmin is the part of IBM MQ's administrative REST API that scripts and monitors use: the call
// that runs one MQSC command, as text or as JSON, and /login. It has only each caller's rights.
package mqadmin

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
	"github.com/bargemq/barge/listener/internal/mqrest"
)

const root = mqrest.Prefix + "rest/{version}"

// Routes returns the API's, for the listener with a name.
func Routes(listener string) httpcall.Routes {
	l := logins{listener}
	return httpcall.Routes{
		"POST " + root + "/admin/action/qmgr/{manager}/mqsc": handle(guarded(runCommand)),

		"POST " + root + "/login":   handle(l.logIn),
		"GET " + root + "/login":    handle(describeLogin),
		"DELETE " + root + "/login": handle(guarded(l.logOut)),
	}
}

type route func(http.ResponseWriter, *http.Request) error

func handle(next route) http.Handler {
	return httpcall.Handle(mqrest.WriteError, func(w http.ResponseWriter, r *http.Request) error {
		if err := mqrest.CheckVersion(r); err != nil {
			return err
		}
		return next(w, r)
	})
}

// guarded insists on the header that a form on another site cannot send.
func guarded(next route) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := mqrest.CheckCSRF(r); err != nil {
			return err
		}
		return next(w, r)
	}
}

func readBody[T Login | Command](r *http.Request) (body T, err error) {
	text, err := httpcall.ReadShort(r)
	if err != nil {
		return body, err
	}
	return parseBody[T](text)
}

func parseBody[T Login | Command](text []byte) (body T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		return body, wire.Errorf(wire.BadOption, "the request's body is not the JSON of this route: %.200v", err)
	}
	if len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0 {
		return body, wire.Errorf(wire.BadOption, "the request's body goes on after its JSON: send one object")
	}
	return body, nil
}
