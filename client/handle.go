package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// Access says what a Handle is for. Join several with |.
type Access uint8

// The kinds of access.
const (
	ToDeliver Access = 1 << iota
	ToFetch
	// ToFetchExclusively refuses every other connection's gets while the handle is open.
	ToFetchExclusively
	ToBrowse
)

// A Handle is an open queue. It is safe for concurrent use, and the connection's
// pipelines, receivers and transactions may use its Name.
//
// It is opened again after a broken connection, unless its queue was temporary.
type Handle struct {
	conn    *Conn
	access  Access
	granted wire.Handle

	browsing sync.Mutex
	cursor   cursor

	mu     sync.Mutex
	call   *call
	credit int // for notices, on call's link
	closed bool
}

// An OpenOption changes how a queue is opened.
type OpenOption struct{ apply func(*wire.OpenQueue) }

// Named names the queue that is made from a model. A * at the end is replaced by
// something unique. If the model's queues are permanent and this one exists, it is opened.
func Named(name string) OpenOption {
	return OpenOption{func(request *wire.OpenQueue) { request.As = clipAddress(name) }}
}

// Open opens a queue. Opening a model makes a dynamic queue from it, with a
// generated name unless it is [Named].
func (c *Conn) Open(ctx context.Context, queue string, access Access, options ...OpenOption) (*Handle, error) {
	request := wire.OpenQueue{Queue: clipAddress(queue), Access: wire.Access(access)}
	for _, option := range options {
		if option.apply != nil {
			option.apply(&request)
		}
	}
	return c.open(ctx, request)
}

