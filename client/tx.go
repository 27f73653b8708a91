package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// A Tx is puts and gets that take effect together at Commit, or not at all. If
// the connection ends first they are backed out. Use a Tx from one goroutine.
type Tx struct {
	conn  *Conn
	id    uint64
	ended error // why it can do no more
}

var errTxEnded = errors.New("the transaction has ended")

// Begin starts a transaction. A connection may have many.
func (c *Conn) Begin() *Tx {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	return &Tx{conn: c, id: c.last}
}

// Put adds a put. If the manager refuses it, the transaction goes on without it.
func (tx *Tx) Put(ctx context.Context, address string, m Message, options ...PutOption) (ID, error) {
	if tx.ended != nil {
		return ID{}, tx.ended
	}
	put := newPut(address, options)
	put.Tx = tx.id
	id, err := tx.conn.put(ctx, put, &m)
	if errors.Is(err, ErrOutcomeUnknown) {
		// Nobody knows what the transaction holds, so it must not commit.
		tx.conn.writer.Send(&wire.End{Request: tx.id, Tx: tx.id})
		tx.ended = fmt.Errorf("the transaction has been backed out: %w", errors.Unwrap(err))
		return ID{}, tx.ended
	}
	return id, err
}

// Get adds a get of a queue's next message. If none comes within wait it returns
// [ErrNoMessage].
func (tx *Tx) Get(ctx context.Context, queue string, wait time.Duration, selectors ...Selector) (*Message, error) {
	if tx.ended != nil {
		return nil, tx.ended
	}
	request := newReceive(queue, selectors)
	request.ForTx = true
	r, m, err := tx.conn.first(ctx, request, wait)
	if err != nil {
		return nil, err
	}
	if err := tx.Ack(m); err != nil {
		return nil, err
	}
	// Its answer does not matter: the message belongs to the transaction now.
	tx.conn.forget(r.call)
	tx.conn.writer.Send(&wire.Close{Request: r.call.request, Stream: r.call.request})
	return m, nil
}

// Ack adds the removal of a message that came from a Receiver on the same connection.
func (tx *Tx) Ack(m *Message) error {
	if tx.ended != nil {
		return tx.ended
	}
	if m.holder == nil || m.holder.call.conn != tx.conn {
		return errNotHeld
	}
	if m.fromKernel {
		return public(wire.Errorf(wire.WrongQueueType, "the kernel cannot undo a get: give the kernel queue `forward` to a local queue, and receive from that"))
	}
	return m.holder.settle(m, wire.Settle{Tx: tx.id})
}

// Commit makes it all happen.
func (tx *Tx) Commit(ctx context.Context) error {
	if tx.ended != nil {
		return tx.ended
	}
	if err := cmp.Or(context.Cause(ctx), tx.conn.broken()); err != nil {
		return err
	}
	return tx.end(ctx, true)
}

// Backout undoes it all: puts vanish, and messages return to their places. After
// Commit it does nothing, so it can be deferred.
func (tx *Tx) Backout(ctx context.Context) error {
	if tx.ended != nil {
		return nil
	}
	err := tx.end(ctx, false)
	if errors.Is(err, ErrConnectionBroken) {
		return nil // which backs it out as well
	}
	return err
}

func (tx *Tx) end(ctx context.Context, commit bool) error {
	tx.ended = errTxEnded
	_, err := tx.conn.ask(ctx, func(request uint64) wire.Frame { return &wire.End{Request: request, Tx: tx.id, Commit: commit} })
	return err
}
