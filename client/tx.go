package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// A Tx is puts and gets that take effect together at Commit, or not at all. Use a
// Tx from one goroutine.
//
// If the connection breaks before Commit has taken effect, the transaction is
// backed out, and its calls return [ErrConnectionBroken]: begin it again.
type Tx struct {
	conn       *Conn
	link       *link // nil until it has done something
	id         uint64
	persistent bool  // it has touched such a message
	ended      error // why it can do no more
	// sends is nil until the first Send. As a pointer it leaves Tx comparable, which it was released as.
	sends *txSends
}

var (
	errTxEnded  = errors.New("the transaction has ended")
	errTxBroken = &Error{Reason: ErrConnectionBroken.Reason, Text: "the connection broke, so the transaction has been backed out: begin it again"}
)

// Begin starts a transaction. A connection may have many.
func (c *Conn) Begin() *Tx { return &Tx{conn: c} }

// do runs work on the transaction's link. At first there is nothing to lose, so
// any link will do.
func (tx *Tx) do(ctx context.Context, work func(l *link) error) (err error) {
	switch {
	case tx.ended != nil:
		return tx.ended
	case tx.link != nil:
		if err = work(tx.link); tx.link.cutOff(err) {
			tx.ended, err = errTxBroken, errTxBroken
		}
		return err
	}
	return tx.conn.retry(ctx, func(l *link) error {
		if err := tx.start(l); err != nil {
			return err
		}
		if err = work(l); l.cutOff(err) {
			tx.link = nil
		}
		return err
	})
}

// start counts here, since the manager could refuse an Ack only by ending the connection.
func (tx *Tx) start(l *link) error {
	if l.transactions.Add(1) > wire.MaxOpen {
		l.transactions.Add(-1)
		return public(wire.Errorf(wire.TooManyHandles, "this connection has %d transactions open, which is the limit: end some", wire.MaxOpen))
	}
	tx.link, tx.id = l, l.newNumber()
	return nil
}

// abort backs out, and does not wait.
func (tx *Tx) abort(why error) error {
	tx.link.send(&wire.End{Request: tx.id, Tx: tx.id})
	tx.link.transactions.Add(-1)
	tx.sends.forget()
	tx.ended = why
	return why
}

// Put adds a put. If the manager refuses it, the transaction goes on without it.
func (tx *Tx) Put(ctx context.Context, address string, m Message, options ...PutOption) (id ID, err error) {
	put := newPut(address, options)
	if err := m.encodeInto(&put.Put); err != nil {
		return id, err
	}
	err = tx.do(ctx, func(l *link) error {
		call := l.open()
		defer call.forget()
		put.Tx = tx.id
		if err := call.sendPut(ctx, &put.Put, &m); err != nil {
			return err
		}
		a, err := tx.awaitAnswer(ctx, call)
		a.countIn(put.counters)
		id, tx.persistent = a.id, tx.persistent || a.persistent
		return cmp.Or(err, a.err)
	})
	return id, err
}

// awaitAnswer is for a put's. With none, nobody knows what the transaction holds, so it must not commit.
func (tx *Tx) awaitAnswer(ctx context.Context, call *call) (answer, error) {
	a, err := call.next(ctx)
	if err != nil && !call.link.cutOff(err) {
		return a, tx.abort(fmt.Errorf("the transaction has been backed out: %w", err))
	}
	return a, err
}

// Get adds a get of a queue's next message. If none comes within wait it returns
// [ErrNoMessage].
func (tx *Tx) Get(ctx context.Context, queue string, wait time.Duration, selectors ...Selector) (got *Message, err error) {
	request, deadline := newReceive(queue, selectors), time.Now().Add(wait)
	request.ForTx = true
	err = tx.do(ctx, func(l *link) error {
		s, m, err := tx.conn.first(ctx, l, request, time.Until(deadline))
		if err != nil {
			return err
		}
		l.send(&wire.Settle{Stream: s.call.request, Tag: m.tag, Tx: tx.id})
		s.call.abandon()
		got, m.holder, tx.persistent = m, nil, tx.persistent || m.Persistence == Persistent
		return nil
	})
	return got, err
}

// Ack adds the removal of a message that came from a Receiver on the same connection.
func (tx *Tx) Ack(m *Message) error {
	switch {
	case tx.ended != nil:
		return tx.ended
	case m.holder == nil || m.holder.conn != tx.conn:
		return errNotHeld
	case m.fromKernel:
		return public(wire.Errorf(wire.WrongQueueType, "the kernel cannot undo a get: give the kernel queue `forward` to a local queue, and receive from that"))
	}
	from := m.holder.call.link
	if tx.link == nil {
		if err := tx.start(from); err != nil {
			return err
		}
	}
	var err error = errTxBroken
	if from == tx.link {
		err = m.holder.settle(m, wire.Settle{Tx: tx.id})
	} else {
		_ = m.holder.settle(m, wire.Settle{Backout: true}) // one of the two is on a link that has gone
	}
	if errors.Is(err, ErrConnectionBroken) {
		return tx.abort(errTxBroken)
	}
	tx.persistent = tx.persistent || m.Persistence == Persistent
	return err
}

// Commit makes it all happen.
func (tx *Tx) Commit(ctx context.Context) error {
	if err := cmp.Or(tx.ended, context.Cause(ctx)); err != nil {
		return err
	}
	if tx.Unconfirmed() > 0 {
		return errTxUnconfirmed
	}
	tx.sends.forget()
	if tx.ended = errTxEnded; tx.link == nil {
		return nil
	}
	l := tx.link
	defer l.transactions.Add(-1)
	if l.broken() != nil {
		return errTxBroken
	}
	call := l.open()
	defer call.forget()
	end := wire.End{Request: call.request, Tx: tx.id, Commit: true}
	l.queueNumbered(&end, &end.Number)
	l.push()
	a, err := call.next(ctx)
	if err == nil {
		return a.err
	}
	if err = tx.conn.settleKnowing(ctx, l, end.Number, err, tx.persistent); l.cutOff(err) {
		return errTxBroken
	}
	return err
}

// Backout undoes it all: puts vanish, and messages return to their places. After
// Commit it does nothing, so it can be deferred.
func (tx *Tx) Backout(ctx context.Context) error {
	tx.sends.forget()
	ended := tx.ended
	if tx.ended = cmp.Or(ended, errTxEnded); ended != nil || tx.link == nil {
		return nil
	}
	defer tx.link.transactions.Add(-1)
	_, err := tx.link.ask(ctx, func(request uint64) wire.Frame { return &wire.End{Request: request, Tx: tx.id} })
	if tx.link.cutOff(err) {
		return nil // which backs it out as well
	}
	return err
}
