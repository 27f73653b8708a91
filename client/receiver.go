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
	waiting         int    // callers of Next
	fromKernel      bool
	settlement      wire.Settle
	ended           error
	closed          bool
}

var errReceiverClosed = errors.New("the receiver has been closed")

// Receive starts a stream from a queue. If the manager refuses it, Next says so.
func (c *Conn) Receive(queue string, options ReceiveOptions, selectors ...Selector) *Receiver {
	return c.receive(newReceive(queue, selectors), options)
}

func (c *Conn) receive(request wire.Receive, options ReceiveOptions) *Receiver {
	r := &Receiver{call: c.open(), prefetch: min(options.Prefetch, maxPrefetch)}
	if r.prefetch <= 0 {
		r.prefetch = defaultPrefetch
	}
	request.Request, request.Messages, request.Bytes = r.call.request, uint32(r.prefetch), prefetchBytes
	request.Limit, request.NoWait = uint64(max(options.Limit, 0)), options.NoWait
	c.writer.Send(&request)
	return r
}

// Next waits for a message. When ctx ends, the stream goes on.
func (r *Receiver) Next(ctx context.Context) (*Message, error) {
	// What was fetched ahead on a broken connection is back on its queue.
	if err := r.call.conn.broken(); err != nil {
		return nil, err
	}
	r.mu.Lock()
	if r.waiting++; r.fromKernel && r.messages > 0 && !r.closed {
		r.grant()
	}
	r.mu.Unlock()
	a, err := r.call.next(ctx)
	for ; a.onDemand; a, err = r.call.next(ctx) {
		r.demand()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting--; err != nil {
		return nil, err
	}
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
	// Nothing is fetched ahead from a kernel queue, which cannot take it back in order.
	if r.fromKernel = m.fromKernel; r.fromKernel && r.waiting > 0 || !r.fromKernel && (2*r.messages >= r.prefetch || 2*r.bytes >= prefetchBytes) {
		r.grant()
	}
	return m, nil
}

func (r *Receiver) demand() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.call.conn.writer.Send(&wire.Credit{Stream: r.call.request, Demand: true})
	}
}

func (r *Receiver) grant() {
	r.call.conn.writer.Send(&wire.Credit{Stream: r.call.request, Messages: uint32(r.messages), Bytes: uint32(r.bytes)})
	r.messages, r.bytes = 0, 0
}

// Ack removes m from its queue. It does not wait: Flush or Close confirms it,
// and until then a crash may have m delivered again.
func (r *Receiver) Ack(m *Message) error { return r.settle(m, wire.Settle{}) }

// Backout returns m to its place on the queue, or to the tail of a kernel queue.
// Messages that this Receiver has fetched ahead still come first.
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
func (c *Conn) Browse(ctx context.Context, queue string, selectors ...Selector) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		call := c.open()
		defer c.forget(call)
		source := newReceive(queue, selectors)
		page := wire.Browse{Request: call.request, Queue: source.Queue, Select: source.Select}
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
				if page.After, page.AfterType = a.message.tag, a.message.Type; !yield(a.message, nil) {
					return
				}
			}
		}
	}
}
