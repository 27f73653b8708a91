package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
	"github.com/bargemq/barge/listener/stomp"
)

const webSocketPath = "/ws"

// webSocket passes a connection to STOMP, which bounds it and ends it on a stop.
func (s *Server) webSocket(w http.ResponseWriter, r *http.Request) error {
	if s.stomp == nil {
		return httpcall.Refuse(http.StatusNotFound, wire.ProtocolError,
			`this listener does not speak STOMP: add "stomp" to its protocols`)
	}
	if checkOrigin(r) != nil { // a browser adds the password that it remembers for the console, whichever page asks
		r.Header.Del("Authorization")
	}
	who, err := httpcall.CallerOf(r)
	if err != nil {
		return err
	}
	// guard has checked the origin.
	options := &websocket.AcceptOptions{Subprotocols: stomp.Subprotocols, InsecureSkipVerify: true}
	conn, err := websocket.Accept(w, r, options)
	if err == nil { // or else Accept has answered
		s.stomp.ServeWebSocket(conn, httpcall.ConnOf(r), who)
	}
	return nil
}

// checkWebSocket lets in the pages of the listener's origins, which no other route does.
func (s *Server) checkWebSocket(r *http.Request) error {
	origin := r.Header.Get("Origin")
	listed := func(known string) bool { return strings.EqualFold(known, origin) }
	if slices.ContainsFunc(s.origins, listed) || checkOrigin(r) == nil {
		return nil
	}
	return httpcall.Refuse(http.StatusForbidden, wire.NotAuthorised,
		fmt.Sprintf("the WebSocket comes from a page of %.255q: add that to the listener's origins", origin))
}
