package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A demux is the reading half of a link. A caller that waits for an answer reads the
// socket itself, for every call, since to be woken by another goroutine costs more than
// the read. When callers stop waiting, watch takes over.
type demux struct {
	turn        chan struct{} // holds a token while nobody is reading
	waits       atomic.Uint64 // begun and ended
	lastFrameAt atomic.Int64  // when a frame last came, by sinceStart
	// readingFor is the call whose waiter may be blocked in a read, so that a signal must interrupt
	// that too. It is set before each look at the signal, and cleared before the reader itself signals.
	readingFor atomic.Pointer[call]

	// Whoever has the turn's.
	reader  *wire.Reader
	decoder codec.Codec
	decoded wire.Message
	request uint64
	answers []answer // for request, and not yet handed over
}

const (
	// watchAfter is how long callers may leave the socket unread. A break goes unseen for at most twice that.
	watchAfter = 25 * time.Millisecond
	// pollTime bounds a read by a caller that is not to wait, which may find only a part of a frame.
	pollTime = time.Millisecond
)

var start = time.Now()

func sinceStart() time.Duration { return time.Since(start) }

// watch sees an idle link break, and keeps one from clogging under a caller that only sends.
func (l *link) watch() {
	for {
		waits := l.waits.Load()
		select {
		case <-time.After(watchAfter):
		case <-l.ended:
			return
		}
		for l.waits.Load() == waits && l.broken() == nil {
			select {
			case <-l.turn:
				l.readTurn(context.Background(), func() bool { return l.waits.Load() != waits })
			case <-l.ended:
			}
		}
	}
}

// await returns when the call has been signalled, the link has ended or ctx has, or perhaps sooner.
func (call *call) await(ctx context.Context) {
	l := call.link
	l.waits.Add(1)
	defer l.waits.Add(1)
	select {
	case <-l.turn:
		l.readTurn(ctx, func() bool {
			l.readingFor.Store(call)
			return call.takeSignal()
		})
	case <-call.arrived:
	case <-l.ended:
	case <-ctx.Done():
	}
}

// poll reads what is waiting in the socket.
func (call *call) poll() {
	if wire.HasInput(call.link.socket.Conn) {
		ctx, cancel := context.WithTimeout(context.Background(), pollTime)
		defer cancel()
		call.takeSignal()
		call.await(ctx)
	}
}

// seeBreak reads to the end of a socket that the manager has closed. A request that
// was sent there would be in doubt, when it could have gone on a new link.
func (l *link) seeBreak() {
	if l.broken() != nil || sinceStart()-time.Duration(l.lastFrameAt.Load()) < pollTime || !wire.HungUp(l.socket.Conn) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for last := l.open(); l.broken() == nil && ctx.Err() == nil; {
		last.await(ctx)
	}
}

// readTurn hands out answers until it has done enough. It never waits for a
// caller: credit bounds what a slow one can have pending.
func (l *link) readTurn(ctx context.Context, enough func() bool) {
	defer context.AfterFunc(ctx, l.interrupt)()
	for !enough() && ctx.Err() == nil {
		err := l.readArrived()
		if errors.Is(err, os.ErrDeadlineExceeded) { // which may have been meant for an earlier turn
			err = l.socket.SetReadDeadline(time.Time{})
		}
		if err != nil {
			l.end(err)
			return // and nobody has another turn
		}
	}
	l.readingFor.Store(nil)
	l.turn <- struct{}{}
}

func (l *link) interrupt() { _ = l.socket.SetReadDeadline(time.Unix(1, 0)) }

func (l *link) end(cause error) {
	text := "the connection to the manager broke: " + cause.Error()
	switch {
	case l.pulse != nil && l.pulse.stopped.Load():
		text = "the manager has fallen silent"
	case errors.Is(cause, net.ErrClosed):
		text = errClosed.Text
	case errors.Is(cause, io.EOF):
		text = "the manager closed the connection"
	}
	l.fatal = wire.ReasonOf(cause) == wire.ProtocolError || wire.ReasonOf(cause) == wire.TooManyHandles
	l.err = &Error{Reason: ErrConnectionBroken.Reason, Text: text}
	l.writer.Close()
	_ = l.socket.Close()
	close(l.ended)
}

// readArrived waits for a frame, and takes with it those that have come too.
func (l *link) readArrived() error {
	defer l.handOver()
	for first := true; first || l.reader.Ready(); first = false {
		f, err := l.reader.Next()
		if err != nil {
			return err
		}
		if _, isBeat := f.(*wire.Heartbeat); isBeat {
			continue
		}
		request, a, err := l.answerIn(f)
		if err != nil {
			return err
		}
		if request != l.request {
			l.handOver()
		}
		l.request, l.answers = request, append(l.answers, a)
	}
	l.lastFrameAt.Store(int64(sinceStart()))
	return nil
}

func (l *link) answerIn(f wire.Frame) (request uint64, a answer, err error) {
	switch f := f.(type) {
	case *wire.Stored:
		a = answer{id: ID(f.ID), persistent: f.Persistent, duplicate: f.Duplicate, unheard: f.Unheard, more: f.More}
		return f.Request, a, nil
	case *wire.Delivery:
		if err := l.decoder.Decode(f.Message, &l.decoded); err != nil {
			return 0, a, err
		}
		return f.Request, answer{message: received(&l.decoded, f)}, nil
	case *wire.Done:
		if f.Request == 0 {
			return 0, a, f.Err()
		}
		return f.Request, answer{err: public(f.Err())}, nil
	case *wire.OnDemand:
		return f.Request, answer{other: new(*f)}, nil
	case *wire.Room:
		return f.Request, answer{other: new(*f)}, nil
	case *wire.Handle:
		return f.Request, answer{other: new(*f)}, nil
	case *wire.Chunk:
		return f.Request, answer{other: &wire.Chunk{Data: bytes.Clone(f.Data)}}, nil
	case *wire.Item:
		return f.Request, answer{other: &wire.Item{JSON: bytes.Clone(f.JSON)}}, nil
	case *wire.Recalled:
		return f.Request, answer{other: new(*f)}, nil // a link has only one
	}
	return 0, a, wire.Unexpected(f)
}

func (l *link) handOver() {
	if len(l.answers) == 0 {
		return
	}
	l.mu.Lock()
	call := l.calls[l.request]
	l.mu.Unlock()
	if call != nil {
		l.readingFor.Store(nil)
		call.add(l.answers...)
	}
	clear(l.answers)
	l.answers = l.answers[:0]
}
