package gateway

import (
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// A ledger keeps the order between a client's requests, though none waits for the
// answer to the one before.
//
// Receipts and the last error leave in the order of their requests. And nothing
// takes effect behind a put that is refused: qmgr refuses the later puts, which
// are one pipeline, and all else waits here until the puts before it are stored.
// Otherwise a commit could store half its messages, or an acknowledgement remove
// a job whose result was not stored.
type ledger struct {
	writer *wire.Writer

	steps []step
	first uint64 // the number of steps[0]

	lastPut, lastStored uint64 // by step
	deferred            []deferred
	commits             int // among the deferred
	opens               int // likewise
	deferredSelectors   int // their bytes
}

// A step is a request to qmgr, and has its number.
type step struct {
	receipt  string
	answered bool
	interim  bool  // a later step completes its request, so the receipt is only for a refusal
	last     bool  // the session ends with it
	err      error // set only on the last
	// stored is only for a put with a key or reports, whose producer has a use for its id,
	// and for a publication that nobody took.
	stored *wire.Stored
}

type deferred struct {
	frame    wire.Frame
	afterPut uint64
}

const pipeline = ^uint64(0) // a number that no step has

func (l *ledger) add(s step) uint64 {
	s.receipt = strings.Clone(s.receipt)
	l.steps = append(l.steps, s)
	return l.first + uint64(len(l.steps)) - 1
}

// newNumber returns one that has no answer to wait for.
func (l *ledger) newNumber() uint64 { return l.add(step{answered: true}) }

// unanswered returns a step, or nil if it is waiting no longer.
func (l *ledger) unanswered(number uint64) *step {
	at := number - l.first
	if at < uint64(len(l.steps)) && !l.steps[at].answered {
		return &l.steps[at]
	}
	return nil
}

// takeAnswered removes the steps that are due to be reported.
func (l *ledger) takeAnswered(into []step) []step {
	for len(l.steps) > 0 && l.steps[0].answered {
		into = append(into, l.steps[0])
		l.steps = l.steps[1:]
		l.first++
	}
	return into
}

func (l *ledger) sendPut(put *wire.Put) {
	put.Pipeline = pipeline
	l.lastPut = put.Request
	if put.Key != "" || put.Message.Reports != 0 {
		l.awaitID(put.Request)
	}
	l.writer.Send(put)
}

func (l *ledger) awaitID(put uint64) {
	if step := l.unanswered(put); step != nil {
		step.stored = new(wire.Stored)
	}
}

func (l *ledger) noteID(f *wire.Stored) {
	if f.Unheard {
		l.awaitID(f.Request)
	}
	if step := l.unanswered(f.Request); step != nil && step.stored != nil {
		*step.stored = *f
	}
}

// sendInOrder sends f once every put so far has been stored.
func (l *ledger) sendInOrder(f wire.Frame) {
	if l.lastStored == l.lastPut {
		l.writer.Send(f)
		return
	}
	l.deferred = append(l.deferred, deferred{frame: f, afterPut: l.lastPut})
	l.countDeferred(f, 1)
}

// stored sends the frames that were waiting for a put.
func (l *ledger) stored(put uint64) {
	l.lastStored = put
	for len(l.deferred) > 0 && l.deferred[0].afterPut <= put {
		f := l.deferred[0].frame
		l.deferred[0] = deferred{}
		l.deferred = l.deferred[1:]
		l.countDeferred(f, -1)
		l.writer.Send(f)
	}
}

// countDeferred is given 1 for a frame that begins to wait, and -1 for one that has finished.
func (l *ledger) countDeferred(f wire.Frame, change int) {
	switch f := f.(type) {
	case *wire.Receive:
		l.deferredSelectors += change * len(f.Select.Where)
	case *wire.OpenQueue:
		l.deferredSelectors += change * len(f.Where)
		l.opens += change
	case *wire.End:
		if f.Commit {
			l.commits += change
		}
	}
}

// mayPut keeps a put that takes effect at once from overtaking a commit, and any put from overtaking
// the start of a subscription, which would then miss it.
func (l *ledger) mayPut(put *wire.Put) bool { return l.opens == 0 && (put.Tx != 0 || l.commits == 0) }
