package stomp

import (
	"errors"
	"os"

	"github.com/bargemq/barge/ipc/wire"
)

// An ending is how a client came to give up the messages that it held.
type ending bool

const (
	// orderly is an UNSUBSCRIBE, a DISCONNECT, or an end of Barge's choosing. It moves no message aside.
	orderly ending = false
	// died is a connection that dropped or fell silent. Any message that it held may be why.
	died ending = true
)

// endingOf judges the error that has ended a client's frames.
func (s *session) endingOf(err error) ending {
	_, isRefusal := errors.AsType[*wire.Error](err)
	switch {
	case errors.Is(err, errCutFrame):
		return died
	case isRefusal, errors.Is(err, errDisconnected), errors.Is(err, errClosing):
		return orderly
	case errors.Is(err, os.ErrDeadlineExceeded) && s.in.interrupted.Load():
		return orderly
	}
	return died
}

// errClosing ends the reading of frames when the ledger has its last step already.
var errClosing = errors.New("the session is closing")

// giveBackAll ends every transaction and subscription. The caller has the turn, and mu.
func (s *session) giveBackAll(how ending) {
	if how == orderly && len(s.transactions) > 0 {
		s.sendInTurn(&wire.Forget{Secret: s.ticket}) // which tells qmgr that the backouts to come are no failures
	}
	for name := range s.transactions {
		s.endTransaction(name, false, s.newNumber())
	}
	for _, sub := range s.subscriptions {
		s.cancel(sub, how)
	}
}

// closing returns the frame that gives back what a subscription holds.
//
// STOMP does not say which of those a program has begun on. If it has died, any may have killed it, but
// an auto subscription holds only what could not be written. Otherwise the oldest counts a backout,
// and the rest are taken to have been fetched ahead.
func (sub *subscription) closing(request uint64, how ending) *wire.Close {
	f := &wire.Close{Request: request, Stream: sub.stream, Declined: sub.seen}
	switch {
	case sub.mode == auto:
	case how == died:
		f.Seen, f.Failed = sub.seen, true
	case len(sub.holds) > 0:
		f.Seen = sub.holds[0]
	}
	return f
}
