package client

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

const prefetchBytes = 4 << 20

// A stream is a Receive on one link.
type stream struct {
	conn     *Conn
	call     *call
	prefetch int
	owner    *Receiver // nil for a single get

	mu              sync.Mutex
	holds           wire.Holds[struct{}] // a copy of a Message cannot be settled too
	seen            uint64               // the last tag that next returned
	messages, bytes int                  // returned by next, and not yet made up with credit
	waiting         int                  // callers of next
	acked, flushed  uint64               // counts of acknowledgements
	fromKernel      bool
	settlement      wire.Settle
	acks            wire.Acks
	ended           error
	closed          bool
}

var (
	errReceiverClosed = errors.New("the receiver has been closed")
	errNotHeld        = errors.New("the message is not one that this receiver is holding")
)

func (c *Conn) openStream(l *link, request wire.Receive, prefetch int) *stream {
	s := &stream{conn: c, call: l.open(), prefetch: prefetch}
	s.acks.Stream = s.call.request
	s.call.stream.Store(s)
	request.Request, request.Messages, request.Bytes = s.call.request, uint32(prefetch), prefetchBytes
	if err := l.checkSelection(request.Select); err != nil {
		s.call.add(answer{err: err})
		return s
	}
	l.send(&request)
	return s
}

func (s *stream) next(ctx context.Context) (*Message, error) {
	// What was fetched ahead on a broken link is back on its queue.
	if err := s.call.link.broken(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	if s.waiting++; s.fromKernel && s.messages > 0 && !s.closed {
		s.grant()
	}
	s.mu.Unlock()
	a, err := s.nextAnswer(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting--; err != nil {
		return nil, err
	}
	m := a.message
	if m == nil || s.closed {
		if s.ended == nil {
			s.ended = a.err
		}
		s.call.add(answer{err: s.ended}) // for the next caller
		return nil, s.ended
	}
	m.holder, s.seen = s, max(s.seen, m.tag)
	s.holds.Add(m.tag, struct{}{})
	s.messages, s.bytes = s.messages+1, s.bytes+int(m.size)
	// Nothing is fetched ahead from a kernel queue, which cannot take it back in order.
	if s.fromKernel = m.fromKernel; s.fromKernel && s.waiting > 0 || !s.fromKernel && (2*s.messages >= s.prefetch || 2*s.bytes >= prefetchBytes) {
		s.grant()
	}
	return m, nil
}

// nextAnswer returns a whole message, or the end of the stream.
func (s *stream) nextAnswer(ctx context.Context) (answer, error) {
	a, err := s.call.next(ctx)
	for ; a.other != nil; a, err = s.call.next(ctx) {
		s.call.link.send(&wire.Credit{Stream: s.call.request, Demand: true})
	}
	if a.message != nil {
		if err = s.unload(ctx, a.message); err != nil {
			s.call.putBack(a)
		}
	}
	return a, err
}

func (s *stream) unload(ctx context.Context, m *Message) error {
	if s.owner != nil && s.owner.skim > 0 {
		return s.call.link.skim(ctx, m, s.owner.skim)
	}
	return s.conn.unload(ctx, s.call.link, m)
}

func (s *stream) grant() {
	s.call.link.send(&wire.Credit{Stream: s.call.request, Messages: uint32(s.messages), Bytes: uint32(s.bytes)})
	s.messages, s.bytes = 0, 0
}

func (s *stream) settle(m *Message, how wire.Settle) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return s.ended
	case !s.holds.Remove(m.tag):
		return errNotHeld
	case s.call.link.broken() != nil:
		return &Error{Reason: ErrConnectionBroken.Reason, Text: "the connection broke after the message came, so it will be delivered again"}
	}
	how.Stream, how.Tag = s.call.request, m.tag
	if s.settlement = how; how.Backout || how.Tx != 0 {
		s.call.link.send(&s.settlement)
	} else {
		s.acked++
		s.queueAck(m.tag)
		s.call.link.pushSoon()
	}
	return nil
}

func (s *stream) queueAck(tag uint64) {
	l := s.call.link
	if l.lacks(wire.Bundles) {
		l.writer.Queue(&s.settlement)
		return
	}
	var member [binary.MaxVarintLen64]byte
	l.writer.QueueMember(&s.acks, binary.AppendUvarint(member[:0], tag))
}

// confirm sends a request that is answered once the acknowledgements before it
// are on disk. Its error says why no answer came.
func (s *stream) confirm(ctx context.Context, frame func(request uint64) wire.Frame) error {
	s.mu.Lock()
	acked := s.acked
	s.mu.Unlock()
	_, err := s.call.link.ask(ctx, frame)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.flushed = max(s.flushed, acked)
	}
	return err
}

func (s *stream) unflushed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.acked > s.flushed
}

// An ending is how a program left the messages that a stream had given it.
type ending uint8

const (
	stopped ending = iota
	declined
	panicked
)

// endingNow is for a Close.
func endingNow() ending {
	if panicking() {
		return panicked
	}
	return stopped
}

// closeFrame closes the stream here, and returns the frame that closes it at the manager.
func (s *stream) closeFrame(how ending, cause error) *wire.Close {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.ended = cause
	f := &wire.Close{Request: s.call.request, Stream: s.call.request, Declined: s.seen, Failed: how == panicked}
	if how != declined {
		f.Seen = f.Declined
	}
	return f
}

func (s *stream) close(ctx context.Context, how ending) error {
	f := s.closeFrame(how, errReceiverClosed)
	s.call.forget()
	s.call.add(answer{err: errReceiverClosed})
	return s.confirm(ctx, func(request uint64) wire.Frame {
		f.Request = request
		return f
	})
}

// closeStreams tells the manager which messages were only fetched ahead, before the link ends.
func (l *link) closeStreams(how ending) {
	l.mu.Lock()
	calls := slices.Collect(maps.Values(l.calls))
	l.mu.Unlock()
	for _, call := range calls {
		if s := call.stream.Load(); s != nil {
			l.writer.Queue(s.closeFrame(how, errClosed))
		}
	}
}
