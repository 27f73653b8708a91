package engine

import (
	"container/list"
	"errors"
	"maps"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/transfer"
	"github.com/bargemq/barge/qmgr/store"
)

// Limits on one session.
const (
	// MaxUnsettled bounds held messages and uncommitted puts together, and so
	// the size of a transaction.
	MaxUnsettled = 50_000
	// MaxOpen bounds each of streams, handles, transactions, uploads and failed pipelines.
	MaxOpen = wire.MaxOpen
)

// A Peer is the far end of a session.
type Peer interface {
	// Send delivers f, in order, once the commit at after is synced. It does not
	// block, and does not keep f.
	Send(f wire.Frame, after store.Index)
	// Congested asks for no more deliveries until Session.Drained.
	Congested() bool
}

// A Session is one connection's dealings with the engine.
type Session struct {
	e          *Engine
	peer       Peer
	caller     Caller
	admin      bool // unlimited
	commanding bool
	features   uint64
	member     *list.Element // nil once closed
	written    store.Index   // the last commit that it made
	routes     map[string]route
	routing    uint64 // the engine's, when routes was last cleared

	// A client's.
	streams    map[uint64]*stream
	handles    map[uint64]*handle
	uploads    map[uint64]*upload
	txs        map[uint64]*transaction
	broken     map[uint64]bool // pipelines that have had a refusal
	unsettled  int
	awaited    bool // it had something unsettled when the stop began
	orderly    bool // its end is not that of a program that has died
	deliveries uint64
	browsing   int // those that will be answered later

	delays       map[uint64]*delay
	delayedBytes int
	unblocked    chan struct{} // see Blocked
	newcomer     queues.Waiter // stands for a frame that has yet to be refused

	producer   *producer
	ticket     wire.Ticket
	lastNumber uint64

	// Reused, to save allocating.
	message  wire.Message
	stored   wire.Stored
	delivery wire.Delivery

	// channel is set for a chanmgr, whose frames all go there.
	channel *transfer.Session
}

// Connect starts a client's session.
func (e *Engine) Connect(caller Caller, peer Peer) (*Session, error) {
	if e.quiescing {
		return nil, errQuiescing
	}
	s := &Session{
		e: e, peer: peer, caller: caller, routes: map[string]route{},
		streams: map[uint64]*stream{}, txs: map[uint64]*transaction{}, broken: map[uint64]bool{},
		handles: map[uint64]*handle{}, uploads: map[uint64]*upload{}, delays: map[uint64]*delay{},
	}
	if caller.Lapsed != nil {
		if err := caller.Lapsed(e.state.Catalog); err != nil {
			return nil, err
		}
	}
	s.assess()
	s.member = e.sessions.PushBack(s)
	return s, nil
}

// ConnectListener starts a session for one of a listener's callers, as the listener's user.
func (e *Engine) ConnectListener(name string, peer Peer) (*Session, error) {
	def, defined := e.state.Catalog.Listeners[name]
	if !defined {
		return nil, wire.Errorf(wire.UnknownObject, "listener %.64q is no longer defined", name)
	}
	return e.Connect(Caller{User: def.User, From: "listener " + name}, peer)
}

// Agree takes the features that a client offers, and returns those that the session will use.
func (s *Session) Agree(offered uint64) uint64 {
	s.features = offered & wire.ClientFeatures
	return s.features
}

func (s *Session) has(feature uint64) bool { return s.features&feature != 0 }

// ErrNoRoomYet is never returned: a session keeps a put that waits, and answers it later.
//
// Deprecated: see Session.Blocked.
var ErrNoRoomYet = errors.New("no room yet")

// Handle carries out one frame, or keeps it until there is room. After an
// error the session is closed, and the peer has been told why.
func (s *Session) Handle(f wire.Frame) (err error) {
	switch {
	case s.member == nil:
		return wire.Errorf(wire.ConnectionBroken, "the session has ended")
	case s.channel != nil:
		err = s.channel.Handle(f)
	default:
		err = s.handleClient(f)
	}
	if err != nil {
		s.fail(err)
	}
	return err
}

