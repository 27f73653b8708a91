package client

import (
	"context"
	"errors"
	"fmt"
)

// txSends are the puts of a transaction that were sent with no wait for their answers.
type txSends struct {
	call       *call
	answered   []outcome
	unanswered []txSend
	bytes      int // of the unanswered
}

type txSend struct {
	size     int
	counters counters
}

var errTxUnconfirmed = errors.New("the transaction has puts that are not confirmed: call Confirm for each, then Commit")

// Send is Put without the wait for an answer, so that many puts share a round trip. Call [Tx.Confirm]
// for each before Commit. The caller may reuse m's memory at once.
func (tx *Tx) Send(ctx context.Context, address string, m Message, options ...PutOption) error {
	if tx.Unconfirmed() == maxUnconfirmed {
		return fmt.Errorf("%d puts are unconfirmed, which is the limit: call Confirm", maxUnconfirmed)
	}
	put := newPut(address, options)
	if err := m.encodeInto(&put.Put); err != nil {
		return err
	}
	if tx.sends == nil {
		tx.sends = &txSends{}
	}
	s := tx.sends
	return tx.do(ctx, func(l *link) error {
		// An upload must not take the room that earlier puts are waiting for.
		for len(s.unanswered) > 0 && (m.hasCargo() || put.Wait > 0 && s.bytes >= maxWaiting) {
			if err := tx.collect(ctx); err != nil {
				return err
			}
		}
		if s.call == nil || s.call.link != l {
			s.call = l.open()
		}
		put.Tx = tx.id
		if err := s.call.queuePut(ctx, &put.Put, &m); err != nil {
			return err
		}
		l.pushSoon()
		size := put.Message.Length() + putOverhead
		s.unanswered = append(s.unanswered, txSend{size, put.counters})
		s.bytes += size
		return nil
	})
}

// Unconfirmed returns how many of Send's puts Confirm has yet to report on.
func (tx *Tx) Unconfirmed() int {
	if tx.sends == nil {
		return 0
	}
	return len(tx.sends.answered) + len(tx.sends.unanswered)
}

// Confirm returns what Put would have, for the oldest put of Send's that is unconfirmed.
// If the manager has refused it, the transaction goes on without it.
func (tx *Tx) Confirm(ctx context.Context) (ID, error) {
	s := tx.sends
	switch {
	case tx.ended != nil:
		return ID{}, tx.ended
	case tx.Unconfirmed() == 0:
		return ID{}, errors.New("no put is waiting to be confirmed")
	case len(s.answered) == 0:
		if err := tx.do(ctx, func(*link) error { return tx.collect(ctx) }); err != nil {
			return ID{}, err
		}
	}
	oldest := s.answered[0]
	s.answered = s.answered[1:]
	return oldest.id, oldest.err
}

// collect waits until the oldest unanswered put has been answered.
func (tx *Tx) collect(ctx context.Context) error {
	s := tx.sends
	a, arrived := s.call.take()
	if !arrived {
		tx.link.push()
		var err error
		a, err = tx.awaitAnswer(ctx, s.call)
		if err != nil {
			return err
		}
	}
	sent := s.unanswered[0]
	a.countIn(sent.counters)
	tx.persistent = tx.persistent || a.persistent
	s.unanswered = s.unanswered[1:]
	s.bytes -= sent.size
	s.answered = append(s.answered, outcome{a.id, a.err})
	return nil
}

func (s *txSends) forget() {
	if s != nil && s.call != nil {
		s.call.forget()
	}
}
