// Package listener is the process that serves one TCP port. It tells protocols
// apart by their first byte. Of Barge's own it reads only the introduction, and
// hands the connection itself to qmgr or to the channel's chanmgr. A client
// with TLS it relays, and the classic protocol, STOMP and HTTP it translates.
package listener

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/stomp"
	"github.com/bargemq/barge/listener/web"
)

// orderly is the linger setting of an ordinary close.
const orderly = -1

type listener struct {
	def      config.Listener
	manager  string
	child    *control.Child
	keyring  *secure.Keyring
	refusals control.Refusals
	lobby    control.Lobby
	classics room
	web      *web.Server   // if it speaks HTTP
	stomp    *stomp.Server // if it speaks STOMP

	readingAhead room // TLS connections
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
	l := &listener{
		def: def, manager: manager, child: child, keyring: &secure.Keyring{Files: def.Files(child.Dir)},
		refusals: control.Refusals{Log: child.Log}, classics: make(room, maxClassic), readingAhead: make(room, fewTLS),
	}
	uploads := wire.NewBudget(string(child.Dir))
	if l.speaks(config.STOMP) {
		l.stomp = stomp.NewServer(ctx, child, &l.refusals)
		l.stomp.Uploads = uploads
	}
	if l.speaks(config.HTTP) {
		l.web = web.Start(ctx, def, child, &l.refusals, l.stomp)
		l.web.Uploads = uploads
	}
	child.Log.Info().Stringer("address", port.Addr()).Msg("listening")
	child.Ready()
	control.Serve(ctx, port, child.Log, func(conn net.Conn) { l.serve(ctx, conn.(*net.TCPConn)) })
	return nil
}

// A manner is how a caller has begun.
type manner int

const (
	native manner = iota
	classicFrames
	overTLS
	httpRequests
	stompFrames
)

