package qmgr

import (
	"context"
	"errors"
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
		if f, err = c.handleArrived(f, reader); err != nil {
			return err
		}
		if f != nil {
			reader.PassTurn()
		}
		goesOn := true
		switch f := f.(type) {
		case *wire.Command:
			c.command(f)
		case *wire.Put:
			goesOn = c.awaitRoom(ctx, f, &f.Wait)
		case *wire.Upload:
			goesOn = c.awaitRoom(ctx, f, &f.Wait)
		}
		// A peer that writes faster than the disk, or does not read, holds up only itself.
		if !goesOn || c.server.log.Pace() != nil {
			return nil
		}
		reader.Release() // not before, so that the budget bounds what the log has yet to write
		if c.outbox.AwaitRoom(ctx) != nil {
			return nil
		}
	}
}

// handleArrived gives the engine f and the frames that arrived with it. It stops
// at one that may take a while, and returns it: a Command, or one that must wait for room.
func (c *conn) handleArrived(f wire.Frame, reader *wire.Reader) (slow wire.Frame, err error) {
	c.server.Lock()
	defer c.server.outboxes.Attend(c.server.Unlock) // which may go on to sync
	for ; err == nil; f, err = reader.Next() {
		if _, isCommand := f.(*wire.Command); isCommand {
			return f, nil
		}
		switch err := c.session.Handle(f); {
		case errors.Is(err, engine.ErrNoRoomYet):
			return f, nil
		case err != nil:
			return nil, net.ErrClosed // the engine has said why
		case !reader.Ready() || c.outbox.Congested():
			return nil, nil
		}
	}
	return nil, err
}

// The kernel cannot say that a queue has room, so a waiting put is tried again.
const (
	firstPutRetry   = 100 * time.Microsecond
	longestPutRetry = 50 * time.Millisecond
)

// awaitRoom repeats f, whose Wait is left, until it is taken, and reports whether the connection goes on.
func (c *conn) awaitRoom(ctx context.Context, f wire.Frame, left *time.Duration) bool {
	start, wait := time.Now(), *left
	for pause := firstPutRetry; ; pause = min(2*pause, longestPutRetry) {
		if time.Sleep(min(pause, *left)); ctx.Err() != nil || wire.HungUp(c.socket) {
			return false
		}
		*left = max(0, wait-time.Since(start))
		c.server.Lock()
		err := c.session.Handle(f)
		c.server.Unlock()
		if !errors.Is(err, engine.ErrNoRoomYet) {
			return err == nil
		}
	}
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
