package qmgr

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

const (
	maxConnections = 20_000
	// spareDescriptors are kept from strangers for the store, and for
	// administrators and the manager's own processes.
	spareDescriptors = 512
	storeDescriptors = 128
)

// A connLimit counts the connections, so that they never take the store's descriptors.
type connLimit struct {
	max  int64
	open atomic.Int64
}

// connectionsAllowed returns how many connections the limit on open files leaves room for.
func connectionsAllowed() (int64, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return 0, err
	}
	return int64(min(files.Cur, maxConnections+spareDescriptors)) - spareDescriptors, nil
}

// serveIfRoom runs serve, or refuses c if there are too many connections.
func (l *connLimit) serveIfRoom(c net.Conn, privileged bool, serve func()) {
	defer l.open.Add(-1)
	limit := l.max
	if privileged {
		limit += spareDescriptors - storeDescriptors
	}
	if l.open.Add(1) <= limit {
		serve()
		return
	}
	// Not wire.Refuse, which would keep the descriptor a while.
	refusal := wire.Errorf(wire.TooManyConns,
		"the manager has %d connections, which is its limit: close some, or raise its limit on open files", limit)
	_, _ = c.Write(wire.Append(nil, wire.Outcome(0, refusal)))
	_ = c.Close()
}

// serveLocal serves a connection to barge.sock, where the caller is whoever the
// kernel says it is.
func (s *server) serveLocal(ctx context.Context, c net.Conn) {
	peer, err := s.authn.PeerOf(c.(*net.UnixConn))
	if err != nil {
		wire.Refuse(c, err)
		return
	}
	leaveLobby := func() {}
	if !peer.Admin {
		leaveLobby = s.lobby.Enter(fmt.Sprint("uid ", peer.UID), c)
	}
	defer leaveLobby()
	s.conns.serveIfRoom(c, peer.Admin, func() {
		stop := context.AfterFunc(ctx, func() { _ = c.Close() })
		hello, err := wire.ReadHello(c)
		stop()
		var caller engine.Caller
		if err == nil {
			caller, err = s.authn.AdmitLocal(peer, hello.Role)
		}
		if err != nil {
			wire.Refuse(c, err)
			return
		}
		s.serveConn(ctx, c, hello, caller, leaveLobby)
	})
}

// serveHanded serves a client that came through a listener.
func (s *server) serveHanded(ctx context.Context, via net.Conn) {
	c, note, err := handoff.Receive(via)
	if err != nil {
		return // the listener died in passing it, and the caller sees it close
	}
	leaveLobby := s.lobby.Enter(control.Source(note.From), c)
	defer leaveLobby()
	s.conns.serveIfRoom(c, false, func() {
		caller, err := s.authn.AdmitRemote(ctx, note)
		if err != nil {
			wire.Refuse(c, err)
			return
		}
		note.Hello.Secret = ""
		s.serveConn(ctx, c, note.Hello, caller, leaveLobby)
	})
}
