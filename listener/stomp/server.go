// Package stomp is a listener's STOMP 1.0, 1.1 and 1.2.
//
// It has no rights and keeps no messages. Each connection is translated, frame by
// frame, to one in Barge's own protocol that is made as its caller, and the two
// end together.
package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const shortestBeat, longestBeat = 100 * time.Millisecond, 24 * time.Hour

// Subprotocols are the names by which a WebSocket's client asks for STOMP.
var Subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// Begins reports whether a connection can begin with a byte: that of CONNECT, of STOMP or of a blank line.
func Begins(first byte) bool { return strings.IndexByte("CS\r\n", first) >= 0 }

// A Server serves the connections that a listener has found to speak STOMP.
type Server struct {
	// Uploads may be replaced before the first Serve, to share it with other protocols.
	Uploads *wire.Budget

	life     context.Context
	child    *control.Child
	refusals *control.Refusals
	lobby    control.Lobby
}

// NewServer returns a Server whose connections end with ctx.
func NewServer(ctx context.Context, child *control.Child, refusals *control.Refusals) *Server {
	return &Server{Uploads: wire.NewBudget(string(child.Dir)), life: ctx, child: child, refusals: refusals}
}

// Serve returns when it has finished with conn.
func (sv *Server) Serve(conn net.Conn, who caller.Caller) { sv.serve(newStream(conn), conn, who) }

// ServeWebSocket is Serve for a WebSocket, and the socket beneath it.
func (sv *Server) ServeWebSocket(conn *websocket.Conn, socket net.Conn, who caller.Caller) {
	conn.SetReadLimit(-1) // a message is never held whole
	sv.serve(&webSocket{conn: conn, socket: socket}, socket, who)
}

// Refuse tells a caller why it will not be served.
func Refuse(conn net.Conn, cause error) {
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	out := &outlet{transport: newStream(conn)}
	out.sendError(cause, "")
	out.flush()
	out.hangUp()
}

func (sv *Server) serve(t transport, socket net.Conn, who caller.Caller) {
	defer t.hangUp()
	s := newSession(sv, t, socket, who)
	defer s.contain()
	defer context.AfterFunc(sv.life, func() { s.stop(errStopping) })()
	err := func() error {
		defer sv.lobby.Enter(control.Source(who.From), eviction{s})()
		return s.greet()
	}()
	if err == nil {
		err = s.run()
	} else {
		err = s.explain(err)
		s.limitWrites(time.Second)
		s.out.sendError(err, "")
		s.out.flush()
	}
	if wire.ReasonOf(err) == wire.ProtocolError { // qmgr logs those that it refuses
		sv.refusals.Note(control.Source(who.From), fmt.Sprintf("%.255s", s.who.User), who.From, err)
	}
}

var errStopping = wire.Errorf(wire.Quiescing, "the listener is stopping or restarting: connect again")

type eviction struct{ *session }

func (e eviction) Close() error {
	e.stop(wire.Errorf(wire.TooManyConns, "too many callers are waiting to connect: try again"))
	return nil
}

// greet answers the first frame.
func (s *session) greet() error {
	due := time.Now().Add(wire.GreetingTimeout)
	s.in.deadline = func() time.Time { return due }
	f, err := s.parser.next()
	if err == nil && f.command != "CONNECT" && f.command != "STOMP" {
		err = malformed("the first frame is %.32q: send CONNECT", f.command)
	} else if err == nil {
		err = s.parser.noBody()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return malformed("no whole CONNECT came within %s: end it with a blank line and a NUL", wire.GreetingTimeout)
	} else if err != nil {
		return err
	}
	agreed, err := versionOf(f)
	if err == nil && agreed != v10 {
		s.hears, s.beats, err = heartbeatsOf(f)
	}
	if err != nil {
		return err
	}
	login, passcode := f.get("login"), f.get("passcode")
	if agreed == v10 { // which the parser could not know
		login, passcode = unpad(login), unpad(passcode)
	}
	welcome, err := s.connect(login, passcode)
	if err != nil {
		return err
	}
	s.id = rand.Text()[:12]
	h := &s.out.head // which has no escapes yet, as CONNECTED must not
	h.begin("CONNECTED")
	h.add("version", agreed.String())
	h.add("heart-beat", fmt.Sprintf("%d,%d", s.beats.Milliseconds(), s.hears.Milliseconds()))
	h.add("server", "Barge")
	h.add("session", s.id)
	h.add("barge-manager", welcome.Manager)
	s.out.send(nil)
	s.out.flush()
	s.parser.version, h.version, s.in.deadline = agreed, agreed, s.readDeadline
	return nil
}

// maxCredentials is far above any user and password, and well within what qmgr takes.
const maxCredentials = 2048

func (s *session) connect(login, passcode string) (welcome wire.Welcome, err error) {
	if len(login)+len(passcode) > maxCredentials {
		return welcome, malformed("login and passcode are over %d bytes, so they are nobody's", maxCredentials)
	} else if login+passcode != "" {
		s.who.User, s.who.Password, s.who.Session = login, passcode, ""
	}
	s.qmgr, welcome, err = s.who.Connect(s.server.life)
	s.who.Password, s.ticket = "", welcome.Ticket.Secret
	return welcome, err
}

var errNoVersion = malformed("accept-version has none that Barge speaks: use 1.0, 1.1 or 1.2")

func versionOf(f *frame) (version, error) {
	accepted := strings.Split(strings.ReplaceAll(cmp.Or(f.get("accept-version"), "1.0"), " ", ""), ",")
	for v := v12; v >= v10; v-- {
		if slices.Contains(accepted, v.String()) {
			return v, nil
		}
	}
	return 0, errNoVersion
}

// heartbeatsOf grants the intervals that a client asks for, from it and to it.
func heartbeatsOf(f *frame) (from, to time.Duration, err error) {
	interval := func(text string) time.Duration {
		n, bad := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
		if bad != nil {
			err = malformed("heart-beat %.32q is not valid: give two counts of milliseconds, such as 10000,10000", f.get("heart-beat"))
		}
		if n == 0 || n > uint64(longestBeat.Milliseconds()) {
			return 0
		}
		return max(time.Duration(n)*time.Millisecond, shortestBeat)
	}
	sends, wants, _ := strings.Cut(cmp.Or(f.get("heart-beat"), "0,0"), ",")
	from, to = interval(sends), interval(wants)
	return from, to, err
}
