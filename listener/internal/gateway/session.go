package gateway

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// A Session serves a client whose requests are one pipeline, which the first refusal ends.
//
// One goroutine reads the client's requests, and another relays what qmgr says. Each is
// slowed by whoever it writes to, and that bounds the memory.
type Session struct {
	*bridge
	client Translator
	beats  time.Duration // between heartbeats to the client, or 0

	// The reading goroutine's.
	request  Request
	body     *Body
	deafness *time.Timer // see passTurnIfDeafSoon

	// writing is locked from the writing of a message until it has been flushed
	// and accounted for. It is taken before mu.
	writing  sync.Mutex
	finished bool  // the client has had the last word
	failure  error // which was this, if it was an error

	mu      sync.Mutex
	changed sync.Cond
	ledger
	allowed       allowance
	subscriptions map[*Subscription]struct{} // started or not
	selectorBytes int                        // of them all
	streams       map[uint64]*Subscription
	ended         map[uint64]error // why qmgr has ended some streams
	opening       *ReplyQueue
	transactions  map[uint64]*Transaction
	lastTx        uint64
	closing       bool // the ledger has its last step
	over          bool // nothing more will be relayed
}

// NewSession returns a Session for the client on a socket. The protocol's name is for the log.
func (g Gateway) NewSession(protocol string, socket net.Conn, who caller.Caller) *Session {
	s := &Session{
		bridge:        g.newBridge(protocol, socket, who),
		body:          NewBody(g.Uploads),
		ledger:        ledger{writer: g.Uploads.NewWriter(), first: 1},
		allowed:       strangers,
		subscriptions: map[*Subscription]struct{}{},
		streams:       map[uint64]*Subscription{},
		ended:         map[uint64]error{},
		transactions:  map[uint64]*Transaction{},
	}
	s.changed.L = &s.mu
	s.request.session = s
	return s
}

// Serve returns when the session is over, and leaves the socket open.
// The client waits in the lobby until it has been greeted.
func (s *Session) Serve(client Translator, lobby *control.Lobby) {
	s.client = client
	defer s.contain()
	defer context.AfterFunc(s.gateway.Life, func() { s.stop(errStopping) })()
	err := s.greetIn(lobby, client.Greet)
	if err == nil {
		err = s.run()
	} else {
		err = s.explain(err)
		s.limitWrites(time.Second)
		s.fail("", err)
		client.Flush()
	}
	if wire.ReasonOf(err) == wire.ProtocolError {
		s.noteRefusal(err)
	}
}

// SendHeartbeats has the client sent something in every interval, unless that is 0. It is for Greet to call.
func (s *Session) SendHeartbeats(interval time.Duration) { s.beats = interval }

// run returns what the client was told last, if that was an error.
func (s *Session) run() error {
	life, end := context.WithCancel(context.Background())
	var others sync.WaitGroup
	others.Go(func() { _ = s.writer.Run(s.qmgr) }) // relay sees the same failure
	others.Go(s.readRequests)
	others.Go(func() { s.watch(life) })
	if s.beats > 0 {
		others.Go(func() { s.beat(life) })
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
	s.interrupt()
	s.limitWrites(time.Second)
	_ = s.qmgr.SetWriteDeadline(time.Now().Add(time.Second))
	others.Wait()
	_ = s.qmgr.Close()
	return err
}

// fail tells the client why the session is ending, unless there is no cause or it has had the last word.
func (s *Session) fail(receipt string, cause error) {
	if cause == nil || s.finished {
		return
	}
	s.client.Fail(receipt, cause)
	s.finished = true
	s.failure = cause
}

func (s *Session) beat(life context.Context) {
	defer s.contain()
	ticks := time.Tick(s.beats / 2)
	for {
		select {
		case <-life.Done():
			return
		case <-ticks:
			s.beatIfIdle()
		}
	}
}

func (s *Session) beatIfIdle() {
	if !s.writing.TryLock() { // frames are going, which serve as well
		return
	}
	defer s.writing.Unlock()
	if !s.finished {
		s.client.Heartbeat()
	}
}

// await waits, under mu, for relay to make something so.
func (s *Session) await(done func() bool) error {
	for !s.over && !done() {
		s.changed.Wait()
	}
	if s.over {
		return errClosing
	}
	return nil
}
