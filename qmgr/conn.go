package qmgr

import (
	"context"
	"net"
	"time"

	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/command"
	"github.com/bargemq/barge/qmgr/internal/driver"
)

const (
	// farewellTime is how long an ending connection gets to take its last frames.
	farewellTime = 2 * time.Second
	// longestTurn is how many requests are handled under one take of the lock. A read may hold 100,000 in bundles.
	longestTurn = 4096
)

// A conn is one connection, from a client or from another of the manager's processes.
type conn struct {
	arrival
	server   *server
	hello    wire.Hello
	caller   engine.Caller
	peer     *driver.Peer
	session  *engine.Session // used under the driver's lock
	commands *command.Conn
	wrote    bool // its last frames added to the log
	requests int  // since it last gave way
	vigil    vigil
}

func (s *server) serveConn(ctx context.Context, in arrival, caller engine.Caller) {
	socket, hello := in.socket, in.Note.Hello
	c := &conn{arrival: in, server: s, hello: hello, caller: caller}
	c.peer = s.driver.NewPeer(socket, func() { c.session.Drained() })
	stranger, err := c.open()
	if err != nil {
		wire.Refuse(socket, err)
		return
	}
	// A caller with no rights stays in the lobby, where it can crowd nobody out.
	if !stranger {
		in.leaveLobby()
	}
	if c.wantsHeartbeats() {
		beating, stop := context.WithCancel(ctx)
		defer stop()
		go c.beat(beating)
	}
	c.commands = &command.Conn{
		Life:    ctx,
		Socket:  socket,
		Hello:   hello,
		Caller:  caller,
		Via:     in.via,
		Peer:    c.peer,
		Session: c.session,
	}
	if in.Local != nil {
		c.commands.PID = int(in.Local.PID)
	} else {
		c.commands.Host, _, _ = net.SplitHostPort(in.Note.From) // admission has parsed it
	}
	s.commands.Connected(c.commands)
	stop := context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })
	err = c.read(ctx)
	stop()

	c.close(err)
	c.peer.Close(time.Now().Add(farewellTime))
	wire.Hangup(socket)
}

// open makes the connection's session, and welcomes it. A stranger is a client with no rights.
func (c *conn) open() (stranger bool, err error) {
	s := c.server
	s.driver.Lock()
	defer s.driver.DispatchAndUnlock()
	switch c.hello.Role {
	case wire.RoleClient:
		c.session, err = s.engine.Connect(c.caller, c.peer)
	case wire.RoleChannel:
		c.session, err = s.engine.ConnectChannel(c.hello.Name, c.peer)
	case wire.RoleListener:
		c.session, err = s.engine.ConnectListener(c.hello.Name, c.peer)
	default:
		err = wire.Errorf(wire.ProtocolError, "a channel must connect to a listener's port")
	}
	if err != nil {
		return false, err
	}
	welcome := wire.Welcome{Version: wire.Version, Manager: s.engine.Catalog().Manager.Name}
	if c.hello.Role == wire.RoleClient {
		welcome.Features = c.session.Agree(c.hello.Features)
		welcome.Features |= c.hello.Features & wire.Heartbeats
		welcome.Ticket, err = c.session.Ticket()
		if err != nil {
			c.session.Close()
			return false, err
		}
	}
	c.peer.Send(&welcome, 0)
	return c.hello.Role == wire.RoleClient && c.session.Stranger(), nil
}

func (c *conn) wantsHeartbeats() bool {
	return c.hello.Role == wire.RoleClient && c.hello.Features&wire.Heartbeats != 0
}

// beat sends heartbeats behind the other frames, so they stop if nothing can be committed.
func (c *conn) beat(ctx context.Context) {
	for backoff.Sleep(ctx, control.UntilBeat(wire.ClientBeat)) {
		c.server.driver.Lock()
		if !c.peer.Congested() {
			c.peer.Send(&wire.Heartbeat{}, 0)
		}
		c.server.driver.DispatchAndUnlock()
	}
}

func (c *conn) close(cause error) {
	s := c.server
	s.driver.Lock()
	defer s.driver.DispatchAndUnlock()
	if s.cutting.Load() || c.goBetweenHasLeft() {
		c.session.Excuse()
	}
	c.session.Close()
	s.commands.Disconnected(c.commands)
	if wire.ReasonOf(cause) == wire.ProtocolError {
		c.peer.Send(wire.Outcome(0, cause), 0)
	}
}

// goBetweenHasLeft reports whether c stands in for a caller, and the listener or replica that made it has closed
// it, stopped or died. That is no failure of the caller's. When a caller fails, they say so in frames, or shut
// down only their sending half and wait.
func (c *conn) goBetweenHasLeft() bool { return c.standsIn() && wire.PeerClosed(c.socket) }

func (in arrival) standsIn() bool {
	_, isUnix := in.socket.(*net.UnixConn)
	return in.Note.Hello.Role == wire.RoleListener || isUnix && in.Local == nil || in.via != ""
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
		cmd, unblocked, err := c.handleArrived(f, reader)
		if err != nil {
			return err
		}
		if cmd != nil {
			reader.PassTurn()
			c.server.commands.Handle(c.commands, cmd)
		}
		// A peer that writes faster than the disk, or does not read, delays only itself.
		if c.wrote && c.server.log.Pace() != nil {
			return nil
		}
		reader.Release() // not before, so that the budget bounds what the log has yet to write
		if unblocked != nil {
			reader.PassTurn()
		}
		if c.peer.AwaitRoom(ctx) != nil {
			return nil
		}
		if unblocked != nil && !wire.AwaitUnlessHungUp(ctx, c.socket, unblocked) {
			return nil
		}
		c.betweenTurns(reader)
	}
}

func (c *conn) betweenTurns(reader *wire.Reader) {
	arrived := func() bool { return reader.Ready() || wire.HasInput(c.socket) }
	if c.vigil.due() && c.peer.Idle() {
		c.vigil.keep(arrived)
	}
	if c.requests < giveWayAfter {
		return
	}
	c.requests = 0
	if arrived() { // otherwise it is about to wait anyway
		c.server.ways.giveWay()
	}
}

// handleArrived gives the engine f and the frames that arrived with it. It stops at a
// Command, which may take a while, after longestTurn, or when the session is blocked.
func (c *conn) handleArrived(
	f wire.Frame, reader *wire.Reader,
) (_ *wire.Command, unblocked <-chan struct{}, err error) {
	c.server.driver.Lock()
	defer c.server.driver.DispatchUnlockAndSync()
	c.vigil.noteTurn(&c.server.lastTurn)
	before := c.server.engine.Accepted()
	defer func() { c.wrote = c.server.engine.Accepted() != before }()
	for ; err == nil; f, err = reader.Next() {
		if cmd, ok := f.(*wire.Command); ok {
			return cmd, nil, nil
		}
		if c.session.Handle(f) != nil {
			return nil, nil, net.ErrClosed // the engine has said why
		}
		c.requests += c.session.LastRequests()
		unblocked = c.session.Blocked()
		if unblocked != nil || c.requests >= longestTurn || !reader.Ready() || c.peer.Congested() {
			return nil, unblocked, nil
		}
	}
	return nil, nil, err
}
