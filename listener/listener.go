// Package listener is the process that serves one TCP port. It checks the allow list,
// does TLS, and tells protocols apart by their first byte.
//
// Each protocol is a package below this one, and a row of the table in protocols.go.
// All reach qmgr through internal/gateway.
package listener

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
	"github.com/bargemq/barge/listener/stomp"
)

// The linger settings of a socket.
const (
	reset   = 0
	orderly = -1
)

type listener struct {
	def     config.Listener
	manager string
	gateway gateway.Gateway
	keyring *secure.Keyring
	lobby   control.Lobby

	servers  map[config.Protocol]server // of the protocols that it speaks
	patience time.Duration              // for a caller's first byte
	stomp    *stomp.Server              // for HTTP's WebSockets, if it speaks STOMP

	readingAhead chan struct{} // has a token for each TLS connection that does
}

// Run serves until ctx ends.
func Run(ctx context.Context, child *control.Child) error {
	def, manager, err := control.Definition[config.Listener](ctx, child)
	if err != nil {
		return err
	}
	port, err := child.Socket(0)
	if err != nil {
		return err
	}
	l := &listener{
		def:          def,
		manager:      manager,
		gateway:      gateway.New(ctx, child, &control.Refusals{Log: child.Log}),
		keyring:      &secure.Keyring{Files: def.Files(child.Dir)},
		readingAhead: make(chan struct{}, fewTLS),
	}
	l.startProtocols()
	child.Log.Info().Stringer("address", port.Addr()).Msg("listening")
	child.Ready()
	control.Serve(ctx, port, child.Log, func(conn net.Conn) { l.serve(ctx, conn.(*net.TCPConn)) })
	return nil
}

// An arrival is a connection on its way to a protocol.
type arrival struct {
	socket *net.TCPConn
	conn   net.Conn // the socket, or TLS over it
	who    caller.Caller

	leaveLobby  func()
	surviveStop func() bool // keeps the listener's stop from closing the socket
}

// detach is for a protocol that now sees to its own limits, and to a stop.
func (a *arrival) detach() {
	a.leaveLobby()
	a.surviveStop()
}

func (l *listener) serve(ctx context.Context, socket *net.TCPConn) {
	defer func() { _ = socket.Close() }()
	// To some callers an orderly close means "stored". So until we know better
	// any close is a reset, even by the death of this process.
	_ = socket.SetLinger(reset)
	from := socket.RemoteAddr().String()
	a := &arrival{
		socket:      socket,
		conn:        socket,
		who:         caller.Caller{Dir: l.gateway.Child.Dir, Listener: l.def.Name, From: from},
		surviveStop: context.AfterFunc(ctx, func() { _ = socket.Close() }),
		leaveLobby:  l.lobby.Enter(control.Source(from), socket),
	}
	defer a.detach()

	refuse, err := l.dispatch(ctx, a)
	// A caller that only connects and closes is someone checking the port.
	if errors.Is(err, io.EOF) {
		_ = socket.SetLinger(orderly)
		return
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	l.gateway.Refusals.Note(control.Source(from), "", from, err)
	if refuse != nil {
		refuse(socket, err)
	}
}

// dispatch has an arrival served. With an error it returns the way to tell the caller, if there is one.
func (l *listener) dispatch(ctx context.Context, a *arrival) (refuser, error) {
	first, err := l.sniff(a.socket)
	if first == tlsRecord && l.def.Secure() {
		_ = a.socket.SetLinger(orderly)
		if err != nil {
			return nil, err
		}
		return nil, l.serveTLS(ctx, a)
	}
	p := l.recognise(first)
	if !p.closeConfirms {
		_ = a.socket.SetLinger(orderly)
	}
	switch {
	case err != nil:
	case first == tlsRecord && p == nativeProtocol:
		err = wire.Errorf(wire.ProtocolError, "the caller speaks TLS, and this listener does not: set tls = true on it")
	case !l.speaks(p):
		err = p.notSpoken
	case l.def.Secure() && p.notInPlainText != nil:
		err = p.notInPlainText
	default:
		err = l.servers[p.name](ctx, a)
	}
	return p.refuse, err
}

// sniff returns a caller's first byte, even if the allow list refuses it.
func (l *listener) sniff(socket *net.TCPConn) (byte, error) {
	from := socket.RemoteAddr()
	if len(l.def.Allow) == 0 || l.def.Allow.Contains(from) {
		return firstByte(socket, l.patience)
	}
	first, _ := firstByte(socket, time.Second) // just to learn how to say no
	return first, wire.Errorf(wire.NotAuthorised,
		"the listener does not allow %s: add it to the listener's allow list", from.(*net.TCPAddr).IP)
}

// firstByte waits for a byte, and leaves it to be read.
func firstByte(socket *net.TCPConn, patience time.Duration) (byte, error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	var n int
	var peekErr error
	deadlineErr := socket.SetReadDeadline(time.Now().Add(patience))
	waitErr := raw.Read(func(fd uintptr) bool {
		n, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(peekErr, syscall.EAGAIN)
	})
	err = cmp.Or(errors.Join(deadlineErr, waitErr), peekErr)
	if err == nil && n == 0 {
		err = io.EOF
	}
	return first[0], err
}
