package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// readOptions reads a body that is a JSON object, or nothing.
func readOptions[T any](r *http.Request) (options T, err error) {
	text, err := httpcall.ReadShort(r)
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return options, err
	}
	return parseOptions[T](text)
}

func fieldsIn(text []byte) (given map[string]json.RawMessage, err error) {
	if json.Unmarshal(text, &given) != nil || given == nil {
		return nil, wire.Errorf(wire.BadOption,
			`the request's body is not a JSON object: give one such as {"name": "value"}`)
	}
	return given, nil
}

// parseOptions refuses an option with an empty value: an unset variable must not widen what is selected.
func parseOptions[T any](text []byte) (options T, err error) {
	given, err := fieldsIn(text)
	if err != nil {
		return options, err
	}
	for name, value := range given {
		if slices.Contains([]string{`""`, "null", "0", "-0"}, string(value)) {
			return options, wire.Errorf(wire.BadOption,
				"option %.64q is %s: give it a value, or leave it out", name, value)
		}
	}
	return decodeOptions[T](text)
}

func decodeOptions[T any](text []byte) (options T, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&options)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return options, wire.Errorf(wire.BadOption, "option %q cannot be the %.64s that was given: it takes a %s",
			mismatch.Field, mismatch.Value, mismatch.Type.Kind())
	}
	if _, isBase64 := errors.AsType[base64.CorruptInputError](err); isBase64 {
		return options, wire.Errorf(wire.BadOption, "an option is not valid base64: use the standard, padded form")
	}
	if err != nil {
		return options, wire.Errorf(wire.BadOption,
			"the options have an %.200s: leave it out", strings.TrimPrefix(err.Error(), "json: "))
	}
	return options, nil
}
