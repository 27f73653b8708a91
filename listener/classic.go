package listener

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxClassic = 2048
	// classicGreeting is long because old clients connect before they read their input.
	classicGreeting = 5 * time.Minute
	// frameTime bounds the passage of one frame, either way.
	frameTime = time.Minute
)

// A classicCaller is a connection in the classic protocol, which has no replies
// to say how things went. An orderly close means success, and a reset failure.
type classicCaller struct {
	*listener
	conn *net.TCPConn
	qmgr *session
}

func (l *listener) serveClassic(ctx context.Context, conn *net.TCPConn) error {
	if !l.classics.enter() {
		return fmt.Errorf("%d classic callers are connected, which is the limit", maxClassic)
	}
	defer l.classics.leave()
	c := &classicCaller{l, conn, &session{child: l.child}}
	defer c.qmgr.close()
	sent, err := c.serve(ctx)
	if err == nil || sent { // a reset could destroy messages that are on their way
		_ = conn.SetLinger(orderly)
		wire.Hangup(conn)
	}
	return err
}

func (c *classicCaller) serve(ctx context.Context) (sent bool, err error) {
	for frames := bufio.NewReaderSize(c.conn, 16<<10); ; {
		_ = c.conn.SetReadDeadline(time.Time{})
		if _, err := frames.Peek(1); errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		_ = c.conn.SetReadDeadline(time.Now().Add(frameTime))
		f, err := classic.Read(frames, c.def.ClassicLayout)
		if err != nil {
			return false, err
		}
		if f.Op == classic.Get {
			return c.get(ctx, f)
		}
		if err := c.put(ctx, f); err != nil {
			return false, err
		}
	}
}

func (c *classicCaller) put(ctx context.Context, f classic.Frame) error {
	if err := c.qmgr.open(ctx); err != nil {
		return err
	}
	_, err := c.qmgr.ask(ctx, &wire.Put{Request: 1, Address: f.Queue, Wait: math.MaxInt64, Message: wire.Message{Body: f.Data, Type: f.Type}})
	return err
}

var errCallerGone = errors.New("the caller has gone")

// get sends the first message to come, and then whatever else is queued.
func (c *classicCaller) get(ctx context.Context, request classic.Frame) (sent bool, err error) {
	present, gone := context.WithCancelCause(ctx)
	defer gone(nil)
	_ = c.conn.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(io.Discard, c.conn)
		gone(errCallerGone)
	}()
	for {
		frame, err := c.take(present, request, !sent)
		switch reason := wire.ReasonOf(err); {
		case reason == wire.NoMessage || errors.Is(err, errCallerGone):
			return sent, nil
		case reason == wire.ConnectionBroken && !sent:
			continue // qmgr has restarted, and the wait goes on
		case err != nil:
			return sent, err
		}
		_ = c.conn.SetWriteDeadline(time.Now().Add(frameTime))
		if _, err := c.conn.Write(frame); err != nil {
			return sent, fmt.Errorf("a message from %q was lost in sending: %w", request.Queue, err)
		}
		sent = true
	}
}

// take removes one message and returns its frame. One that no frame can hold, or
// that the caller is not there for, stays.
func (c *classicCaller) take(ctx context.Context, request classic.Frame, wait bool) ([]byte, error) {
	if err := c.qmgr.open(ctx); err != nil {
		return nil, err
	}
	const stream = 1
	message, err := c.qmgr.ask(ctx, &wire.Receive{
		Request: stream, Queue: request.Queue, Messages: 1, Bytes: 1, Limit: 1, NoWait: !wait, Select: wire.Selection{Type: request.Type}, MaxBody: classic.MaxData,
		NoAttachments: true,
	})
	if message == nil {
		return nil, err
	}
	frame, err := classic.Frame{Op: classic.Put, Queue: request.Queue, Type: message.Type, Data: message.Body}.Encode()
	if err == nil && wire.HungUp(c.conn) {
		err = errCallerGone
	}
	closing := []wire.Frame{&wire.Close{Request: stream + 1, Stream: stream}}
	if err == nil {
		closing = append([]wire.Frame{&wire.Settle{Stream: stream, Tag: 1}}, closing...)
	}
	// If the removal is in doubt the message is not sent, which keeps it at most once.
	_, unsettled := c.qmgr.ask(context.WithoutCancel(ctx), closing...)
	if unsettled != nil {
		return nil, fmt.Errorf("a message from %q may have been removed and not sent: %v", request.Queue, unsettled.Error())
	}
	return frame, err
}