func (l *listener) serve(ctx context.Context, conn *net.TCPConn) {
	defer func() { _ = conn.Close() }()
	// To a classic caller an orderly close means "stored". So until we know better
	// any close is a reset, even by the death of this process.
	_ = conn.SetLinger(0)
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	from := conn.RemoteAddr().String()
	leave := l.lobby.Enter(control.Source(from), conn)
	defer leave()
	manner, err := l.sniff(conn)
	if manner != classicFrames {
		_ = conn.SetLinger(orderly)
	}
	switch {
	case err != nil:
	case manner == classicFrames:
		leave()
		err = l.serveClassic(ctx, conn)
	case manner == overTLS:
		err = l.serveTLS(ctx, conn, func() { leave(); stop() })
	case manner == httpRequests || manner == stompFrames:
		leave()
		stop()
		l.translate(manner, conn, l.callerOn(conn))
	default:
		err = l.handOver(ctx, conn)
	}
	// A caller that only connects and closes is someone checking the port.
	if errors.Is(err, io.EOF) {
		_ = conn.SetLinger(orderly)
		return
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	l.refusals.Note(control.Source(from), "", from, err)
	manner.refuse(conn, err)
}

// translate serves HTTP or STOMP, which see to their own limits and to a stop.
func (l *listener) translate(how manner, conn net.Conn, who caller.Caller) {
	if how == stompFrames {
		l.stomp.Serve(conn, who)
	} else {
		l.web.Serve(conn, who)
	}
}

// refuse says why, if the manner has a way to.
func (how manner) refuse(conn net.Conn, cause error) {
	switch how {
	case native:
		wire.Refuse(conn, cause)
	case httpRequests:
		web.Refuse(conn, cause)
	case stompFrames:
		stomp.Refuse(conn, cause)
	}
}

func (l *listener) callerOn(conn net.Conn) caller.Caller {
	return caller.Caller{Dir: l.child.Dir, Listener: l.def.Name, From: conn.RemoteAddr().String()}
}

func (l *listener) speaks(p config.Protocol) bool { return slices.Contains(l.def.Protocols, p) }

// sniff says how to treat a caller, even in refusing it.
func (l *listener) sniff(conn *net.TCPConn) (manner, error) {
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
	how := l.mannerOf(first)
	switch {
	case refusal != nil || err != nil:
		return how, cmp.Or(refusal, err)
	case how == native && first == tlsRecord:
		return how, wire.Errorf(wire.ProtocolError, "the caller speaks TLS, and this listener does not: set tls = true on it")
	case how == httpRequests && l.speaks(config.HTTP) && l.def.Secure():
		return how, wire.Errorf(wire.ProtocolError, "this listener takes only TLS, and was called in plain text: use https://")
	case how == stompFrames && l.speaks(config.STOMP) && l.def.Secure():
		return how, wire.Errorf(wire.ProtocolError, "this listener takes only TLS, and was called in plain text: turn on the client's TLS or SSL")
	}
	return how, l.admits(how)
}

// mannerOf tells from a caller's first byte, or its first within TLS.
func (l *listener) mannerOf(first byte) manner {
	switch {
	case first == tlsRecord && l.def.Secure():
		return overTLS
	case web.Begins(first) && (l.speaks(config.HTTP) || !l.speaks(config.Classic)):
		return httpRequests
	case stomp.Begins(first) && (l.speaks(config.STOMP) || !l.speaks(config.Classic)):
		return stompFrames
	case first != wire.Magic[0] && (l.speaks(config.Classic) || classic.IsOp(first)):
		return classicFrames
	}
	return native
}

func (l *listener) admits(how manner) error {
	switch {
	case how == classicFrames && !l.speaks(config.Classic):
		return errors.New(`the caller seems to speak the classic protocol: add "classic" to the listener's protocols`)
	case how == httpRequests && !l.speaks(config.HTTP):
		return wire.Errorf(wire.ProtocolError, `this listener does not speak HTTP: add "http" to its protocols`)
	case how == stompFrames && !l.speaks(config.STOMP):
		return wire.Errorf(wire.ProtocolError, `this listener does not speak STOMP: add "stomp" to its protocols`)
	case how == native && !l.speaks(config.Native):
		return wire.Errorf(wire.ProtocolError, `this listener does not speak Barge's own protocol: add "barge" to its protocols`)
	}
	return nil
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
	// A partner of another version is for its channel to refuse, so that its status says so.
	if err != nil && hello.Role != wire.RoleSender && hello.Role != wire.RoleReceiver {
		return err
	}
	note := handoff.Note{Listener: l.def.Name, Hello: hello, From: conn.RemoteAddr().String(), TLS: l.def.Secure()}
	switch hello.Role {
	case wire.RoleClient:
		if l.def.Secure() {
			return wire.Errorf(wire.BadCertificate, "this listener takes only TLS, and was called in plain text: use barges://")
		}
		err = handoff.Send(ctx, l.child.Dir, home.QmgrHandoff, conn, note)
	case wire.RoleSender, wire.RoleReceiver:
		err = handoff.Send(ctx, l.child.Dir, home.ChannelHandoff(hello.Name), conn, note)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return l.whyNoChannel(ctx, note)
		}
	default:
		return wire.Errorf(wire.NotAuthorised, "only clients and channels may connect to a listener")
	}
	if err != nil {
		return caller.Unreachable(l.manager, err)
	}
	return nil
}

func (l *listener) whyNoChannel(ctx context.Context, note handoff.Note) error {
	ctx, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	qmgr, welcome, err := l.child.ConnectToQmgr(ctx)
	if err != nil {
		return caller.Unreachable(l.manager, err)
	}
	defer func() { _ = qmgr.Close() }()
	request := admin.Request{Verb: admin.WhyNoChannel, Name: note.Hello.Name, Site: admin.Site{Address: control.Source(note.From)}}
	_, err = admin.Call[struct{}](ctx, admin.NewConn(qmgr, welcome), request)
	return err
}
