// Package amqp is a listener's AMQP 1.0, with what JMS needs of it.
//
// A connection is a state machine that does no I/O: the gateway gives it the client's frames and qmgr's, and
// writes out what it has made of them. Messages and their outcomes are pipelined. An attach, a detach or an end
// is carried out to its answer before the client's next frame, so no frame finds a link half made.
//
// A mistake ends the least that it can: a message, a link, a session or the connection.
package amqp

import (
	"errors"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// Begins reports whether a connection can begin with a byte.
func Begins(first byte) bool { return first == frame.AMQPHeader[0] }

// A Server serves the connections that a listener has found to speak AMQP.
type Server struct {
	gateway gateway.Gateway
	lobby   control.Lobby
}

// NewServer returns a Server whose connections end with the listener.
func NewServer(g gateway.Gateway) *Server { return &Server{gateway: g} }

// Serve returns when it has finished with conn.
func (sv *Server) Serve(conn net.Conn, who caller.Caller) {
	defer wire.Hangup(conn)
	duplex := sv.gateway.NewDuplex("AMQP", conn, who)
	c := newConnection(duplex)
	c.hasCertificate = len(who.Chain) > 0
	err := duplex.Serve(c, &sv.lobby)
	_, isMistake := errors.AsType[*frame.Error](err)
	if isMistake {
		duplex.NoteRefusal(err)
	}
}

// Refuse tells a caller why it will not be served.
func Refuse(conn net.Conn, cause error) {
	defer wire.Hangup(conn)
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	newConnection(nil).turnAway(conn, cause)
}
