package web

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const (
	restPrefix = "/ibmmq/"
	csrfHeader = "ibm-mq-rest-csrf-token"

	maxWait                        = 24 * time.Hour
	usualRESTListed, maxRESTListed = 10, 10_000
	// sniffed is how much of a body decides whether it is text.
	sniffed = wire.ChunkSize
	// maxPropertiesHeader is within what curl, Python and Java read. A caller
	// that gave up on its answer would already have taken the message.
	maxPropertiesHeader = 60 << 10
)

// rest serves IBM MQ's messaging REST API.
type rest struct {
	server *Server

	mu sync.Mutex
	// leaving counts messages that a caller may have, and whose removal is not yet on disk.
	leaving map[client.ID]int
}

// A restCall is a request whose caller has been let in.
type restCall struct {
	*transfer
	dialect
	conn  *client.Conn
	queue string
}

func restRoute(route func(restCall) error) http.Handler {
	return paced(func(t *transfer) error {
		r := t.request
		d := dialect(r.PathValue("version"))
		if d != v1 && d != v2 && d != v3 {
			return refusal{http.StatusNotFound, wire.BadOption, "there is no such version of the API: use v1, v2 or v3"}
		}
		if changes := r.Method == http.MethodPost || r.Method == http.MethodDelete; changes && r.Header.Values(csrfHeader) == nil {
			return refusal{http.StatusForbidden, wire.NotAuthorised, "the request has no " + csrfHeader + " header: add one, with any value"}
		}
		return asCaller(r, caller.Caller.Client, func(conn *client.Conn) error {
			if manager := r.PathValue("manager"); manager != conn.Manager() {
				return wire.Errorf(wire.NotThisManager, "this is manager %s, not %.64q: use that name, and QUEUE@MANAGER to put to a queue elsewhere", conn.Manager(), manager)
			}
			t.Header()["ibm-mq-resolved-qmgr"] = []string{conn.Manager()}
			return route(restCall{t, d, conn, nameIn(r)})
		})
	})
}

func put(c restCall) error {
	r := c.request
	if r.URL.RawQuery != "" {
		return wire.Errorf(wire.BadOption, "a put takes no query: give its options as ibm-mq-md- headers")
	}
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") {
		return refusal{http.StatusUnsupportedMediaType, wire.BadOption, "a body is stored as it comes, and not decoded: leave out Content-Encoding"}
	}
	m, err := c.parseDescriptor(r.Header)
	if err != nil {
		return err
	}
	id, err := c.store(m)
	if err != nil {
		return err
	}
	c.Header()[messageIDHeader] = []string{c.hex(id[:])}
	c.WriteHeader(http.StatusCreated)
	return nil
}

// store puts m with the request's body.
func (c restCall) store(m client.Message) (client.ID, error) {
	r := c.request
	body := bodyOf(r, c.transfer, math.MaxInt32)
	defer body.Release()
	piece, last, err := body.Next()
	if err != nil {
		return client.ID{}, err
	}
	if last {
		m.Body = piece
		return c.conn.Put(r.Context(), c.queue, m)
	}
	atLeast := max(int(min(r.ContentLength, math.MaxInt32)), len(piece)+1)
	return c.conn.PutFrom(r.Context(), c.queue, m, body.Rest(piece), atLeast)
}

// selection reads the query, which may have other parameters too. An id of zeros selects any, as in IBM MQ.
func (c restCall) selection(others ...string) (*query, []client.Selector) {
	q := queryOf(c.request, append(others, "messageId", "correlationId")...)
	correlID, err := c.parseCorrelID(q.Get("correlationId"))
	selectors := []client.Selector{client.WithCorrelID(correlID)}
	if err == nil && q.Has("messageId") {
		var id client.ID
		if id, err = parseID(strings.TrimPrefix(q.Get("messageId"), hexMark)); id != (client.ID{}) {
			selectors = append(selectors, client.WithID(id))
		} else if err == nil && q.err == nil {
			err = c.checkHasIDs()
		}
	}
	if err != nil {
		q.err = err
	}
	return q, selectors
}

// checkHasIDs asks for an id that no message has, which a kernel queue refuses.
func (c restCall) checkHasIDs() error {
	none := client.WithID(client.ID{})
	if c.request.Method == http.MethodDelete {
		_, _, err := c.hold(0, []client.Selector{none})
		return err
	}
	for _, err := range c.conn.Skim(c.request.Context(), c.queue, 0, none) {
		return err
	}
	return nil
}

// skim shows each selected message to visit, until that has had enough.
func (api *rest) skim(c restCall, selectors []client.Selector, visit func(*client.Message) (more bool)) error {
	api.mu.Lock()
	leaving := maps.Clone(api.leaving)
	api.mu.Unlock()
	return api.server.inTurn(c.request.Context(), func() error {
		for m, err := range c.conn.Skim(c.request.Context(), c.queue, sniffed, selectors...) {
			if err != nil || leaving[m.ID] == 0 && !visit(m) {
				return err
			}
		}
		return nil
	})
}

func (api *rest) browse(c restCall) error {
	q, selectors := c.selection()
	if q.err != nil {
		return q.err
	}
	var first *client.Message
	if err := api.skim(c, selectors, func(m *client.Message) bool { first = m; return false }); err != nil {
		return err
	}
	return c.answerWith(first)
}

type restList struct {
	Messages []restListed `json:"messages"`
}

