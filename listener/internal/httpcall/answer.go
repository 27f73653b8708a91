package httpcall

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// RequestTime bounds the reading of a request, and then the work for it.
const RequestTime = 30 * time.Second

var errTimeout = wire.Errorf(wire.Unavailable, "the manager has not answered in %s: see `barge status`", RequestTime)

// Routes are handlers, by the patterns of an http.ServeMux.
type Routes map[string]http.Handler

// A Refusal is an error as a caller gets it.
type Refusal struct {
	Status int         `json:"-"`
	Reason wire.Reason `json:"reason"`
	Text   string      `json:"error"`
}

func (r Refusal) Error() string { return r.Text }

// Refuse returns a Refusal whose status is not the one that its reason implies.
func Refuse(status int, reason wire.Reason, text string) error {
	return Refusal{Status: status, Reason: reason, Text: text}
}

var statuses = map[wire.Reason]int{
	wire.BadName:          http.StatusBadRequest,
	wire.BadOption:        http.StatusBadRequest,
	wire.BadMessage:       http.StatusBadRequest,
	wire.BadDefinition:    http.StatusBadRequest,
	wire.BadSelector:      http.StatusBadRequest,
	wire.BadTopic:         http.StatusBadRequest,
	wire.ProtocolError:    http.StatusBadRequest,
	wire.NotAuthorised:    http.StatusForbidden,
	wire.BadCertificate:   http.StatusForbidden,
	wire.UnknownObject:    http.StatusNotFound,
	wire.UnknownManager:   http.StatusNotFound,
	wire.NoSubscription:   http.StatusNotFound,
	wire.NoMessage:        http.StatusNotFound,
	wire.TooLong:          http.StatusRequestEntityTooLarge,
	wire.KeyUsed:          http.StatusUnprocessableEntity,
	wire.Unsupported:      http.StatusNotImplemented,
	wire.Failed:           http.StatusInternalServerError,
	wire.Unavailable:      http.StatusServiceUnavailable,
	wire.Quiescing:        http.StatusServiceUnavailable,
	wire.ConnectionBroken: http.StatusServiceUnavailable,
	wire.TooManyConns:     http.StatusServiceUnavailable,
	wire.OutcomeUnknown:   http.StatusGatewayTimeout,
	wire.NoSpace:          http.StatusInsufficientStorage,
	wire.NoMemory:         http.StatusInsufficientStorage,
}

// RefusalOf takes a reason with no status of its own for a conflict with the state of things.
func RefusalOf(err error) Refusal {
	if r, ok := errors.AsType[Refusal](err); ok {
		return r
	}
	r := Refusal{Status: http.StatusConflict, Reason: wire.ReasonOf(err), Text: err.Error()}
	if e, ok := errors.AsType[*client.Error](err); ok {
		r.Reason = wire.Reason(e.Reason)
	}
	if status, ok := statuses[r.Reason]; ok {
		r.Status = status
	}
	return r
}

// An ErrorFormat writes a refusal in the form that an API's callers read.
type ErrorFormat func(http.ResponseWriter, Refusal)

// PlainErrors is the ErrorFormat of Barge's own routes.
func PlainErrors(w http.ResponseWriter, refused Refusal) { WriteJSON(w, refused.Status, refused) }

// Handle bounds a route's work in time, and answers its error. A route that
// returns one has written nothing.
func Handle(format ErrorFormat, route func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeoutCause(r.Context(), RequestTime, errTimeout)
		defer cancel()
		if err := route(w, r.WithContext(ctx)); err != nil {
			Fail(w, r, format, err)
		}
	})
}

// Fail answers a request with an error.
func Fail(w http.ResponseWriter, r *http.Request, format ErrorFormat, err error) {
	refused := RefusalOf(err)
	if refused.Status == http.StatusUnauthorized {
		// Basic would have a browser put its own dialog over the page that asked.
		scheme := `Basic realm="Barge", charset="UTF-8"`
		if r.Header.Get("X-Requested-With") != "" {
			scheme = `Bearer realm="Barge"`
		}
		w.Header().Set("WWW-Authenticate", scheme)
	}
	format(w, refused)
}

// WriteJSON answers with a value.
func WriteJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the caller has gone
}
