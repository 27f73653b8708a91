package stomp

import (
	"encoding/hex"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// An output writes frames to a client, until one cannot be written.
type output struct {
	transport transport
	head      head
	broken    bool
}

var (
	// frameEnd has the optional line feed, without which PHP's client reads no message.
	frameEnd  = []byte("\x00\n")
	heartbeat = []byte("\n")
)

// writeFrame ends the frame that has been begun in head.
func (o *output) writeFrame(body []byte, isText bool) {
	if !o.broken {
		o.broken = o.transport.write(isText, o.head.end(), body, frameEnd) != nil
	}
}

// Flush implements gateway.Output.
func (o *output) Flush() { o.broken = o.broken || o.transport.flush() != nil }

// Broken implements gateway.Output.
func (o *output) Broken() bool { return o.broken }

// Heartbeat implements gateway.Output.
func (o *output) Heartbeat() {
	if !o.broken {
		o.broken = o.transport.write(true, heartbeat) != nil
		o.Flush()
	}
}

// Confirm implements gateway.Output.
func (o *output) Confirm(receipt string, stored *wire.Stored) {
	o.head.begin("RECEIPT")
	o.head.add("receipt-id", receipt)
	if stored != nil {
		o.head.add("barge-id", hex.EncodeToString(stored.ID[:]))
		if stored.Duplicate {
			o.head.add("barge-duplicate", "true")
		}
		if stored.Unheard {
			o.head.add("barge-unheard", "true")
		}
	}
	o.writeFrame(nil, true)
}

// Fail implements gateway.Output.
func (o *output) Fail(receipt string, cause error) {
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
	o.writeFrame([]byte(cause.Error()), utf8.ValidString(cause.Error()))
}

// Deliver implements gateway.Output.
func (c *connection) Deliver(sub *gateway.Subscription, d *wire.Delivery, m *wire.Message) error {
	id := c.deliveryID(d.Request, d.Tag)
	h := &c.head
	h.begin("MESSAGE")
	from := wire.DecodeHeader(m.Header)
	if sub.Topics != nil && from.Topic != "" {
		h.add("destination", destinationOf(from.Topic, sub.Destination))
	} else {
		h.add("destination", sub.Destination)
	}
	h.add("subscription", sub.ID)
	h.add("message-id", id)
	if h.version == v12 {
		h.add("ack", id)
	}
	h.addMessage(m, &from, d)
	if m.LongBody == 0 {
		c.writeFrame(m.Body, c.transport.marksText() && goesAsText(m, &from))
		return nil
	}
	body, err := c.session.Download(m)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.writeLongFrame(body)
}

// writeLongFrame is writeFrame for a body that comes from qmgr as it is written. An error is qmgr's.
func (o *output) writeLongFrame(body *gateway.Download) error {
	frame, err := o.transport.open()
	if err != nil {
		o.broken = true
		return nil
	}
	client := &stickyWriter{Writer: frame}
	_, _ = client.Write(o.head.end())
	if err := body.CopyTo(client); err != nil && client.err == nil {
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
