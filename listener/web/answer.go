package web

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// A refusal is an error as a caller gets it.
type refusal struct {
	status int
	Reason wire.Reason `json:"reason"`
	Text   string      `json:"error"`
}

func (r refusal) Error() string { return r.Text }

var statuses = map[wire.Reason]int{
	wire.BadName: http.StatusBadRequest, wire.BadOption: http.StatusBadRequest, wire.BadMessage: http.StatusBadRequest,
	wire.BadDefinition: http.StatusBadRequest, wire.ProtocolError: http.StatusBadRequest,
	wire.NotAuthorised: http.StatusForbidden, wire.BadCertificate: http.StatusForbidden,
	wire.UnknownObject: http.StatusNotFound, wire.UnknownManager: http.StatusNotFound, wire.NoMessage: http.StatusNotFound,
	wire.TooLong:     http.StatusRequestEntityTooLarge,
	wire.Failed:      http.StatusInternalServerError,
	wire.Unavailable: http.StatusServiceUnavailable, wire.Quiescing: http.StatusServiceUnavailable,
	wire.ConnectionBroken: http.StatusServiceUnavailable, wire.TooManyConns: http.StatusServiceUnavailable,
	wire.OutcomeUnknown: http.StatusGatewayTimeout,
	wire.NoSpace:        http.StatusInsufficientStorage, wire.NoMemory: http.StatusInsufficientStorage,
}

// refusalOf takes a reason with no status of its own for a conflict with the state of things.
func refusalOf(err error) refusal {
	if r, ok := errors.AsType[refusal](err); ok {
		return r
	}
	r := refusal{http.StatusConflict, wire.ReasonOf(err), err.Error()}
	if e, ok := errors.AsType[*client.Error](err); ok {
		r.Reason = wire.Reason(e.Reason)
	}
	if status, known := statuses[r.Reason]; known {
		r.status = status
	}
	return r
}

// handle bounds a route's work in time, and answers its error. A route that
// returns one has written nothing.
func handle(route func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeoutCause(r.Context(), requestTime, errTimeout)
		defer cancel()
		if err := route(w, r.WithContext(ctx)); err != nil {
			fail(w, r, err)
		}
	})
}

var errTimeout = wire.Errorf(wire.Unavailable, "the manager has not answered in %s: see `barge status`", requestTime)

// answer makes a route of a function whose result is sent as JSON.
func answer[T any](route func(*http.Request) (T, error)) http.Handler {
	return handle(func(w http.ResponseWriter, r *http.Request) error {
		result, err := route(r)
		if err == nil {
			writeJSON(w, http.StatusOK, result)
		}
		return err
	})
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	refused := refusalOf(err)
	if refused.status == http.StatusUnauthorized {
		// Basic would have a browser put its own dialog over the page that asked.
		scheme := `Basic realm="Barge", charset="UTF-8"`
		if r.Header.Get("X-Requested-With") != "" {
			scheme = `Bearer realm="Barge"`
		}
		w.Header().Set("WWW-Authenticate", scheme)
	}
	if strings.HasPrefix(r.URL.Path, restPrefix) {
		writeRESTError(w, refused)
	} else {
		writeJSON(w, refused.status, refused)
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the caller has gone
}

// Refuse tells a caller that will not be served why, and closes conn.
func Refuse(conn net.Conn, cause error) {
	refused := refusalOf(cause)
	body, _ := json.Marshal(refused) // a number and a string
	response := http.Response{
		StatusCode: refused.status, ProtoMajor: 1, ProtoMinor: 1, Close: true, Header: http.Header{"Content-Type": {"application/json"}},
		ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body)),
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = response.Write(conn)
	wire.Hangup(conn)
}
