package native

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/bargemq/barge/internal/pump"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// relayGrace lets the answer to a stop get through.
const relayGrace = 500 * time.Millisecond

// A TLSConn is a connection whose handshake is done.
type TLSConn interface {
	net.Conn
	CloseWrite() error
}

// Relay serves a client with TLS, whose keys cannot be handed to another process. qmgr gets one
// end of a socket pair, as if that were the caller, and then introduced is called.
// If it does not get so far, Relay tells the client why. One read of conn gives at most stride bytes.
func (s *Server) Relay(ctx context.Context, conn TLSConn, stride int, who caller.Caller, introduced func()) error {
	standing := who.Standing()
	qmgr, err := s.introduce(ctx, conn, who)
	if err != nil {
		wire.Refuse(conn, err)
		return err
	}
	defer func() { _ = qmgr.Close() }()
	introduced()
	return relay(ctx, conn, stride, qmgr, standing)
}

func (s *Server) introduce(ctx context.Context, conn net.Conn, who caller.Caller) (*net.UnixConn, error) {
	note := who.Note()
	hello, err := wire.ReadHello(conn)
	if err != nil {
		return nil, err
	}
	if hello.Role != wire.RoleClient {
		return nil, wire.Errorf(wire.NotAuthorised, "only clients may connect to a listener in that way")
	}
	note.Hello = hello
	qmgr, err := handoff.StandIn(ctx, s.gateway.Child.Dir, home.QmgrHandoff, note)
	if err != nil {
		return nil, caller.Unreachable(s.manager, err)
	}
	return qmgr, nil
}

// relay copies both ways until qmgr has had its last word.
func relay(ctx context.Context, client TLSConn, stride int, qmgr *net.UnixConn, standing func() error) error {
	clientDone := make(chan struct{})
	go func() {
		defer close(clientDone)
		err := pump.Copy(stride, qmgr, client)
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			_, _ = io.Copy(io.Discard, client) // qmgr has gone, and its reason must not be lost to a reset
		}
		_ = qmgr.CloseWrite()
		_ = client.SetWriteDeadline(time.Now().Add(wire.GreetingTimeout))
	}()
	qmgrDone := make(chan struct{})
	go func() {
		defer close(qmgrDone)
		if err := pump.Copy(2*stride, client, wire.NewSocket(qmgr)); err != nil {
			// If we closed first, qmgr would not take it that the client has failed.
			_, _ = io.Copy(io.Discard, qmgr)
		}
		_ = client.CloseWrite()
	}()
	ticks := time.Tick(caller.RecheckEvery)
	for {
		select {
		case <-ticks:
			if err := standing(); err != nil {
				return err
			}
		case <-ctx.Done():
			awaitBriefly(qmgrDone)
			return nil
		case <-qmgrDone:
			awaitBriefly(clientDone)
			return nil
		}
	}
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(relayGrace):
	}
}
