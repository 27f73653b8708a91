package gateway

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const (
	// farewellTime is how long a client that is leaving has to read what it is owed.
	farewellTime = 30 * time.Second
	// stopGrace is the same when the listener will not wait.
	stopGrace = 500 * time.Millisecond
)

// A bridge joins one client's connection to one with qmgr, and the two end together.
// It is what a Session and a Duplex have in common.
type bridge struct {
	gateway  Gateway
	protocol string // for the log
	who      caller.Caller
	standing func() error
	socket   net.Conn
	qmgr     net.Conn
	welcome  wire.Welcome // qmgr's

	interrupted atomic.Bool // nothing more is to be read from the client

	ending    sync.Mutex
	stopped   error // why, if it was cut short from outside
	writesEnd time.Time
}

func (g Gateway) newBridge(protocol string, socket net.Conn, who caller.Caller) *bridge {
	return &bridge{gateway: g, protocol: protocol, who: who, standing: who.Standing(), socket: socket}
}

var (
	errStopping = wire.Errorf(wire.Quiescing, "the listener is stopping or restarting: connect again")
	errEvicted  = wire.Errorf(wire.TooManyConns, "too many callers are waiting to connect: try again")
)

// greetIn keeps the client in a lobby until it has been greeted.
func (b *bridge) greetIn(lobby *control.Lobby, greet func() error) error {
	leave := lobby.Enter(control.Source(b.who.From), eviction{b})
	defer leave()
	return greet()
}

// noteRefusal logs a mistake of the client's. qmgr logs those that it refuses.
func (b *bridge) noteRefusal(cause error) {
	b.gateway.Refusals.Note(control.Source(b.who.From), fmt.Sprintf("%.255s", b.who.User), b.who.From, cause)
}

type eviction struct{ bridge *bridge }

func (e eviction) Close() error {
	e.bridge.stop(errEvicted)
	return nil
}

// Connect reaches qmgr as a user or, with no user or password, as whoever the
// connection has shown the caller to be. It returns the manager's name.
func (b *bridge) Connect(user, password string) (manager string, err error) {
	if user+password != "" {
		b.who.User = user
		b.who.Password = password
		b.who.Session = ""
	}
	b.qmgr, b.welcome, err = b.who.Connect(b.gateway.Life)
	b.who.Password = ""
	return b.welcome.Manager, err
}

// Input returns src, which reads from the socket, as a reader that the session can interrupt.
// Each read has the deadline that the function then gives.
func (b *bridge) Input(src io.Reader, deadline func() time.Time) io.Reader {
	return &input{bridge: b, src: src, deadline: deadline}
}

type input struct {
	bridge   *bridge
	src      io.Reader
	deadline func() time.Time
}

func (in *input) Read(into []byte) (int, error) {
	_ = in.bridge.socket.SetReadDeadline(in.deadline()) // if it fails, so does the read
	if in.bridge.interrupted.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	return in.src.Read(into)
}

func (b *bridge) interrupt() {
	b.interrupted.Store(true)
	_ = b.socket.SetReadDeadline(time.Now())
}

// contain, deferred, has a panic end only this session. qmgr backs out what was unsettled.
func (b *bridge) contain() {
	cause := recover()
	if cause == nil {
		return
	}
	b.gateway.Child.Log.Error().Str("from", b.who.From).Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).
		Msgf("a fault in Barge has ended a %s connection: please report it", b.protocol)
	_ = b.socket.Close()
	if b.qmgr != nil {
		_ = b.qmgr.Close()
	}
}

// stop takes no more requests, and leaves a moment to answer those taken.
func (b *bridge) stop(cause error) {
	b.ending.Lock()
	b.stopped = cmp.Or(b.stopped, cause)
	b.ending.Unlock()
	b.interrupt()
	b.limitWrites(stopGrace)
}

func (b *bridge) whyStopped() error {
	b.ending.Lock()
	defer b.ending.Unlock()
	return b.stopped
}

// limitWrites only ever brings the deadline nearer. Until it is called, a client may read as slowly as it likes.
func (b *bridge) limitWrites(wait time.Duration) {
	b.ending.Lock()
	defer b.ending.Unlock()
	due := time.Now().Add(wait)
	if b.writesEnd.IsZero() || due.Before(b.writesEnd) {
		b.writesEnd = due
		_ = b.socket.SetWriteDeadline(due)
	}
}

// watch ends a session that has outlived its certificate, or that is stuck in a write and so has not seen qmgr go.
func (b *bridge) watch(life context.Context) {
	defer b.contain()
	stopping := b.gateway.Life.Done()
	ticks := time.Tick(caller.RecheckEvery)
	var graceOver <-chan time.Time
	for {
		select {
		case <-life.Done():
			return
		case <-stopping:
			stopping = nil
			graceOver = time.After(stopGrace)
		case <-graceOver:
			_ = b.qmgr.SetReadDeadline(time.Now())
		case <-ticks:
			if err := b.standing(); err != nil {
				b.stop(wire.Errorf(wire.BadCertificate, "%v", err))
			} else if wire.HungUp(b.qmgr) {
				b.limitWrites(farewellTime)
			}
		}
	}
}
