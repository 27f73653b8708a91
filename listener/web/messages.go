package web

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"net/http"
	"unicode/utf8"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const (
	// maxBrowsing requests hold messages in memory at a time. Others wait.
	maxBrowsing = 4
	// shortPage is what any connection may hold while its caller reads.
	shortPage = 256 << 10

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

// inTurn runs work that reads pages of messages, when its turn has come.
func (s *Server) inTurn(ctx context.Context, work func() error) error {
	select {
	case s.browsing <- struct{}{}:
		defer func() { <-s.browsing }()
		return work()
	case <-ctx.Done():
		return errBusy
	}
}

var errBusy = wire.Errorf(wire.Unavailable, "%d other requests have been reading messages all this while: try again", maxBrowsing)

// sendPage holds no turn while it writes, since a caller may be slow. A long page
// takes a place among those being sent. If it must wait for one, it is dropped and read again.
func (s *Server) sendPage(w http.ResponseWriter, r *http.Request, read func() ([]listedMessage, error)) error {
	var page bytes.Buffer
	fill := func() error {
		messages, err := read()
		if err != nil {
			return err
		}
		return json.NewEncoder(&page).Encode(messages)
	}
	err := s.inTurn(r.Context(), fill)
	if err == nil && page.Len() > shortPage {
		select {
		case s.sending <- struct{}{}:
		default:
			page = bytes.Buffer{}
			select {
			case s.sending <- struct{}{}:
				err = s.inTurn(r.Context(), fill)
			case <-r.Context().Done():
				return errBusy
			}
		}
		defer func() { <-s.sending }()
	}
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		_, _ = page.WriteTo(w) // the caller has gone
	}
	return err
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
	return asCaller(r, caller.Caller.Client, func(conn *client.Conn) error {
		return s.sendPage(w, r, func() ([]listedMessage, error) {
			page, skip := []listedMessage{}, skip
			for m, err := range conn.Skim(r.Context(), nameIn(r), bodyBytes, selectors...) {
				if err != nil {
					return nil, err
				}
				if skip--; skip >= 0 {
					continue
				}
				if page = append(page, listed(m)); len(page) == limit {
					break
				}
			}
			return page, nil
		})
	})
}

func (s *Server) body(t *transfer) error {
	r := t.request
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	return asCaller(r, caller.Caller.Client, func(conn *client.Conn) error {
		var m *client.Message
		err := s.inTurn(r.Context(), func() (err error) {
			m, err = find(r.Context(), conn, nameIn(r), id)
			return err
		})
		if err == nil {
			t.send(conn, m, "application/octet-stream")
		}
		return err
	})
}

func find(ctx context.Context, conn *client.Conn, queue string, id client.ID) (*client.Message, error) {
	for m, err := range conn.Skim(ctx, queue, 0, client.WithID(id)) {
		return m, err
	}
	return nil, wire.Errorf(wire.NoMessage, "message %s has left %s, or a program or a channel is holding it", id, queue)
}
