// Package classic serves the classic protocol, whose frames are in ipc/classic.
//
// Its callers do not sign in, so they have the rights of the listener's user. It has no
// replies to say how things went: an orderly close means success, and a reset failure.
package classic

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	// Patience is how long a caller has for its first byte. Old clients connect before they read their input.
	Patience = 5 * time.Minute

	maxCallers = 2048
	// frameTime bounds the passage of one frame, either way.
	frameTime = time.Minute
	// orderly is the linger setting of an ordinary close.
	orderly = -1
)

// Begins reports whether a byte is one of the protocol's operations.
func Begins(first byte) bool { return classic.IsOp(first) }

// A Server serves the connections that a listener takes to be classic.
type Server struct {
	gateway gateway.Gateway
	def     config.Listener
	callers chan struct{} // has a token for each
}

// NewServer returns a Server for a listener.
func NewServer(g gateway.Gateway, def config.Listener) *Server {
	return &Server{gateway: g, def: def, callers: make(chan struct{}, maxCallers)}
}

// Serve takes a connection whose close is a reset, and makes that orderly if all goes well.
func (s *Server) Serve(ctx context.Context, conn *net.TCPConn) error {
	select {
	case s.callers <- struct{}{}:
		defer func() { <-s.callers }()
	default:
		return fmt.Errorf("%d classic callers are connected, which is the limit", maxCallers)
	}
	c := &connection{server: s, conn: conn, qmgr: s.gateway.NewSerial()}
	defer c.qmgr.Close()
	err := c.serve(ctx)
	if err == nil || c.sent { // a reset could destroy messages that are on their way
		_ = conn.SetLinger(orderly)
		wire.Hangup(conn)
	}
	return err
}

type connection struct {
	server *Server
	conn   *net.TCPConn
	qmgr   *gateway.Serial
	sent   bool // the caller has been sent a message
}

// serve takes puts until the caller has finished, or asks for a get.
func (c *connection) serve(ctx context.Context) error {
	frames := bufio.NewReaderSize(c.conn, 16<<10)
	for {
		_ = c.conn.SetReadDeadline(time.Time{})
		_, err := frames.Peek(1)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		_ = c.conn.SetReadDeadline(time.Now().Add(frameTime))
		f, err := classic.Read(frames, c.server.def.ClassicLayout)
		if err != nil {
			return err
		}
		if f.Op == classic.Get {
			return c.get(ctx, f)
		}
		if err := c.put(ctx, f); err != nil {
			return err
		}
	}
}

// put takes a key to supersede from after a #, since a frame has no field for one, and no address has a #.
func (c *connection) put(ctx context.Context, f classic.Frame) error {
	address, key, keyed := strings.Cut(f.Queue, "#")
	if keyed && key == "" {
		return fmt.Errorf("%q has no key after its #: give the key to supersede, or leave out the #", f.Queue)
	}
	header := wire.Header{Supersede: key}
	return c.qmgr.Put(ctx, address, wire.Message{Body: f.Data, Type: f.Type, Header: header.Encode()})
}

var errCallerGone = errors.New("the caller has gone")

// get sends the first message to come, and then whatever else is queued.
func (c *connection) get(ctx context.Context, request classic.Frame) error {
	present, gone := context.WithCancelCause(ctx)
	defer gone(nil)
	_ = c.conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, c.conn)
		gone(errCallerGone)
	}()
	for {
		frame, err := c.take(present, request)
		reason := wire.ReasonOf(err)
		switch {
		case reason == wire.NoMessage || errors.Is(err, errCallerGone):
			return nil
		case reason == wire.ConnectionBroken && !c.sent:
			continue // qmgr has restarted, and the wait goes on
		case err != nil:
			return err
		}
		_ = c.conn.SetWriteDeadline(time.Now().Add(frameTime))
		if _, err := c.conn.Write(frame); err != nil {
			return fmt.Errorf("a message from %q was lost in sending: %w", request.Queue, err)
		}
		c.sent = true
	}
}

// take removes one message and returns its frame. One that fits no frame, or
// that the caller is not there for, stays.
func (c *connection) take(ctx context.Context, request classic.Frame) (frame []byte, err error) {
	get := gateway.Get{Queue: request.Queue, Type: request.Type, MaxBody: classic.MaxData, Wait: !c.sent}
	err = c.qmgr.Take(ctx, get, func(m *wire.Message) (err error) {
		frame, err = classic.Frame{Op: classic.Put, Queue: request.Queue, Type: m.Type, Data: m.Body}.Encode()
		if err == nil && wire.HungUp(c.conn) {
			return errCallerGone
		}
		return err
	})
	return frame, err
}