func (s *Session) handleClient(f wire.Frame) error {
	if err := s.checkNumber(numberOf(f)); err != nil {
		return err
	}
	if len(s.delays) > 0 {
		if d := s.delayFor(f); d != nil {
			d.add(f)
			return nil
		}
	}
	err := s.carryOut(f, &s.newcomer)
	if err == nil {
		return nil
	}
	if why, waits := errors.AsType[*postponed](err); waits {
		s.beginDelay(f, why)
		return nil
	}
	return err
}

// carryOut takes the frame's place in any line, or nil if it is to wait no more.
func (s *Session) carryOut(f wire.Frame, w *queues.Waiter) error {
	switch f := f.(type) {
	case *wire.Put:
		return s.put(f, w)
	case *wire.Declare:
		return s.declare(f, w)
	case *wire.Receive:
		return s.receive(f)
	case *wire.Credit:
		s.credit(f)
	case *wire.Settle:
		return s.settle(f)
	case *wire.Close:
		f.Failed = f.Failed || !s.has(wire.OrderlyClose)
		s.closeStream(f)
		delete(s.broken, f.Stream)
		s.endUpload(f.Stream)
		s.done(f.Request, s.closeHandle(f.Stream, f.Disposal))
	case *wire.End:
		s.endTx(f.Tx, f.Commit, s.backoutOutcome())
		s.record(f.Number)
		s.done(f.Request, nil)
	case *wire.Flush:
		s.done(f.Request, nil)
	case *wire.Browse:
		s.browse(f)
	case *wire.Upload:
		return s.upload(f, w)
	case *wire.Download:
		s.download(f)
	case *wire.OpenQueue:
		return s.openQueue(f)
	case *wire.Recall:
		s.recall(f)
	case *wire.Forget:
		s.forget(f)
	default:
		return wire.Unexpected(f)
	}
	return nil
}

// Ended reports whether the session has been closed.
func (s *Session) Ended() bool { return s.member == nil }

func (s *Session) commit() { s.written = max(s.written, s.e.queues.Commit()) }

// done answers a request once all that the session has done is synced.
func (s *Session) done(request uint64, err error) {
	s.commit()
	s.peer.Send(wire.Outcome(request, err), s.written)
}

// fail ends the session from this side, which is no fault of the messages that it holds.
func (s *Session) fail(cause error) {
	s.orderly = true
	s.Close()
	s.done(0, cause)
}

// Excuse says that the session's end is not that of a program that has died.
func (s *Session) Excuse() { s.orderly = true }

// backoutOutcome is what the backout of a transaction means for its gets.
func (s *Session) backoutOutcome() queues.Outcome {
	if s.orderly {
		return queues.Returned
	}
	return queues.Failed
}

// Close backs out whatever the session has not finished.
func (s *Session) Close() {
	if s.member == nil {
		return
	}
	s.e.sessions.Remove(s.member)
	s.member = nil
	s.dropDelays()
	how := queues.Failed
	if s.orderly || s.e.quiescing {
		how = queues.Returned
	}
	for _, st := range s.sortedStreams() {
		st.ended = true // nobody is there to be told
		s.closeStream(&wire.Close{Stream: st.request, Seen: st.delivered, Failed: how == queues.Failed})
	}
	for _, tx := range ordered.Values(s.txs) {
		s.endTx(tx.id, false, how)
	}
	for _, request := range slices.Sorted(maps.Keys(s.uploads)) {
		s.endUpload(request)
	}
	for _, h := range ordered.Values(s.handles) {
		if s.handles[h.request] == h { // another's queue may have taken it along
			h.release()
		}
	}
	s.retire()
	if s.channel != nil {
		s.written = max(s.written, s.channel.Close())
	}
	s.commit()
}

var errTooManyUnsettled = wire.Errorf(wire.TxTooLarge,
	"this connection has %d messages uncommitted or unacknowledged, which is the limit: commit or acknowledge sooner", MaxUnsettled)

func errTooManyOpen(what string) error {
	return wire.Errorf(wire.TooManyHandles, "this connection has %d %s open, which is the limit: end some", MaxOpen, what)
}
