package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	defaultPrefetch = 256
	maxPrefetch     = 16_384
)

// ReceiveOptions configure a Receiver. The zero value receives for ever.
type ReceiveOptions struct {
	// Prefetch is how many messages may be sent ahead of Next: 256 by default,
	// 16,384 at most. Use 1 to share slow work evenly among receivers.
	Prefetch int
	// Limit, if positive, ends the stream with ErrNoMessage after that many.
	Limit int
	// NoWait ends the stream with ErrNoMessage when the queue has none to give.
	NoWait bool
	// NoAttachments ends the stream with ErrHasAttachments at a message that has
	// any, which stays. It is for a program that would drop them unread.
	NoAttachments bool
	// Skim, if positive, is how much of each body to read, as for [Conn.Skim].
	// [Conn.WriteBody] gives the whole, until the message is acknowledged.
	Skim int
}

// A Receiver streams messages from a queue. Each stays on the queue, hidden from
// other receivers, until it is acknowledged or backed out. A Receiver is safe for
// concurrent use.
//
// It goes on through a broken connection. The messages whose acknowledgements
// had not reached the disk are then delivered again.
type Receiver struct {
	conn   *Conn
	skim   int
	stream atomic.Pointer[stream]

	mu      sync.Mutex
	request wire.Receive
	unsure  bool // an earlier stream broke with acknowledgements unflushed
	closed  bool
}

// Receive starts a stream from a queue. If the manager refuses it, Next says so.
func (c *Conn) Receive(queue string, options ReceiveOptions, selectors ...Selector) *Receiver {
	r := &Receiver{conn: c, skim: options.Skim, request: newReceive(queue, selectors)}
	r.request.Limit, r.request.NoWait, r.request.NoAttachments = uint64(max(options.Limit, 0)), options.NoWait, options.NoAttachments
	if options.Prefetch <= 0 {
		options.Prefetch = defaultPrefetch
	}
	r.start(c.link.Load(), min(options.Prefetch, maxPrefetch))
	return r
}

func (r *Receiver) start(l *link, prefetch int) {
	s := r.conn.openStream(l, r.request, prefetch)
	s.owner = r
	r.stream.Store(s)
}

// Next waits for a message. When ctx ends, the stream goes on. Given a ctx that has
// ended, it returns a message only if one has already come.
func (r *Receiver) Next(ctx context.Context) (*Message, error) {
	for {
		s := r.stream.Load()
		m, err := s.next(ctx)
		if !s.call.link.cutOff(err) {
			return m, err
		}
		if err := r.resume(ctx, s); err != nil {
			return nil, err
		}
	}
}

func (r *Receiver) resume(ctx context.Context, old *stream) error {
	l, err := r.conn.live(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errReceiverClosed
	} else if err != nil || r.stream.Load() != old {
		return err
	}
	old.mu.Lock()
	seen := old.seen
	old.mu.Unlock()
	if r.request.Limit > 0 {
		if seen == r.request.Limit {
			return ErrNoMessage
		}
		r.request.Limit -= seen
	}
	r.unsure = r.unsure || old.unflushed()
	r.start(l, old.prefetch)
	return nil
}

// Ack removes m from its queue. It does not wait, and may be held back for a
// millisecond to share a write. Flush or Close confirms it, and until then an exit or
// a crash may have m delivered again. If the connection has been seen to break since
// m came, Ack returns [ErrConnectionBroken], and m will be.
func (r *Receiver) Ack(m *Message) error { return r.settle(m, wire.Settle{}) }

// Backout returns m to its place on the queue, or to the tail of a kernel queue.
// Messages that this Receiver has fetched ahead still come first.
func (r *Receiver) Backout(m *Message) error {
	if err := r.settle(m, wire.Settle{Backout: true}); !errors.Is(err, ErrConnectionBroken) { // which backs it out as well
		return err
	}
	return nil
}

func (r *Receiver) settle(m *Message, how wire.Settle) error {
	if m.holder == nil || m.holder.owner != r {
		return errNotHeld
	}
	return m.holder.settle(m, how)
}

// Flush waits until the acknowledgements since the last Flush are on disk. After
// [ErrOutcomeUnknown], some of their messages may be delivered again.
func (r *Receiver) Flush(ctx context.Context) error {
	s := r.stream.Load()
	return r.account(s, s.confirm(ctx, func(request uint64) wire.Frame { return &wire.Flush{Request: request} }))
}

// Close ends the stream, backs out what has not been acknowledged, and flushes.
// If ctx has ended it still closes, but cannot wait for the flush.
//
// Stopping is no failure, so Close moves no message aside at its queue's backout_threshold,
// unless a panic has led to it. Use [Receiver.Backout] for a message that has failed.
func (r *Receiver) Close(ctx context.Context) error { return r.close(ctx, endingNow()) }

// Decline is Close for a program that has done nothing with the messages that it
// holds. They count no backout.
func (r *Receiver) Decline(ctx context.Context) error { return r.close(ctx, declined) }

func (r *Receiver) close(ctx context.Context, how ending) error {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	s := r.stream.Load()
	return r.account(s, s.close(ctx, how))
}

// account reports each loss of acknowledgements once.
func (r *Receiver) account(s *stream, unanswered error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	unsure := r.unsure
	r.unsure = false
	if unanswered != nil && s.unflushed() {
		if s.call.link.cutOff(unanswered) {
			s.mu.Lock()
			s.flushed = s.acked
			s.mu.Unlock()
		} else {
			r.unsure = unsure
		}
		return outcomeUnknown(unanswered)
	}
	if unsure {
		return outcomeUnknown(ErrConnectionBroken)
	}
	return nil
}