type restListed struct {
	MessageID     string `json:"messageId,omitempty"`
	CorrelationID string `json:"correlationId,omitempty"`
	Format        string `json:"format"`
}

func (api *rest) list(c restCall) error {
	q, selectors := c.selection("limit")
	limit := min(q.number("limit", usualRESTListed, 1, math.MaxInt32), maxRESTListed)
	if q.err != nil {
		return q.err
	}
	found := []restListed{}
	err := api.skim(c, selectors, func(m *client.Message) bool {
		format, _ := formatOf(m)
		found = append(found, restListed{c.messageID(m.ID), c.correlID(m.CorrelID), format})
		return len(found) < limit
	})
	if err == nil {
		writeJSON(c.transfer, http.StatusOK, restList{found})
	}
	return err
}

// formatOf names the format of a skimmed message, as IBM MQ and as HTTP do.
func formatOf(m *client.Message) (format, contentType string) {
	start := m.Body
	if len(start) < m.Length {
		start = withoutSplitRune(start)
	}
	if utf8.Valid(start) {
		return "MQSTR", "text/plain;charset=utf-8"
	}
	return "MQNONE", "application/octet-stream"
}

// answerWith sends a message, or says that there is none.
func (c restCall) answerWith(m *client.Message) error {
	if m == nil {
		c.WriteHeader(http.StatusNoContent)
		return nil
	}
	descriptor := c.descriptor(m)
	if len(strings.Join(descriptor[propertiesHeader], "")) > maxPropertiesHeader { //nolint:staticcheck // the key is in IBM's spelling
		return refusal{http.StatusNotImplemented, wire.TooLong, "the properties of message " + m.ID.String() + " are too long for a header: take it with v2, or `barge get`"}
	}
	maps.Copy(c.Header(), descriptor)
	_, contentType := formatOf(m)
	c.send(c.conn, m, contentType)
	return nil
}

// take removes a message only once it has arrived. Until then it is held.
func (api *rest) take(c restCall) error {
	q, selectors := c.selection("wait")
	wait := time.Duration(q.number("wait", 0, 0, int(maxWait.Milliseconds()))) * time.Millisecond
	if q.err != nil {
		return q.err
	}
	// Package http watches for a caller's going only once the body has been read.
	if n, err := io.CopyN(io.Discard, c.transfer, maxOptions); n == maxOptions {
		return wire.Errorf(wire.TooLong, "the request has a long body, which a DELETE has no use for: leave it out")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	holder, m, err := c.hold(0, selectors) // a short wait could end before qmgr had looked
	if err == nil && m == nil && wait > 0 {
		holder, m, err = c.hold(wait, selectors)
	}
	if err != nil {
		return err
	}
	if m == nil {
		return c.answerWith(nil)
	}
	defer api.hide(m.ID)()
	if err := api.handOver(c, holder, m); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.request.Context()), requestTime)
	defer cancel()
	if err := errors.Join(holder.Ack(m), holder.Close(ctx)); err != nil {
		api.server.child.Log.Warn().Err(err).Str("queue", c.queue).Stringer("id", m.ID).Msg("a message that an HTTP caller took may be delivered again")
	}
	return nil
}

// handOver returns nil once m has arrived. Otherwise it gives m back: as a failure
// only if the caller's host acknowledged some of it, and the caller then went or stalled.
func (api *rest) handOver(c restCall, holder *client.Receiver, m *client.Message) error {
	before, arrived := c.acknowledged(), false
	defer func() {
		if arrived {
			return
		}
		if c.acknowledged() > before && api.server.arrivals.life.Err() == nil {
			_ = holder.Backout(m) // or else the connection's end gives it back
		}
		c.decline(holder)
	}()
	if err := c.answerWith(m); err != nil {
		return err
	}
	arrived = c.arrived()
	if !arrived {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// decline gives back a message that the caller has not been sent.
func (c restCall) decline(holder *client.Receiver) {
	_ = holder.Decline(c.request.Context()) // which is sent even if it cannot be awaited
}

// hold returns the next message, or nil if none comes in time.
func (c restCall) hold(wait time.Duration, selectors []client.Selector) (*client.Receiver, *client.Message, error) {
	ctx, cancel := c.request.Context(), func() {}
	if c.allow(wait); wait > 0 {
		ctx, cancel = context.WithTimeoutCause(ctx, wait, client.ErrNoMessage)
	}
	defer cancel()
	holder := c.conn.Receive(c.queue, client.ReceiveOptions{Prefetch: 1, Limit: 1, NoWait: wait == 0, NoAttachments: true, Skim: sniffed}, selectors...)
	m, err := holder.Next(ctx)
	if err == nil {
		err = context.Cause(c.request.Context())
	}
	if err != nil {
		c.decline(holder)
		if m = nil; errors.Is(err, client.ErrNoMessage) && !errors.Is(err, client.ErrUnavailable) {
			err = nil
		}
	}
	return holder, m, err
}

// hide keeps a caller from browsing a message that it has just taken.
func (api *rest) hide(id client.ID) (show func()) {
	if id == (client.ID{}) { // from a kernel queue, which it has left
		return func() {}
	}
	api.mu.Lock()
	defer api.mu.Unlock()
	api.leaving[id]++
	return func() {
		api.mu.Lock()
		defer api.mu.Unlock()
		if api.leaving[id]--; api.leaving[id] == 0 {
			delete(api.leaving, id)
		}
	}
}
