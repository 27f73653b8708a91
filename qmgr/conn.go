package qmgr

import (
	"context"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/outbox"
	"github.com/bargemq/barge/qmgr/store"
)

// farewellTime is how long an ending connection gets to take its last frames.
const farewellTime = 2 * time.Second

// A conn is one connection, and the engine's Peer for it.
type conn struct {
	server *server
	socket net.Conn
	hello  wire.Hello
	caller engine.Caller
	life   context.Context
	text   []byte // of the files for an apply
	outbox *outbox.Box

	// Under the server's lock.
	session *engine.Session
	postDue bool
}

func (s *server) serveConn(ctx context.Context, socket net.Conn, hello wire.Hello, caller engine.Caller, admitted func()) {
	c := &conn{server: s, life: ctx, socket: socket, hello: hello, caller: caller}
	c.outbox = s.outboxes.NewBox(socket, c.drained)
	stranger, err := c.open()
	if err != nil {
		wire.Refuse(socket, err)
		return
	}
	// A caller with no rights stays in the lobby, where it can crowd nobody out.
	if !stranger {
		admitted()
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	err = c.read(ctx)
	stop()

	c.close(err)
	c.outbox.Close(time.Now().Add(farewellTime))
	wire.Hangup(socket)
}

func (c *conn) open() (stranger bool, err error) {
	s := c.server
	s.Lock()
	defer s.Unlock()
	switch c.hello.Role {
	case wire.RoleClient:
		c.session, err = s.engine.Connect(c.caller, c)
	case wire.RoleChannel:
		c.session, err = s.engine.ConnectChannel(c.hello.Name, c)
	case wire.RoleListener:
		c.session, err = s.engine.ConnectListener(c.hello.Name, c)
	default:
		err = wire.Errorf(wire.ProtocolError, "a channel must connect to a listener's port")
	}
	if err != nil {
		return false, err
	}
	welcome := wire.Welcome{Version: wire.Version, Manager: s.catalog().Manager.Name}
	if c.hello.Role == wire.RoleClient {
		welcome.Features = c.session.Agree(c.hello.Features)
		if welcome.Ticket, err = c.session.Ticket(); err != nil {
			c.session.Close()
			return false, err
		}
	}
	c.Send(&welcome, 0)
	return c.hello.Role == wire.RoleClient && c.session.Stranger(), nil
}

func (c *conn) close(cause error) {
	s := c.server
	s.Lock()
	defer s.Unlock()
	if c.listenerHasLeft() {
		c.session.Excuse()
	}
	c.session.Close()
	if s.links[c.hello.Name].from == c {
		delete(s.links, c.hello.Name)
	}
	if wire.ReasonOf(cause) == wire.ProtocolError {
		c.Send(wire.Outcome(0, cause), 0)
	}
}

// read handles frames until the connection ends. It returns an error only if
// the peer has yet to be told of it.
func (c *conn) read(ctx context.Context) error {
	reader := wire.NewReader(wire.NewSocket(c.socket))
	if c.hello.Role == wire.RoleChannel {
		reader = wire.NewLeanReader(c.socket)
	}
	defer reader.Within(c.server.uploads).Close()
	for {
		f, err := reader.Next()
		if err != nil {
			return err
		}
		command, unblocked, err := c.handleArrived(f, reader)
		if err != nil {
			return err
		}
		if command != nil {
			reader.PassTurn()
			c.command(command)
		}
		// A peer that writes faster than the disk, or does not read, holds up only itself.
		if c.server.log.Pace() != nil {
			return nil
		}
		reader.Release() // not before, so that the budget bounds what the log has yet to write
		if unblocked != nil {
			reader.PassTurn()
		}
		if c.outbox.AwaitRoom(ctx) != nil || unblocked != nil && !wire.AwaitUnlessHungUp(ctx, c.socket, unblocked) {
			return nil
		}
	}
}

// handleArrived gives the engine f and the frames that arrived with it. It stops at a
// Command, which may take a while, or when the session is blocked.
func (c *conn) handleArrived(f wire.Frame, reader *wire.Reader) (_ *wire.Command, unblocked <-chan struct{}, err error) {
	c.server.Lock()
	defer c.server.outboxes.Attend(c.server.Unlock) // which may go on to sync
	for ; err == nil; f, err = reader.Next() {
		if command, is := f.(*wire.Command); is {
			return command, nil, nil
		}
		if c.session.Handle(f) != nil {
			return nil, nil, net.ErrClosed // the engine has said why
		}
		unblocked = c.session.Blocked()
		if unblocked != nil || !reader.Ready() || c.outbox.Congested() {
			return nil, unblocked, nil
		}
	}
	return nil, nil, err
}

// Send implements engine.Peer. The caller holds the server's lock.
func (c *conn) Send(f wire.Frame, after store.Index) {
	if c.outbox.Add(f, after); !c.postDue {
		c.postDue = true
		c.server.toPost = append(c.server.toPost, c)
	}
}

// Congested implements engine.Peer.
func (c *conn) Congested() bool { return c.outbox.Congested() }

func (c *conn) drained() {
	c.server.Lock()
	defer c.server.Unlock()
	c.session.Drained()
}
