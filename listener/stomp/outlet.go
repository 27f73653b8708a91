package stomp

import (
	"context"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// An outlet writes frames to a client, until one cannot be written or was the last.
type outlet struct {
	transport
	head     head
	broken   bool
	finished bool
	told     error // in an ERROR
}

// frameEnd has the optional line feed, without which PHP's client reads no message.
var frameEnd, heartbeat = []byte("\x00\n"), []byte("\n")

// send ends the frame that has been begun in head.
func (o *outlet) send(body []byte) {
	if !o.broken && !o.finished {
		o.broken = o.write(utf8.Valid(body), o.head.end(), body, frameEnd) != nil
	}
}

func (o *outlet) flush() { o.broken = o.broken || o.transport.flush() != nil }

func (o *outlet) sendHeartbeat() {
	if !o.broken && !o.finished {
		o.broken = o.write(true, heartbeat) != nil
		o.flush()
	}
}

func (o *outlet) sendReceipt(id string) {
	o.head.begin("RECEIPT")
	o.head.add("receipt-id", id)
	o.send(nil)
}

// sendError does nothing if there is no cause.
func (o *outlet) sendError(cause error, receipt string) {
	if cause == nil || o.finished {
		return
	}
	h := &o.head
	h.begin("ERROR")
	h.add("message", cause.Error())
	h.addNumber("barge-reason", int64(wire.ReasonOf(cause)))
	if receipt != "" {
		h.add("receipt-id", receipt)
	}
	if errors.Is(cause, errNoVersion) {
		h.add("version", "1.0,1.1,1.2")
	}
	h.add("content-type", "text/plain")
	h.addNumber("content-length", int64(len(cause.Error())))
	o.send([]byte(cause.Error()))
	o.finished, o.told = true, cause
}

// sendLong is send for a body that is cargo, and holds little of it at a time.
// That takes a second connection, as other frames on the first would have to be
// kept meanwhile. It needs no rights: to know a cargo's id is enough.
func (s *session) sendLong(m *wire.Message) error {
	ctx, cancel := context.WithTimeout(s.server.life, wire.GreetingTimeout)
	defer cancel()
	qmgr, _, err := s.server.child.ConnectToQmgr(ctx)
	if err != nil {
		return caller.Unreachable("the manager", err)
	}
	defer func() { _ = qmgr.Close() }()
	defer context.AfterFunc(s.server.life, func() { _ = qmgr.Close() })()
	o := s.out
	frame, err := o.open()
	if err != nil {
		o.broken = true
		return nil
	}
	client := &stickyWriter{Writer: frame}
	_, _ = client.Write(o.head.end())
	if err := download(client, qmgr, m); err != nil && client.err == nil {
		o.broken = true // within a frame, not even an ERROR can be sent
		return err
	}
	_, _ = client.Write(frameEnd)
	o.broken = client.err != nil || frame.Close() != nil
	return nil
}

// A stickyWriter remembers its first error, which tells the client's failures from qmgr's.
type stickyWriter struct {
	io.Writer
	err error
}

func (w *stickyWriter) Write(data []byte) (n int, _ error) {
	if w.err == nil {
		n, w.err = w.Writer.Write(data)
	}
	return n, w.err
}

func download(to io.Writer, qmgr io.ReadWriter, m *wire.Message) error {
	const chunksAhead = 4
	chunks, reader := uint64(m.LongBody+wire.ChunkSize-1)/wire.ChunkSize, wire.NewLeanReader(qmgr)
	for asked, index := uint64(0), uint64(0); index < chunks; index++ {
		for ; asked < min(chunks, index+chunksAhead); asked++ {
			if _, err := qmgr.Write(wire.Append(nil, &wire.Download{Request: 1, Cargo: m.Cargo, Index: asked})); err != nil {
				return err
			}
		}
		f, err := reader.Next()
		if err != nil {
			return err
		}
		chunk, isChunk := f.(*wire.Chunk)
		if !isChunk {
			return wire.Unexpected(f)
		}
		if _, err := to.Write(chunk.Data); err != nil {
			return err
		}
	}
	return nil
}
