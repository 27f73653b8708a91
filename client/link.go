package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A link is one of the sockets that a Conn has in its life.
type link struct {
	socket  net.Conn
	writer  *wire.Writer
	welcome wire.Welcome
	written chan struct{} // closed when the writer has finished
	ended   chan struct{} // closed after err is set and the last answer is in
	err     error
	// hopeless says that the manager ended the link for a cause that another would meet too.
	hopeless bool
	// recalled is set before the Conn moves on to another link.
	recalled wire.Recalled

	transactions atomic.Int64 // open

	numbering sync.Mutex // keeps the numbers in order on the wire
	number    uint64

	mu    sync.Mutex
	last  uint64 // numbers both calls and transactions
	calls map[uint64]*call
}

func newLink(socket net.Conn, welcome wire.Welcome) *link {
	l := &link{socket: socket, writer: wire.NewWriter(), welcome: welcome, written: make(chan struct{}), ended: make(chan struct{}), calls: map[uint64]*call{}}
	go func() {
		defer close(l.written)
		_ = l.writer.Run(socket) // read sees the same failure
	}()
	go l.read()
	return l
}

func (l *link) broken() error {
	select {
	case <-l.ended:
		return l.err
	default:
		return nil
	}
}

// close sends what is queued, if the manager takes it soon.
func (l *link) close() error {
	l.writer.Close()
	_ = l.socket.SetWriteDeadline(time.Now().Add(time.Second))
	<-l.written
	err := l.socket.Close()
	<-l.ended
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// awaitRoom returns nil when a request can be sent with some hope of an answer.
func (l *link) awaitRoom(ctx context.Context) error {
	if err := cmp.Or(context.Cause(ctx), l.broken()); err != nil {
		return err
	}
	return l.writer.AwaitRoom(ctx)
}

// sendNumbered sends f with the next number in its field, so that its fate can
// be recalled. It adds a copy to kept, if that is not nil.
func (l *link) sendNumbered(f wire.Frame, field *uint64, kept *bytes.Buffer) {
	l.numbering.Lock()
	defer l.numbering.Unlock()
	l.number++
	if *field = l.number; kept != nil {
		l.writer.SendAndKeep(f, kept)
	} else {
		l.writer.Send(f)
	}
}

// ask sends a request and waits for its one answer. Its error says why none came.
func (l *link) ask(ctx context.Context, frame func(request uint64) wire.Frame) (answer, error) {
	call := l.open()
	defer call.forget()
	l.writer.Send(frame(call.request))
	return call.next(ctx)
}

// read hands out answers until the link ends. It never waits for a caller:
// credit bounds what a slow one can have pending.
func (l *link) read() {
	err := l.route(wire.NewReader(l.socket))
	text := "the connection to the manager broke: " + err.Error()
	switch {
	case errors.Is(err, net.ErrClosed):
		text = errClosed.Text
	case errors.Is(err, io.EOF):
		text = "the manager closed the connection"
	}
	l.hopeless = wire.ReasonOf(err) == wire.ProtocolError || wire.ReasonOf(err) == wire.TooManyHandles
	l.err = &Error{Reason: ErrConnectionBroken.Reason, Text: text}
	l.writer.Close()
	_ = l.socket.Close()
	close(l.ended)
}

func (l *link) route(reader *wire.Reader) error {
	var decoder codec.Codec
	var decoded wire.Message
	for {
		f, err := reader.Next()
		var request uint64
		var a answer
		switch f := f.(type) {
		case nil:
			return err
		case *wire.Stored:
			request, a.id, a.persistent = f.Request, ID(f.ID), f.Persistent
		case *wire.Delivery:
			if err := decoder.Decode(bytes.Clone(f.Message), &decoded); err != nil {
				return err
			}
			request, a.message = f.Request, received(&decoded, f)
		case *wire.Done:
			if request, a.err = f.Request, public(f.Err()); request == 0 && a.err != nil {
				return f.Err()
			}
		case *wire.OnDemand:
			request, a.other = f.Request, new(*f)
		case *wire.Handle:
			request, a.other = f.Request, new(*f)
		case *wire.Chunk:
			request, a.other = f.Request, &wire.Chunk{Data: bytes.Clone(f.Data)}
		case *wire.Item:
			request, a.other = f.Request, &wire.Item{JSON: bytes.Clone(f.JSON)}
		case *wire.Recalled:
			request, a.other = f.Request, new(*f) // a link has only one
		default:
			return wire.Unexpected(f)
		}
		l.mu.Lock()
		call := l.calls[request]
		l.mu.Unlock()
		if call != nil {
			call.add(a)
		}
	}
}
