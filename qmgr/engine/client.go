package engine

import (
	"errors"
	"maps"
	"slices"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/keys"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

// Limits on one client's session.
const (
	// MaxUnsettled bounds messages in flight and uncommitted puts together, and so
	// the size of a transaction.
	MaxUnsettled = 50_000
	// MaxOpen bounds each of streams, handles, transactions, uploads and failed pipelines.
	MaxOpen = wire.MaxOpen
)

// A clientSession is a program's Session: all that it has begun and not finished.
type clientSession struct {
	*Session
	features uint64

	streams    map[uint64]*stream
	handles    map[uint64]*handle
	uploads    map[uint64]*upload
	txs        map[uint64]*transaction
	broken     map[uint64]bool // pipelines that have had a refusal
	unsettled  int
	awaited    bool // it had something unsettled when the stop began
	deliveries uint64
	selecting  int // bytes of the selectors of its streams and waiting browses
	browsing   int // those that will be answered later

	delays       map[uint64]*delay
	delayedBytes int
	errands      map[*errand]struct{}
	unblocked    chan struct{} // see Session.Blocked
	newcomer     queues.Waiter // stands for a frame that has yet to be refused

	producer   *producer
	ticket     wire.Ticket
	lastNumber uint64
	owner      *keys.Owner // see keyOwner
	claimed    clientID

	// Reused, to save allocating.
	message  wire.Message
	unheard  bool // see wire.Stored
	stored   wire.Stored
	delivery wire.Delivery

	unbundler wire.Unbundler
	gathered  gathering
}

func newClientSession(s *Session) *clientSession {
	return &clientSession{
		Session: s,
		streams: map[uint64]*stream{},
		handles: map[uint64]*handle{},
		uploads: map[uint64]*upload{},
		txs:     map[uint64]*transaction{},
		broken:  map[uint64]bool{},
		delays:  map[uint64]*delay{},
		errands: map[*errand]struct{}{},
	}
}

// eachClient allows the session in hand to be closed.
func (e *Engine) eachClient(yield func(*clientSession) bool) {
	e.eachSession(func(s *Session) bool { return s.client == nil || yield(s.client) })
}

func (s *clientSession) has(feature uint64) bool { return s.features&feature != 0 }

func (s *clientSession) handle(f wire.Frame) error {
	if puts, is := f.(*wire.Puts); is { // whose members may be set aside singly
		return s.putAll(puts)
	}
	if err := s.checkNumber(numberOf(f)); err != nil {
		return err
	}
	if s.joinsDelay(f) {
		return nil
	}
	return s.seeThrough(f, s.carryOut(f, &s.newcomer))
}

// seeThrough takes what came of a frame that has just arrived. It runs any errands,
// and sets the frame aside if it must wait.
func (s *clientSession) seeThrough(f wire.Frame, outcome error) error {
	if outcome == nil {
		return nil
	}
	err := s.runErrands(f, outcome)
	if why, waits := errors.AsType[*postponed](err); waits {
		s.beginDelay(f, why)
		return nil
	}
	return err
}

// carryOut takes the frame's place in any line, or nil if it is to wait no more.
func (s *clientSession) carryOut(f wire.Frame, w *queues.Waiter) error {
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
	case *wire.Acks:
		return s.acknowledgeAll(f)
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
	case *wire.Claim:
		s.done(f.Request, s.claim(f.ClientID))
	default:
		return wire.Unexpected(f)
	}
	return nil
}

// backoutOutcome is what the backout of a transaction means for its gets.
func (s *clientSession) backoutOutcome() queues.Outcome {
	if s.orderly {
		return queues.Returned
	}
	return queues.Failed
}

func (s *clientSession) close() {
	s.abandonErrands()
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
	s.disclaim()
	s.retire()
}

var errTooManyUnsettled = wire.Errorf(wire.TxTooLarge,
	"this connection has %d messages uncommitted or unacknowledged, which is the limit: "+
		"commit or acknowledge sooner", MaxUnsettled)

func errTooManyOpen(what string) error {
	return wire.Errorf(wire.TooManyHandles, "this connection has %d %s open, which is the limit: end some",
		MaxOpen, what)
}

var errTooManySelectors = wire.Errorf(wire.TooManyHandles,
	"this connection's selectors would have over %d KiB in all, which is the limit: end some",
	selector.MaxOpenBytes>>10)

// roomForSelector leaves one that is too long by itself to be refused as that.
func (s *clientSession) roomForSelector(selection wire.Selection) bool {
	return s.selecting+min(len(selection.Where), selector.MaxLength) <= selector.MaxOpenBytes
}
