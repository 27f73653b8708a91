package listener

import (
	"bytes"
	"context"
	"net"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// A session is a connection to qmgr on behalf of one caller, with the rights of
// the listener's user. It makes one request at a time.
type session struct {
	child  *control.Child
	conn   net.Conn
	reader *wire.Reader
}

// open connects, or connects again if qmgr has restarted since the last request.
func (s *session) open(ctx context.Context) (err error) {
	if s.conn != nil && !wire.HungUp(s.conn) {
		return nil
	}
	s.close()
	if s.conn, _, err = s.child.ConnectToQmgr(ctx); err == nil {
		s.reader = wire.NewReader(s.conn)
	}
	return err
}

func (s *session) close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}

// ask sends frames, and reads up to the answer that ends the request. It returns
// the message that was delivered before that, if any.
func (s *session) ask(ctx context.Context, frames ...wire.Frame) (delivered *wire.Message, err error) {
	conn := s.conn
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var request []byte
	for _, f := range frames {
		request = wire.Append(request, f)
	}
	for _, err = conn.Write(request); err == nil; {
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
	if s.close(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return nil, wire.Errorf(wire.ConnectionBroken, "qmgr went away: %v", err)
}