func (c *Conn) open(ctx context.Context, request wire.OpenQueue) (*Handle, error) {
	h := &Handle{conn: c, access: Access(request.Access)}
	err := c.retry(ctx, func(l *link) error {
		h.call = l.open()
		request.Request = h.call.request
		l.send(&request)
		granted, err := frameIn[*wire.Handle](h.call.next(ctx))
		if err != nil {
			h.call.abandon()
			return err
		}
		h.granted, h.cursor = *granted, cursor{conn: c, page: wire.Browse{Queue: granted.Queue}}
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.handles[h] = true; c.link.Load() != l {
			h.reopen(c.link.Load())
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

var errTemporaryGone = &Error{Reason: ErrConnectionBroken.Reason, Text: "the connection broke, and the temporary queue went with it"}

// reopen does not wait: the manager takes it before anything that is sent later.
func (h *Handle) reopen(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ended := h.call.refused()
	if h.call, h.credit = l.open(), 0; h.granted.Temporary || ended != nil {
		h.call.add(answer{err: cmp.Or(ended, error(errTemporaryGone))})
		return
	}
	l.send(&wire.OpenQueue{Request: h.call.request, Queue: h.granted.Queue, Access: wire.Access(h.access)})
}

// Name returns the queue's name, which for a dynamic queue is not the model's.
func (h *Handle) Name() string { return h.granted.Queue }

var errHandleClosed = errors.New("the handle has been closed")

// ready returns the handle's call, if the handle is open for any of some access.
func (h *Handle) ready(ctx context.Context, access Access, verb string) (*call, error) {
	if h.access&access == 0 {
		return nil, public(wire.Errorf(wire.BadOption, "queue %s is not open to %s: ask for that in Open", h.Name(), verb))
	}
	if _, err := h.conn.live(ctx); err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errHandleClosed
	}
	return h.call, h.call.refused()
}

// Put is [Conn.Put] on a queue that is open ToDeliver.
func (h *Handle) Put(ctx context.Context, m Message, options ...PutOption) (ID, error) {
	if _, err := h.ready(ctx, ToDeliver, "deliver"); err != nil {
		return ID{}, err
	}
	return h.conn.Put(ctx, h.Name(), m, options...)
}

// Get is [Conn.Get] on a queue that is open ToFetch or ToFetchExclusively.
func (h *Handle) Get(ctx context.Context, wait time.Duration, selectors ...Selector) (*Message, error) {
	if _, err := h.ready(ctx, ToFetch|ToFetchExclusively, "fetch"); err != nil {
		return nil, err
	}
	return h.conn.Get(ctx, h.Name(), wait, selectors...)
}

// BrowseNext moves the cursor of a queue that is open ToBrowse, and returns a copy of
// the message there. At the end it returns [ErrNoMessage], and can go on when
// more have come. Those of a higher priority come behind the cursor.
func (h *Handle) BrowseNext(ctx context.Context) (*Message, error) {
	if _, err := h.ready(ctx, ToBrowse, "browse"); err != nil {
		return nil, err
	}
	h.browsing.Lock()
	defer h.browsing.Unlock()
	return h.cursor.next(ctx)
}

const noticesAhead = 256

// Notice waits to be told of a message on a queue in notice mode, and returns it
// without its body. Get or browse that [WithID].
//
// Each handle that is open to fetch or browse is told of each message once, in
// order of arrival, starting with those that are there when it is opened, or
// opened again. It is told again of one that is backed out, and not of one that
// has gone before its turn.
func (h *Handle) Notice(ctx context.Context) (*Message, error) {
	if !h.granted.Notices {
		return nil, public(wire.Errorf(wire.BadOption, "queue %s gives this handle no notices: set its delivery_mode to notice, and then open it to fetch or browse", h.Name()))
	}
	for {
		call, err := h.ready(ctx, h.access, "")
		if err != nil {
			if call != nil {
				call.add(answer{err: err}) // for another caller
			}
			return nil, err
		}
		h.spendCredit(call, 0)
		switch a, err := call.next(ctx); {
		case a.message != nil:
			h.spendCredit(call, 1)
			return a.message, nil
		case err != nil && !call.link.cutOff(err):
			return nil, err
		}
	}
}

func (h *Handle) spendCredit(call *call, n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if call != h.call {
		return
	}
	if h.credit -= n; h.credit <= noticesAhead/2 {
		call.link.send(&wire.Credit{Stream: call.request, Messages: uint32(noticesAhead - h.credit)})
		h.credit = noticesAhead
	}
}

// Close gives up the handle. A temporary queue goes with its creator's.
func (h *Handle) Close(ctx context.Context) error { return h.close(ctx, wire.Keep) }

// CloseAndDelete also deletes a dynamic queue, if it is empty and the caller is its
// creator or an administrator. If that is refused, the handle stays open.
func (h *Handle) CloseAndDelete(ctx context.Context) error { return h.close(ctx, wire.DeleteIfEmpty) }

// CloseAndPurge is CloseAndDelete for a queue that need not be empty.
func (h *Handle) CloseAndPurge(ctx context.Context) error { return h.close(ctx, wire.PurgeAndDelete) }

func (h *Handle) close(ctx context.Context, disposal wire.Disposal) error {
	deletes := disposal == wire.DeleteIfEmpty || disposal == wire.PurgeAndDelete && !h.granted.Temporary
	if deletes {
		if _, err := h.ready(ctx, h.access, ""); err != nil {
			return err
		}
	} else {
		h.markClosed()
	}
	h.mu.Lock()
	call := h.call
	h.mu.Unlock()
	a, err := call.link.ask(ctx, func(request uint64) wire.Frame {
		return &wire.Close{Request: request, Stream: call.request, Disposal: disposal}
	})
	switch {
	case a.err != nil:
		return a.err
	case !deletes && call.link.cutOff(err):
		return nil // which closes it as well
	}
	if h.markClosed(); deletes && err != nil {
		return outcomeUnknown(err)
	}
	return err
}

func (h *Handle) markClosed() {
	h.conn.mu.Lock()
	delete(h.conn.handles, h)
	h.conn.mu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	h.call.forget()
	h.call.add(answer{err: errHandleClosed})
}
