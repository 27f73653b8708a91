package stomp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/upload"
)

const (
	// stallTime bounds a silence within a frame.
	stallTime = time.Minute
	// farewellTime is how long a client that is leaving has to read what it is owed.
	farewellTime = 30 * time.Second
	// stopGrace is the same when the listener will not wait.
	stopGrace = 500 * time.Millisecond
)

// A session is one connection. One goroutine obeys the client, and another
// relays what qmgr says. Each is held back by whoever it writes to, and that
// bounds the memory.
type session struct {
	server       *Server
	who          caller.Caller
	standing     func() error
	id           string
	ticket       [16]byte      // the secret of the connection to qmgr
	hears, beats time.Duration // the intervals of heartbeats, from the client and to it
	socket, qmgr net.Conn

	// The obeying goroutine's.
	in       *inlet
	parser   *parser
	step     uint64 // the current frame's, if it has needed one
	put      wire.Put
	body     *upload.Body
	deafness *time.Timer // see passTurnIfDeafSoon

	// turn is held from writing a message until it has been flushed and
	// accounted for. It is taken before mu.
	turn sync.Mutex
	out  *outlet

	mu      sync.Mutex
	changed sync.Cond
	ledger
	allowed       allowance
	subscriptions map[string]*subscription // by the client's id
	streams       map[uint64]*subscription
	ended         map[uint64]error // why qmgr has ended some streams
	temporaries   map[string]*temporary
	opening       *temporary
	transactions  map[string]*transaction
	lastTx        uint64
	gaveBack      bool  // UNSUBSCRIBE has returned messages that the client held
	ackDropped    bool  // and an ACK has come too late
	closing       bool  // the ledger has its last step
	over          bool  // nothing more will be relayed
	stopped       error // why, if it was cut short from outside
	writesEnd     time.Time
}

func newSession(sv *Server, t transport, socket net.Conn, who caller.Caller) *session {
	s := &session{
		server: sv, who: who, standing: who.Standing(), socket: socket, in: &inlet{transport: t, socket: socket}, out: &outlet{transport: t},
		ledger: ledger{writer: sv.Uploads.NewWriter(), first: 1}, allowed: strangers, body: upload.NewBody(sv.Uploads),
		subscriptions: map[string]*subscription{}, streams: map[uint64]*subscription{}, ended: map[uint64]error{},
		temporaries: map[string]*temporary{}, transactions: map[string]*transaction{},
	}
	s.parser, s.changed.L = newParser(s.in), &s.mu
	return s
}

// run returns what the client was told last, if that was an error.
func (s *session) run() error {
	life, end := context.WithCancel(context.Background())
	var others sync.WaitGroup
	others.Go(func() { _ = s.writer.Run(s.qmgr) }) // relay sees the same failure
	others.Go(func() { defer s.contain(); s.obey() })
	others.Go(func() { defer s.contain(); s.watch(life) })
	if s.beats > 0 {
		others.Go(func() { defer s.contain(); s.beat(life) })
	}
	err := s.relay()

	s.mu.Lock()
	s.over = true
	// If relay has ended first, these are yet to be given back.
	for _, sub := range s.streams {
		s.writer.Send(sub.closing(sub.stream, orderly))
	}
	s.writer.Close()
	s.changed.Broadcast()
	s.mu.Unlock()
	end()
	s.in.interrupt()
	s.limitWrites(time.Second)
	_ = s.qmgr.SetWriteDeadline(time.Now().Add(time.Second))
	others.Wait()
	_ = s.qmgr.Close()
	return err
}

// contain, deferred, has a panic end only this session. qmgr backs out what that held.
func (s *session) contain() {
	cause := recover()
	if cause == nil {
		return
	}
	s.server.child.Log.Error().Str("from", s.who.From).Str("panic", fmt.Sprint(cause)).Bytes("stack", debug.Stack()).Msg("a fault in Barge has ended a STOMP connection: please report it")
	if _ = s.socket.Close(); s.qmgr != nil {
		_ = s.qmgr.Close()
	}
}

// stop takes no more frames, and leaves a moment to answer those taken.
func (s *session) stop(cause error) {
	s.mu.Lock()
	s.stopped = cmp.Or(s.stopped, cause)
	s.mu.Unlock()
	s.in.interrupt()
	s.limitWrites(stopGrace)
}

// limitWrites only ever brings the deadline nearer. Until it is called, a client may read as slowly as it likes.
func (s *session) limitWrites(wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due := time.Now().Add(wait); s.writesEnd.IsZero() || due.Before(s.writesEnd) {
		s.writesEnd = due
		_ = s.socket.SetWriteDeadline(due)
	}
}

// patience is how long the client may now be silent, or 0 for ever.
func (s *session) patience() (wait time.Duration) {
	if s.hears > 0 {
		wait = 2*s.hears + time.Second
	}
	if s.parser.midFrame && (wait == 0 || wait > stallTime) {
		wait = stallTime
	}
	return wait
}

func (s *session) readDeadline() time.Time {
	if wait := s.patience(); wait > 0 {
		return time.Now().Add(wait)
	}
	return time.Time{}
}

// explain returns what to tell a client whose frames have ended with err: nothing, if it has gone.
func (s *session) explain(err error) error {
	s.mu.Lock()
	stopped := s.stopped
	s.mu.Unlock()
	_, isRefusal := errors.AsType[*wire.Error](err)
	switch {
	case stopped != nil:
		return stopped
	case isRefusal:
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.limitWrites(time.Second) // it is probably dead, and others want its messages
		return wire.Errorf(wire.ConnectionBroken, "nothing has come for %s: send heartbeats as often as CONNECT offered, and end each frame with a NUL", s.patience())
	}
	return nil
}

var errQmgrGone = wire.Errorf(wire.ConnectionBroken, "the manager has stopped or restarted: connect again; a frame that has had no receipt may or may not have taken effect")

// watch ends a session that has outlived its certificate, or that is stuck in a write and so has not seen qmgr go.
func (s *session) watch(life context.Context) {
	var deaf <-chan time.Time
	for stopping, ticks := s.server.life.Done(), time.Tick(caller.RecheckEvery); ; {
		select {
		case <-life.Done():
			return
		case <-stopping:
			stopping, deaf = nil, time.After(stopGrace)
		case <-deaf:
			_ = s.qmgr.SetReadDeadline(time.Now())
		case <-ticks:
			if err := s.standing(); err != nil {
				s.stop(wire.Errorf(wire.BadCertificate, "%v", err))
			} else if wire.HungUp(s.qmgr) {
				s.limitWrites(farewellTime)
			}
		}
	}
}

func (s *session) beat(life context.Context) {
	for ticks := time.Tick(s.beats / 2); ; {
		select {
		case <-life.Done():
			return
		case <-ticks:
			if s.turn.TryLock() { // or else frames are going
				func() { defer s.turn.Unlock(); s.out.sendHeartbeat() }()
			}
		}
	}
}

// await waits, under mu, for relay to make something so.
func (s *session) await(done func() bool) error {
	for !s.over && !done() {
		s.changed.Wait()
	}
	if s.over {
		return errClosing
	}
	return nil
}
