package client

import (
	"context"
	"errors"
	"iter"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	defaultPrefetch = 256
	maxPrefetch     = 16_384
	prefetchBytes   = 4 << 20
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
}

// A Receiver streams messages from a queue. Each stays on the queue, hidden from
// other receivers, until it is acknowledged or backed out. A Receiver is safe for
// concurrent use.
type Receiver struct {
	call     *call
	prefetch int

	mu              sync.Mutex
	seen            uint64 // the last tag that Next returned
	messages, bytes int    // returned by Next, and not yet made up with credit
	settlement      wire.Settle
	ended           error
	closed          bool
}

var errReceiverClosed = errors.New("the receiver has been closed")

// Receive starts a stream from a queue. If the manager refuses it, Next says so.
func (c *Conn) Receive(queue string, options ReceiveOptions) *Receiver {
	r := &Receiver{call: c.open(), prefetch: min(options.Prefetch, maxPrefetch)}
	if r.prefetch <= 0 {
		r.prefetch = defaultPrefetch
	}
	c.writer.Send(&wire.Receive{
		Request: r.call.request, Queue: clipAddress(queue), Messages: uint32(r.prefetch), Bytes: prefetchBytes,
		Limit: uint64(max(options.Limit, 0)), NoWait: options.NoWait,
	})
	return r
}

// Next waits for a message. When ctx ends, the stream goes on.
func (r *Receiver) Next(ctx context.Context) (*Message, error) {
	// What was fetched ahead on a broken connection is back on its queue.
	if err := r.call.conn.broken(); err != nil {
		return nil, err
	}
	a, err := r.call.next(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	m := a.message
	if m == nil || r.closed {
		if r.ended == nil {
			r.ended = a.err
		}
		r.call.add(answer{err: r.ended}) // for the next caller
		return nil, r.ended
	}
	m.holder, r.seen = r, max(r.seen, m.tag)
	r.messages, r.bytes = r.messages+1, r.bytes+m.size
	if 2*r.messages >= r.prefetch || 2*r.bytes >= prefetchBytes {
		r.call.conn.writer.Send(&wire.Credit{Stream: r.call.request, Messages: uint32(r.messages), Bytes: uint32(r.bytes)})
		r.messages, r.bytes = 0, 0
	}
	return m, nil
}

// Ack removes m from its queue. It does not wait: Flush or Close confirms it,
// and until then a crash may have m delivered again.
func (r *Receiver) Ack(m *Message) error { return r.settle(m, wire.Settle{}) }

// Backout returns m to its place on the queue.
func (r *Receiver) Backout(m *Message) error { return r.settle(m, wire.Settle{Backout: true}) }

var errNotHeld = errors.New("the message is not one that this receiver is holding")

func (r *Receiver) settle(m *Message, how wire.Settle) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return errReceiverClosed
	case m.holder != r:
		return errNotHeld
	}
	if err := r.call.conn.broken(); err != nil {
		return err
	}
	m.holder, how.Stream, how.Tag = nil, r.call.request, m.tag
	r.settlement = how
	r.call.conn.writer.Send(&r.settlement)
	return nil
}

// Flush waits until the acknowledgements so far are on disk.
func (r *Receiver) Flush(ctx context.Context) error {
	_, err := r.call.conn.ask(ctx, func(request uint64) wire.Frame { return &wire.Flush{Request: request} })
	return err
}

// Close ends the stream, backs out what has not been acknowledged, and flushes.
// If ctx has ended it still closes, but cannot wait for the flush.
func (r *Receiver) Close(ctx context.Context) error {
	r.mu.Lock()
	r.closed, r.ended = true, errReceiverClosed
	seen := r.seen
	r.mu.Unlock()
	r.call.conn.forget(r.call)
	r.call.add(answer{err: errReceiverClosed})
	_, err := r.call.conn.ask(ctx, func(request uint64) wire.Frame {
		return &wire.Close{Request: request, Stream: r.call.request, Seen: seen}
	})
	return err
}

// Browse yields the messages on a queue in the order of delivery, and leaves them
// there. After an error it stops.
func (c *Conn) Browse(ctx context.Context, queue string) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		call := c.open()
		defer c.forget(call)
		page := wire.Browse{Request: call.request, Queue: clipAddress(queue)}
		for c.writer.Send(&page); ; {
			a, err := call.next(ctx)
			switch {
			case errors.Is(a.err, ErrNoMessage):
				return
			case err != nil || a.err != nil:
				yield(nil, errors.Join(err, a.err))
				return
			case a.message == nil:
				c.writer.Send(&page)
			default:
				if page.After = a.message.tag; !yield(a.message, nil) {
					return
				}
			}
		}
	}
}
