package gateway

import (
	"errors"
	"os"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// An ending is how a client came to give up its unsettled messages.
type ending bool

const (
	// orderly is a cancelled subscription, a goodbye, or an end of Barge's choosing. It moves no message aside.
	orderly ending = false
	// died is a connection that dropped or fell silent. Any message that it had may be why.
	died ending = true
)

// errClosing ends the reading of requests when the ledger has its last step already.
var errClosing = errors.New("the session is closing")

// readRequests has the client's requests carried out, and then gives the ledger its last step.
func (s *Session) readRequests() {
	defer s.contain()
	receipt, err := s.client.ReadRequests()
	last := step{last: true, err: s.explain(err)}
	if last.err != nil || errors.Is(err, ErrDisconnected) {
		last.receipt = receipt
	}
	s.limitWrites(farewellTime)

	s.writing.Lock()
	defer s.writing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Before the receipt, all that the client had is back on its queue.
	s.giveBackAll(s.endingOf(err))
	begun := s.unanswered(s.request.step)
	if begun == nil {
		s.finish(last)
		return
	}
	*begun = last
	s.sendInOrder(&wire.Flush{Request: s.request.step})
}

func (s *Session) finish(last step) {
	s.closing = true
	s.sendInOrder(&wire.Flush{Request: s.add(last)})
}

// explain returns what to tell a client whose requests have ended with err: nothing, if it has gone.
func (s *Session) explain(err error) error {
	stopped := s.whyStopped()
	switch {
	case stopped != nil:
		return stopped
	case isRefusal(err):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		s.limitWrites(time.Second) // it is probably dead, and others want its messages
		return s.client.Silence()
	}
	return nil
}

// endingOf judges the error that has ended a client's requests.
func (s *Session) endingOf(err error) ending {
	_, dropped := errors.AsType[Dropped](err)
	switch {
	case dropped:
		return died
	case isRefusal(err), errors.Is(err, ErrDisconnected), errors.Is(err, errClosing):
		return orderly
	case errors.Is(err, os.ErrDeadlineExceeded) && s.interrupted.Load():
		return orderly
	}
	return died
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*wire.Error](err)
	return is
}

// giveBackAll ends every transaction and subscription. The caller has locked writing and mu.
func (s *Session) giveBackAll(how ending) {
	if how == orderly && len(s.transactions) > 0 {
		s.sendInOrder(&wire.Forget{Secret: s.welcome.Ticket.Secret}) // so the backouts to come are no failures
	}
	for _, tx := range s.transactions {
		s.endTransaction(tx, false, s.newNumber())
	}
	for sub := range s.subscriptions {
		s.cancel(sub, how)
	}
}

// finishIfSpent ends a session of which qmgr has ended a stream, once the client
// has finished with the messages that it was given.
func (s *Session) finishIfSpent() {
	var cause error
	for stream, err := range s.ended {
		if len(s.streams[stream].unsettled) > 0 {
			return
		}
		cause = err
	}
	if cause == nil || s.closing {
		return
	}
	for _, tx := range s.transactions {
		if tx.used {
			return
		}
	}
	s.finish(step{last: true, err: cause})
}
