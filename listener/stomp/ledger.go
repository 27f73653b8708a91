package stomp

import (
	"strings"

	"github.com/bargemq/barge/ipc/wire"
)

// An allowance bounds what a connection keeps in the listener's memory.
type allowance struct {
	steps int // frames waiting for qmgr, before no more are read
	open  int // subscriptions, and transactions
}

// Anyone may connect, so a caller is allowed little until qmgr has accepted a put or a subscription from it.
var strangers, users = allowance{64, 128}, allowance{32_768, wire.MaxOpen}

func (a allowance) errTooMany(what, fix string) error {
	if a == strangers {
		fix = "that rises once a SEND, or a SUBSCRIBE to a queue, has been accepted"
	}
	return wire.Errorf(wire.TooManyHandles, "this connection has %d %s, which is the limit: %s", a.open, what, fix)
}

// A ledger keeps the order between a client's frames, though none waits for the
// answer to the one before.
//
// Receipts and the last ERROR leave in the order of their frames. And nothing
// takes effect behind a SEND that is refused: qmgr refuses the later puts, which
// are one pipeline, and all else waits here until the puts before it are stored.
// Otherwise a COMMIT could store half its messages, or an ACK remove a job whose
// result was not stored.
type ledger struct {
	writer *wire.Writer

	steps []step
	first uint64 // the number of steps[0]

	lastPut, lastStored uint64 // by step
	deferred            []deferred
	commits             int // among the deferred
}

// A step is a request to qmgr, and has its number.
type step struct {
	receipt  string
	answered bool
	last     bool  // the connection ends with it
	err      error // and with an ERROR
}

type deferred struct {
	frame    wire.Frame
	afterPut uint64
}

const pipeline = ^uint64(0) // which no step has

func (l *ledger) add(s step) uint64 {
	s.receipt = strings.Clone(s.receipt)
	l.steps = append(l.steps, s)
	return l.first + uint64(len(l.steps)) - 1
}

// newNumber returns one that has no answer to wait for.
func (l *ledger) newNumber() uint64 { return l.add(step{answered: true}) }

// unanswered returns a step, or nil if it is waiting no longer.
func (l *ledger) unanswered(number uint64) *step {
	if at := number - l.first; at < uint64(len(l.steps)) && !l.steps[at].answered {
		return &l.steps[at]
	}
	return nil
}

// takeAnswered removes the steps that are due to be reported.
func (l *ledger) takeAnswered(into []step) []step {
	for len(l.steps) > 0 && l.steps[0].answered {
		into, l.steps, l.first = append(into, l.steps[0]), l.steps[1:], l.first+1
	}
	return into
}

func (l *ledger) sendPut(put *wire.Put) {
	put.Pipeline, l.lastPut = pipeline, put.Request
	l.writer.Send(put)
}

// sendInTurn sends f once every put so far has been stored.
func (l *ledger) sendInTurn(f wire.Frame) {
	if l.lastStored == l.lastPut {
		l.writer.Send(f)
		return
	}
	if l.deferred = append(l.deferred, deferred{f, l.lastPut}); isCommit(f) {
		l.commits++
	}
}

func (l *ledger) stored(put uint64) {
	for l.lastStored = put; len(l.deferred) > 0 && l.deferred[0].afterPut <= put; l.deferred = l.deferred[1:] {
		if l.writer.Send(l.deferred[0].frame); isCommit(l.deferred[0].frame) {
			l.commits--
		}
	}
}

func isCommit(f wire.Frame) bool {
	end, isEnd := f.(*wire.End)
	return isEnd && end.Commit
}
