// Package stomp is a listener's STOMP 1.0, 1.1 and 1.2, over TCP, TLS or a WebSocket.
//
// It reads and writes frames, and keeps the names that a client gives to subscriptions,
// transactions and temporary queues. The rest is the work of the listener's gateway to qmgr.
package stomp

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// Subprotocols are the names by which a WebSocket's client asks for STOMP.
var Subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// Begins reports whether a connection can begin with a byte: that of CONNECT, of STOMP or of a blank line.
func Begins(first byte) bool { return strings.IndexByte("CS\r\n", first) >= 0 }

// A Server serves the connections that a listener has found to speak STOMP.
type Server struct {
	// Uploads may be replaced before the first Serve, to share it with other protocols.
	Uploads *wire.Budget

	gateway gateway.Gateway
	lobby   control.Lobby
}

// NewServer returns a Server whose connections end with ctx.
func NewServer(ctx context.Context, child *control.Child, refusals *control.Refusals) *Server {
	g := gateway.New(ctx, child, refusals)
	return &Server{Uploads: g.Uploads, gateway: g}
}

// Serve returns when it has finished with conn.
func (sv *Server) Serve(conn net.Conn, who caller.Caller) { sv.serve(newStream(conn), conn, who) }

// ServeWebSocket is Serve for a WebSocket, and the socket beneath it.
func (sv *Server) ServeWebSocket(conn *websocket.Conn, socket net.Conn, who caller.Caller) {
	conn.SetReadLimit(-1) // a message is never in memory whole
	sv.serve(&webSocket{conn: conn, socket: socket}, socket, who)
}

func (sv *Server) serve(t transport, socket net.Conn, who caller.Caller) {
	defer t.hangUp()
	session := sv.gateway.WithUploads(sv.Uploads).NewSession("STOMP", socket, who)
	session.Serve(newConnection(session, t), &sv.lobby)
}

// Refuse tells a caller why it will not be served.
func Refuse(conn net.Conn, cause error) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	out := &output{transport: newStream(conn)}
	if cause != nil {
		out.Fail("", cause)
	}
	out.Flush()
	out.transport.hangUp()
}
