package gateway

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// A Serial makes one request at a time, with the rights of the listener's user.
// It connects at its first request, and again if qmgr has restarted since the last.
type Serial struct {
	child  *control.Child
	conn   net.Conn
	reader *wire.Reader
}

// NewSerial returns a Serial that has yet to connect.
func (g Gateway) NewSerial() *Serial { return &Serial{child: g.Child} }

// Put stores a message, and waits for room for as long as that takes.
func (s *Serial) Put(ctx context.Context, address string, m wire.Message) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	_, err := s.ask(ctx, &wire.Put{Request: 1, Address: address, Wait: math.MaxInt64, Message: m})
	return err
}

// A Get says which message to take. One with attachments is never taken.
type Get struct {
	Queue   string
	Type    int64 // as msgrcv reads it
	MaxBody uint32
	Wait    bool
}

// Take shows a message to accept, and removes it unless that fails. Only if Take
// returns nil may the message be passed on, which keeps it at most once.
func (s *Serial) Take(ctx context.Context, get Get, accept func(*wire.Message) error) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	const stream = 1
	m, err := s.ask(ctx, &wire.Receive{
		Request: stream, Queue: get.Queue, Messages: 1, Bytes: 1, Limit: 1, NoWait: !get.Wait,
		Select: wire.Selection{Type: get.Type}, MaxBody: get.MaxBody, NoAttachments: true,
	})
	if m == nil {
		return err
	}
	var closing []wire.Frame
	refusal := accept(m)
	if refusal == nil {
		closing = append(closing, &wire.Settle{Stream: stream, Tag: 1})
	}
	closing = append(closing, &wire.Close{Request: stream + 1, Stream: stream})
	if _, err := s.ask(context.WithoutCancel(ctx), closing...); err != nil {
		// The cause is not wrapped, since its reason would invite another try.
		return fmt.Errorf("a message from %q may have been removed and not sent: %v", get.Queue, err.Error())
	}
	return refusal
}

// Close ends the connection, if there is one.
func (s *Serial) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

func (s *Serial) open(ctx context.Context) error {
	if s.conn != nil && !wire.HungUp(s.conn) {
		return nil
	}
	s.Close()
	conn, _, err := s.child.ConnectToQmgr(ctx)
	if err != nil {
		return err
	}
	s.conn = conn
	s.reader = wire.NewReader(conn)
	return nil
}

// ask sends frames, and reads up to the answer that ends the request. It returns
// the message that was delivered before that, if any.
func (s *Serial) ask(ctx context.Context, frames ...wire.Frame) (*wire.Message, error) {
	conn := s.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var request []byte
	for _, f := range frames {
		request = wire.Append(request, f)
	}
	var delivered *wire.Message
	_, err := conn.Write(request)
	for err == nil {
		var f wire.Frame
		f, err = s.reader.Next()
		switch f := f.(type) {
		case *wire.Stored:
			return nil, nil
		case *wire.Done:
			return delivered, f.Err()
		case *wire.Delivery:
			delivered = new(wire.Message)
			err = new(codec.Codec).Decode(bytes.Clone(f.Message), delivered)
		}
	}
	s.Close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, wire.Errorf(wire.ConnectionBroken, "qmgr went away: %v", err)
}
