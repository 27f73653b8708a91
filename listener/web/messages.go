package web

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/client/messagejson"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const (
	// maxBrowsing requests hold messages in memory at a time. Others wait.
	maxBrowsing = 4

	usualListed, maxListed       = 50, 500
	usualBodyBytes, maxBodyBytes = 4 << 10, 64 << 10
	maxSkipped                   = 1_000_000
)

// A listedMessage has the start of its body, and the length of the whole.
type listedMessage struct {
	messagejson.Message
	Truncated bool `json:"truncated,omitempty"`
}

func listed(m *client.Message) listedMessage {
	truncated := len(m.Body) < m.Length
	if truncated {
		m.Body = withoutSplitRune(m.Body)
	}
	shown := messagejson.Of(m)
	shown.Length = m.Length
	return listedMessage{shown, truncated}
}

// withoutSplitRune keeps text that has been cut from being taken for binary.
func withoutSplitRune(start []byte) []byte {
	for end := len(start); end >= 0 && end > len(start)-utf8.UTFMax; end-- {
		if utf8.Valid(start[:end]) {
			return start[:end]
		}
	}
	return start
}

// browse runs work as the request's caller, when its turn has come.
func (s *Server) browse(r *http.Request, work func(*client.Conn) error) error {
	return asCaller(r, caller.Caller.Client, func(conn *client.Conn) error {
		select {
		case s.browsing <- struct{}{}:
			defer func() { <-s.browsing }()
			return work(conn)
		case <-r.Context().Done():
			return wire.Errorf(wire.Unavailable, "%d other requests have been reading messages all this while: try again", maxBrowsing)
		}
	})
}

func (s *Server) messages(w http.ResponseWriter, r *http.Request) error {
	q := queryOf(r, "limit", "skip", "body_bytes", "type", "id", "correl_id")
	limit, skip := q.number("limit", usualListed, 1, maxListed), q.number("skip", 0, 0, maxSkipped)
	bodyBytes := q.number("body_bytes", usualBodyBytes, 0, maxBodyBytes)
	selectors := []client.Selector{client.OfType(int64(q.number("type", 0, -math.MaxInt, math.MaxInt))), client.WithCorrelID([]byte(q.Get("correl_id")))}
	if q.err != nil {
		return q.err
	}
	if q.Has("id") {
		id, err := parseID(q.Get("id"))
		if err != nil {
			return err
		}
		selectors = append(selectors, client.WithID(id))
	}
	return s.browse(r, func(conn *client.Conn) error {
		page := []listedMessage{}
		for m, err := range conn.Skim(r.Context(), nameIn(r), bodyBytes, selectors...) {
			if err != nil {
				return err
			}
			if skip--; skip >= 0 {
				continue
			}
			if page = append(page, listed(m)); len(page) == limit {
				break
			}
		}
		writeJSON(w, http.StatusOK, page)
		return nil
	})
}

// body is always a download, so that no browser takes a message for a page.
func (s *Server) body(w http.ResponseWriter, r *http.Request) error {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	return s.browse(r, func(conn *client.Conn) error {
		m, err := find(r.Context(), conn, nameIn(r), id)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="`+id.String()+`"`)
		w.Header().Set("Content-Length", strconv.Itoa(len(m.Body)))
		_, _ = w.Write(m.Body) // the caller has gone
		return nil
	})
}

func find(ctx context.Context, conn *client.Conn, queue string, id client.ID) (*client.Message, error) {
	for m, err := range conn.Browse(ctx, queue, client.WithID(id)) {
		return m, err
	}
	return nil, wire.Errorf(wire.NoMessage, "message %s has left %s, or a program or a channel is holding it", id, queue)
}
