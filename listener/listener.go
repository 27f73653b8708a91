// Package listener is the process that serves one TCP port. It reads only a
// caller's introduction, and then hands the connection itself to qmgr or to the
// channel's chanmgr.
package listener

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// maxGreeting bounds the callers that have yet to introduce themselves.
const maxGreeting = 4096

type listener struct {
	def      config.Listener
	manager  string
	dir      home.Dir
	refusals zerolog.Logger
	greeting chan struct{} // a slot for each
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
	l := &listener{def, manager, child.Dir, control.Sparingly(child.Log), make(chan struct{}, maxGreeting)}
	child.Log.Info().Stringer("address", port.Addr()).Msg("listening")
	child.Ready()
	control.Serve(ctx, port, child.Log, func(conn net.Conn) { l.serve(ctx, conn.(*net.TCPConn)) })
	return nil
}

func (l *listener) serve(ctx context.Context, conn *net.TCPConn) {
	defer func() { _ = conn.Close() }()
	select {
	case l.greeting <- struct{}{}:
		defer func() { <-l.greeting }()
	default:
		l.refusals.Warn().Stringer("from", conn.RemoteAddr()).Int("limit", maxGreeting).Msg("dropped a caller: too many have not introduced themselves")
		return
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A caller that only connects and closes is someone checking the port.
	if err := l.handOver(ctx, conn); err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
		l.refusals.Warn().Stringer("from", conn.RemoteAddr()).Err(err).Msg("refused a caller")
		wire.Refuse(conn, err)
	}
}

func (l *listener) handOver(ctx context.Context, conn *net.TCPConn) error {
	if len(l.def.Allow) > 0 && !l.def.Allow.Contains(conn.RemoteAddr()) {
		return wire.Errorf(wire.NotAuthorised, "the listener does not allow %s: add it to the listener's allow list", conn.RemoteAddr().(*net.TCPAddr).IP)
	}
	hello, err := wire.ReadHello(conn)
	if err != nil {
		return err
	}
	note := handoff.Note{Listener: l.def.Name, Hello: hello}
	switch hello.Role {
	case wire.RoleClient:
		err = handoff.Send(ctx, l.dir, home.QmgrHandoff, conn, note)
	case wire.RoleSender, wire.RoleReceiver:
		err = handoff.Send(ctx, l.dir, home.ChannelHandoff(hello.Name), conn, note)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return wire.Errorf(wire.UnknownObject, "%s has no channel %.64q: define it there, with the same name at both ends", l.manager, hello.Name)
		}
	default:
		return wire.Errorf(wire.NotAuthorised, "only clients and channels may connect to a listener")
	}
	if err != nil {
		l.refusals.Error().Err(err).Msg("cannot hand a connection over")
		return wire.Errorf(wire.Unavailable, "%s cannot take the connection just now: try again", l.manager)
	}
	return nil
}
