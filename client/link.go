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
	socket  wire.Socket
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
	soon         atomic.Bool  // a timer will wake the writer

	numbering sync.Mutex // keeps the numbers in order on the wire
	number    uint64

	mu    sync.Mutex
	last  uint64 // numbers both calls and transactions
	calls map[uint64]*call
}

func newLink(socket net.Conn, welcome wire.Welcome) *link {
	l := &link{socket: wire.NewSocket(socket), writer: wire.NewWriter(), welcome: welcome, written: make(chan struct{}), ended: make(chan struct{}), calls: map[uint64]*call{}}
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

// queueNumbered queues f with the next number in its field, so that its fate can
// be recalled. It adds a copy to kept, if that is not nil.
func (l *link) queueNumbered(f wire.Frame, field *uint64, kept *bytes.Buffer) {
	l.numbering.Lock()
	defer l.numbering.Unlock()
	l.number++
	*field = l.number
	l.writer.QueueAndKeep(f, kept)
}

// push sends what is queued, for a caller that is about to wait. If there are
// other calls, their frames may share the write.
func (l *link) push() {
	l.mu.Lock()
	alone := len(l.calls) <= 1
	l.mu.Unlock()
	if alone {
		l.writer.Push(l.socket)
	} else {
		l.writer.Wake()
	}
}

// ackDelay is the longest that an acknowledgement waits for others to share its write.
const ackDelay = time.Millisecond

// sendSoon sends f with the next frames, or else after ackDelay.
func (l *link) sendSoon(f wire.Frame) {
	if l.writer.Queue(f); !l.soon.Load() && !l.soon.Swap(true) {
		time.AfterFunc(ackDelay, func() {
			l.soon.Store(false)
			l.writer.Push(l.socket)
		})
	}
}

// ask sends a request and waits for its one answer. Its error says why none came.
func (l *link) ask(ctx context.Context, frame func(request uint64) wire.Frame) (answer, error) {
	call := l.open()
	defer call.forget()
	l.writer.Queue(frame(call.request))
	l.push()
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
	run := answerRun{link: l}
	defer run.handOver()
	for {
		if !reader.Ready() {
			run.handOver()
		}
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
		if request != run.request || len(run.answers) == maxAnswerRun {
			run.handOver()
		}
		run.request, run.answers = request, append(run.answers, a)
	}
}

const maxAnswerRun = 64

// An answerRun is answers that have come together for one call, which is woken once for them all.
type answerRun struct {
	link    *link
	request uint64
	answers []answer
}

func (r *answerRun) handOver() {
	if len(r.answers) == 0 {
		return
	}
	r.link.mu.Lock()
	call := r.link.calls[r.request]
	r.link.mu.Unlock()
	if call != nil {
		call.add(r.answers...)
	}
	clear(r.answers)
	r.answers = r.answers[:0]
}
