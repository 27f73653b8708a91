package kernel

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// maxBatch is the most messages that share one sync.
const maxBatch = 1024

// forward moves messages from the kernel to the log, through the witness. It
// takes none that the destination has no room for.
func (q *queue) forward(ctx context.Context, id sysv.Queue) (err error) {
	var peeker sysv.Peeker
	for idle := false; ; {
		// Even after an error, what has left the kernel goes to the log first.
		room, failure := q.flushSlots()
		switch {
		case failure != nil || err != nil || ctx.Err() != nil:
			return errors.Join(failure, err, context.Cause(ctx))
		case room == 0:
			err = q.wakeForwarder.await(ctx)
		case idle:
			idle, err = false, q.awaitMessage(ctx, id)
		default:
			idle, err = q.takeBatch(id, room, &peeker)
		}
	}
}

// storeSlots gives the engine the messages in the witness. It is safe to repeat.
// The caller holds the engine's lock.
func (q *queue) storeSlots() (after store.Index, err error) {
	first, messages := q.witness.messages()
	q.forwarding = 0
	if !slices.ContainsFunc(messages, func(m sysv.Message) bool { return m != nil }) {
		return 0, nil
	}
	after, err = q.bridge.Forward(first, messages)
	for i, m := range messages {
		if m != nil && first+uint64(i) > q.bridge.Forwarded() {
			q.forwarding++
		}
	}
	return after, err
}

// flushSlots empties the witness, and returns how many messages may be taken
// next. With 0, the engine will say when to try again.
func (q *queue) flushSlots() (room int, err error) {
	var after store.Index
	var next uint64
	var stored bool
	q.locked(func() {
		after, q.blocked = q.storeSlots()
		if stored, next = q.blocked == nil, q.bridge.Forwarded()+1; stored {
			room, q.blocked = q.bridge.Room(maxBatch, 2*slotSpace)
		}
		if q.blocked != nil {
			room = 0
		}
	})
	if err := q.set.engine.Log().Sync(after); err != nil {
		return 0, err
	}
	if stored {
		q.witness.reset(next)
	}
	return room, nil
}

// takeBatch fills slots, and reports whether the kernel has nothing more to forward.
func (q *queue) takeBatch(id sysv.Queue, room int, peeker *sysv.Peeker) (empty bool, err error) {
	for taken := range room {
		mtype, length, err := q.firstForwarded(id, peeker)
		switch {
		case errors.Is(err, sysv.ErrNoMessage):
			return true, nil
		case err != nil:
			return false, err
		case length > wire.MaxBody:
			return false, fmt.Errorf("its next message is %d bytes, and Barge moves at most %d: take that one off with another program", length, wire.MaxBody)
		case taken > 0 && !q.witness.fits(length):
			return false, nil
		}
		if err := q.witness.grow(length); err != nil {
			return false, err
		}
		switch m, err := id.TryReceive(q.witness.prepare(length), sysv.Selector{Type: mtype}); {
		case err == nil:
			q.witness.shorten(len(m.Data()))
		case !errors.Is(err, sysv.ErrNoMessage) && !errors.Is(err, sysv.ErrTooLong): // which mean another reader
			return false, err
		}
	}
	return false, nil
}

// firstForwarded describes the oldest message that is to be forwarded.
func (q *queue) firstForwarded(id sysv.Queue, peeker *sysv.Peeker) (mtype int64, length int, err error) {
	var index int64
	for ; mtype == 0; index++ {
		m, err := peeker.Peek(id, index)
		if err != nil {
			return 0, 0, err
		}
		if q.def.Forwards(m.Type()) {
			mtype, length = m.Type(), len(m.Data())
		}
	}
	// Programs that read the other types may have shifted an older one past the
	// search. Going towards the head, none can slip by.
	for index -= 2; index >= 0; index-- {
		m, err := peeker.Peek(id, index)
		if err != nil && !errors.Is(err, sysv.ErrNoMessage) {
			return 0, 0, err
		}
		if err == nil && q.def.Forwards(m.Type()) {
			mtype, length = m.Type(), len(m.Data())
		}
	}
	return mtype, length, nil
}

var errArrived = errors.New("a message has arrived")

// awaitMessage blocks until there is something to forward. Asking for a message
// of no length leaves a longer one where it is. An empty one is taken, so each
// wait has a slot.
func (q *queue) awaitMessage(ctx context.Context, id sysv.Queue) error {
	if err := q.witness.grow(slotSpace / 2); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, selector := range q.def.Forwarded() {
		slot := q.witness.prepare(0)
		group.Go(func() error {
			if _, err := id.Receive(ctx, slot, selector); err != nil && !errors.Is(err, sysv.ErrTooLong) {
				return err
			}
			return errArrived
		})
	}
	if err := group.Wait(); !errors.Is(err, errArrived) {
		return err
	}
	return nil
}
