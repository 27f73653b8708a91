package web

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/upload"
)

const maxOptions = 64 << 10

// nameIn returns the name in a request's path. It may come after a ~, which no
// name has, since a URL cannot carry . or .. alone, nor be matched on / alone.
func nameIn(r *http.Request) string { return strings.TrimPrefix(r.PathValue("name"), "~") }

// bodyOf starts on the body of r, which src reads, and which has at most so many bytes.
func bodyOf(r *http.Request, src io.Reader, most int64) *upload.Body {
	body := upload.NewBody(r.Context().Value(visitKey{}).(*visit).uploads)
	body.Begin(src, int(min(r.ContentLength, most)))
	return body
}

// readOptions reads a body that is a JSON object, or nothing. An option with an
// empty value is refused: an unset variable must not widen what is selected.
func readOptions[T any](r *http.Request) (options T, err error) {
	body := bodyOf(r, io.LimitReader(r.Body, maxOptions+1), maxOptions+1)
	defer body.Release()
	text, _, err := body.Next()
	text = bom.Trim(text)
	switch {
	case err != nil:
		return options, wire.Errorf(wire.ProtocolError, "the request's body did not all come: %v", err)
	case len(text) > maxOptions:
		return options, wire.Errorf(wire.TooLong, "the request's body is over %d KiB: it should be only a few options, in JSON", maxOptions>>10)
	case r.URL.RawQuery != "":
		return options, wire.Errorf(wire.BadOption, "this route takes no query: give its options in the body, as JSON")
	case len(bytes.TrimSpace(text)) == 0:
		return options, nil
	}
	var given map[string]json.RawMessage
	if json.Unmarshal(text, &given) != nil || given == nil {
		return options, wire.Errorf(wire.BadOption, `the request's body is not a JSON object: give one such as {"name": "value"}, or none`)
	}
	for name, value := range given {
		if slices.Contains([]string{`""`, "null", "0", "-0"}, string(value)) {
			return options, wire.Errorf(wire.BadOption, "option %.64q is %s: give it a value, or leave it out", name, value)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&options)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return options, wire.Errorf(wire.BadOption, "option %q cannot be the %.64s that was given: it takes a %s", mismatch.Field, mismatch.Value, mismatch.Type.Kind())
	} else if err != nil {
		return options, wire.Errorf(wire.BadOption, "the options have an %.200s: leave it out", strings.TrimPrefix(err.Error(), "json: "))
	}
	return options, nil
}

// A query is a request's parameters, and what has been found wrong with them.
type query struct {
	url.Values
	err error
}

func queryOf(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		err = wire.Errorf(wire.BadOption, "the query cannot be read: %v", err)
	}
	for name, given := range values {
		if !slices.Contains(known, name) || len(given) > 1 || given[0] == "" {
			err = wire.Errorf(wire.BadOption, "parameter %.64q is unknown, repeated or empty: use %s", name, strings.Join(known, ", "))
		}
	}
	return &query{values, err}
}

func (q *query) number(name string, otherwise, least, most int) int {
	if !q.Has(name) {
		return otherwise
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil || n < least || n > most {
		q.err = wire.Errorf(wire.BadOption, "%s=%.64q is not valid: use %d to %d", name, q.Get(name), least, most)
	}
	return n
}

func parseID(text string) (client.ID, error) {
	id, err := hex.DecodeString(text)
	if err != nil || len(id) != len(client.ID{}) {
		return client.ID{}, wire.Errorf(wire.BadOption, "the id %.64q is not 48 hex digits", text)
	}
	return client.ID(id), nil
}
