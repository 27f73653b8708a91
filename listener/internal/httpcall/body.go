package httpcall

import (
	"bytes"
	"io"
	"net/http"

	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// ReadShort returns the JSON in a request's body, unparsed.
func ReadShort(r *http.Request) ([]byte, error) {
	const limit = ShortBody + 1 // a byte more shows that it is too long
	body := gateway.NewBody(ConnOf(r).Gateway.Uploads)
	body.Begin(io.LimitReader(r.Body, limit), int(min(r.ContentLength, limit)))
	defer body.Release()
	text, _, err := body.Next()
	text = bom.Trim(text)
	switch {
	case err != nil:
		return nil, wire.Errorf(wire.ProtocolError, "the request's body did not all come: %v", err)
	case len(text) > ShortBody:
		return nil, wire.Errorf(wire.TooLong, "the request's body is over %d KiB: it should be only a few options, "+
			"in JSON; put a long message with the messaging REST API", ShortBody>>10)
	case r.URL.RawQuery != "":
		return nil, wire.Errorf(wire.BadOption, "this route takes no query: give its options in the body, as JSON")
	}
	return bytes.Clone(text), nil // which outlives the body's memory
}
