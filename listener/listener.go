// Package listener is the process that serves one TCP port. It tells protocols
// apart by their first byte. Of Barge's own it reads only the introduction, and
// hands the connection itself to qmgr or to the channel's chanmgr. The classic
// protocol it translates.
package listener

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// maxGreeting bounds the callers that have yet to introduce themselves.
const maxGreeting = 4096

// orderly is the linger setting of an ordinary close.
const orderly = -1

type listener struct {
	def                config.Listener
	manager            string
	child              *control.Child
	refusals           zerolog.Logger
	greeting, classics room
}

// A room bounds how many callers are at some stage.
type room chan struct{}

func (r room) enter() bool {
	select {
	case r <- struct{}{}:
		return true
	default:
		return false
	}
}

func (r room) leave() { <-r }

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
	l := &listener{def, manager, child, control.Sparingly(child.Log), make(room, maxGreeting), make(room, maxClassic)}
	child.Log.Info().Stringer("address", port.Addr()).Msg("listening")
	child.Ready()
	control.Serve(ctx, port, child.Log, func(conn net.Conn) { l.serve(ctx, conn.(*net.TCPConn)) })
	return nil
}

func (l *listener) serve(ctx context.Context, conn *net.TCPConn) {
	defer func() { _ = conn.Close() }()
	// To a classic caller an orderly close means "stored". So until we know better
	// any close is a reset, even by the death of this process.
	_ = conn.SetLinger(0)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	isClassic, err := l.greet(ctx, conn)
	if err == nil && isClassic {
		err = l.serveClassic(ctx, conn)
	}
	// A caller that only connects and closes is someone checking the port.
	if errors.Is(err, io.EOF) {
		_ = conn.SetLinger(orderly)
		return
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	l.refusals.Warn().Stringer("from", conn.RemoteAddr()).Bool("classic", isClassic).Err(err).Msg("refused a caller")
	if !isClassic {
		_ = conn.SetLinger(orderly)
		wire.Refuse(conn, err)
	}
}

func (l *listener) speaks(p config.Protocol) bool { return slices.Contains(l.def.Protocols, p) }

// greet hands over a caller in Barge's own protocol. For any other it says
// whether to treat it as a classic one, even in refusing it.
func (l *listener) greet(ctx context.Context, conn *net.TCPConn) (isClassic bool, err error) {
	if !l.greeting.enter() {
		return true, fmt.Errorf("%d callers have yet to introduce themselves, which is the limit", maxGreeting)
	}
	defer l.greeting.leave()
	var refusal error
	if len(l.def.Allow) > 0 && !l.def.Allow.Contains(conn.RemoteAddr()) {
		refusal = wire.Errorf(wire.NotAuthorised, "the listener does not allow %s: add it to the listener's allow list", conn.RemoteAddr().(*net.TCPAddr).IP)
	}
	patience := wire.GreetingTimeout
	if refusal != nil {
		patience = time.Second // just to learn how to say no
	} else if l.speaks(config.Classic) {
		patience = classicGreeting
	}
	first, err := firstByte(conn, patience)
	isClassic = first != wire.Magic[0] && (l.speaks(config.Classic) || classic.IsOp(first))
	switch {
	case refusal != nil || err != nil:
		return isClassic, cmp.Or(refusal, err)
	case isClassic && !l.speaks(config.Classic):
		return true, errors.New(`the caller seems to speak the classic protocol: add "classic" to the listener's protocols`)
	case isClassic:
		return true, nil
	case !l.speaks(config.Native):
		return false, wire.Errorf(wire.ProtocolError, `this listener does not speak Barge's own protocol: add "barge" to its protocols`)
	}
	_ = conn.SetLinger(orderly)
	return false, l.handOver(ctx, conn)
}

// firstByte waits for a byte, and leaves it to be read.
func firstByte(conn *net.TCPConn, patience time.Duration) (byte, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var first [1]byte
	var n int
	var peekErr error
	err = errors.Join(conn.SetReadDeadline(time.Now().Add(patience)), raw.Read(func(fd uintptr) bool {
		n, _, peekErr = syscall.Recvfrom(int(fd), first[:], syscall.MSG_PEEK)
		return !errors.Is(peekErr, syscall.EAGAIN)
	}))
	if err = cmp.Or(err, peekErr); err == nil && n == 0 {
		err = io.EOF
	}
	return first[0], err
}

func (l *listener) handOver(ctx context.Context, conn *net.TCPConn) error {
	hello, err := wire.ReadHello(conn)
	if err != nil {
		return err
	}
	note := handoff.Note{Listener: l.def.Name, Hello: hello}
	switch hello.Role {
	case wire.RoleClient:
		err = handoff.Send(ctx, l.child.Dir, home.QmgrHandoff, conn, note)
	case wire.RoleSender, wire.RoleReceiver:
		err = handoff.Send(ctx, l.child.Dir, home.ChannelHandoff(hello.Name), conn, note)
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
