package stomp

import (
	"context"
	"errors"

	"github.com/bargemq/barge/ipc/wire"
)

// obey carries out the client's frames, and then gives the ledger its last step.
func (s *session) obey() {
	var f *frame
	var err error
	for err == nil {
		s.step = 0
		if f, err = s.parser.next(); err == nil {
			err = s.carryOut(f)
		}
	}
	last := step{last: true, err: s.explain(err)}
	if last.err != nil || errors.Is(err, errDisconnected) {
		last.receipt = f.get("receipt")
	}
	s.limitWrites(farewellTime)

	s.turn.Lock()
	defer s.turn.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Before the receipt, all that the client held is back on its queue.
	s.giveBackAll(s.endingOf(err))
	if begun := s.unanswered(s.step); begun != nil {
		*begun = last
		s.sendInTurn(&wire.Flush{Request: s.step})
	} else {
		s.finish(last)
	}
}

var errDisconnected = errors.New("the client has disconnected")

func (s *session) finish(last step) {
	s.closing = true
	s.sendInTurn(&wire.Flush{Request: s.add(last)})
}

func (s *session) carryOut(f *frame) error {
	for _, name := range [...]string{"receipt", "transaction"} {
		if len(f.get(name)) > maxLabel {
			return malformed("the %s is over %d bytes: use a shorter one", name, maxLabel)
		}
	}
	if err := s.awaitRoom(); err != nil {
		return err
	} else if f.command == "SEND" {
		return s.send(f)
	}
	do, known := commands[f.command]
	if !known {
		return malformed("%.32q is not a command that a connected client may send", f.command)
	} else if err := s.parser.noBody(); err != nil {
		return err
	}
	if f.command == "SUBSCRIBE" && isTemporary(f.get("destination")) || f.command == "UNSUBSCRIBE" {
		s.turn.Lock() // to cancel a subscription
		defer s.turn.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return errClosing
	} else if err := do(s, f); err != nil {
		return err
	}
	if s.step == 0 && f.get("receipt") != "" {
		s.sendInTurn(&wire.Flush{Request: s.stepOf(f)})
	}
	s.finishIfSpent()
	return nil
}

// awaitRoom holds back a client that is too far ahead of qmgr, or that does not read its receipts.
func (s *session) awaitRoom() error {
	_ = s.writer.AwaitRoom(context.Background()) // which ends with the session
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.await(func() bool {
		if s.allowed == strangers && max(len(s.subscriptions), len(s.transactions)) == strangers.open {
			return len(s.steps) == 0 // an answer that is on its way may raise the limit
		}
		return len(s.steps) < s.allowed.steps
	})
}

// commands are those with no body. They run under mu, and do not wait.
var commands = map[string]func(*session, *frame) error{
	"SUBSCRIBE":   (*session).subscribe,
	"UNSUBSCRIBE": (*session).unsubscribe,
	"ACK":         (*session).acknowledge,
	"NACK":        (*session).acknowledge,
	"BEGIN":       (*session).begin,
	"COMMIT":      (*session).end,
	"ABORT":       (*session).end,
	"DISCONNECT":  (*session).disconnect,
}

func (s *session) disconnect(f *frame) error {
	if s.ackDropped && f.get("receipt") != "" {
		return wire.Errorf(wire.NoMessage, "an ACK came after its UNSUBSCRIBE, which had given the message back, so that will be delivered again: acknowledge first")
	}
	return errDisconnected
}

// stepOf returns the current frame's step. Whoever calls it sends the request that answers it.
func (s *session) stepOf(f *frame) uint64 {
	if s.step == 0 {
		s.step = s.add(step{receipt: f.get("receipt")})
	}
	return s.step
}
