// Package frame reads and writes the frames of AMQP 1.0, with those of their fields that Barge has a use for.
//
//	size u32 | offset of the body, in words, u8 | type u8 | channel u16 | performative | a transfer's payload
package frame

import (
	"encoding/binary"
	"io"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// The headers that begin each layer.
const (
	SASLHeader = "AMQP\x03\x01\x00\x00"
	AMQPHeader = "AMQP\x00\x01\x00\x00"
)

// Limits on the size of a frame.
const (
	// MinSize is what every peer must take.
	MinSize = 512
	// MaxGreeting is what Barge takes from a caller that has yet to authenticate.
	MaxGreeting = 4 << 10
	MaxSize     = 64 << 10
)

const headerSize = 8

// A Type says which layer a frame is of.
type Type byte

// The types.
const (
	AMQP Type = iota
	SASL
)

// A Frame is valid until its Reader is next filled.
type Frame struct {
	Type    Type
	Channel uint16
	// Fields are the performative's. A heartbeat has none, and is Empty.
	Fields  codec.Fields
	Empty   bool
	Payload []byte
}

// A Reader cuts what a client sends into frames. Only Fill waits.
type Reader struct {
	// Limit is the size of the largest frame that is allowed.
	Limit int

	buf    []byte
	unread []byte
	filled bool // the last read left no room
}

// Fill reads once from src. The buffer starts small, so that idle connections are cheap.
func (r *Reader) Fill(src io.Reader) error {
	if r.buf == nil || r.filled && len(r.buf) < r.Limit {
		r.buf = make([]byte, max(2*len(r.buf), 1<<10))
	}
	kept := copy(r.buf, r.unread)
	n, err := src.Read(r.buf[kept:])
	r.unread = r.buf[:kept+n]
	r.filled = len(r.unread) == len(r.buf)
	if n > 0 {
		return nil
	}
	return err
}

// Partial reports whether some of a frame has come.
func (r *Reader) Partial() bool { return len(r.unread) > 0 }

// Header returns the one that begins a layer, or "" if it has yet to come.
func (r *Reader) Header() string {
	if len(r.unread) < headerSize {
		return ""
	}
	header := string(r.unread[:headerSize])
	r.unread = r.unread[headerSize:]
	return header
}

// Next reads a frame into f, and reports whether a whole one had come.
func (r *Reader) Next(f *Frame) (whole bool, err error) {
	if len(r.unread) < headerSize {
		return false, nil
	}
	size := int64(binary.BigEndian.Uint32(r.unread))
	offset := 4 * int64(r.unread[4])
	switch {
	case size > int64(r.Limit):
		return false, Errorf(FramingError, "a frame claims %d bytes: send at most %d", size, r.Limit)
	case offset < headerSize || offset > size:
		return false, Errorf(FramingError, "a frame of %d bytes cannot have its body at %d", size, offset)
	case size > int64(len(r.unread)):
		return false, nil
	}
	*f = Frame{Type: Type(r.unread[5]), Channel: binary.BigEndian.Uint16(r.unread[6:]), Empty: offset == size}
	body := r.unread[offset:size:size]
	r.unread = r.unread[size:]
	if f.Empty {
		return true, nil
	}
	performative, payload, err := codec.Split(body)
	if err != nil {
		return false, Malformed(err)
	}
	f.Fields = performative.Fields()
	f.Payload = payload
	return true, nil
}

// A Performative is the body of a frame that Barge sends.
type Performative interface{ encode(e *codec.Encoder) }

// A Writer gathers frames in Bytes.
type Writer struct {
	codec.Encoder
	// Limit is the size of the largest frame that the client takes.
	Limit int
}

// Write adds a frame. If that would pass the limit, it adds nothing and fails.
func (w *Writer) Write(channel uint16, p Performative) error { return w.write(AMQP, channel, p) }

// WriteSASL adds a frame of that layer, all of which are short.
func (w *Writer) WriteSASL(p Performative) { _ = w.write(SASL, 0, p) }

// WriteHeartbeat adds an empty frame.
func (w *Writer) WriteHeartbeat() { w.end(w.begin(AMQP, 0)) }

// WriteHeader begins a layer.
func (w *Writer) WriteHeader(header string) { w.Bytes = append(w.Bytes, header...) }

func (w *Writer) write(t Type, channel uint16, p Performative) error {
	start := w.begin(t, channel)
	p.encode(&w.Encoder)
	size := len(w.Bytes) - start
	if size > w.Limit {
		w.Bytes = w.Bytes[:start]
		return Errorf(FrameSizeTooSmall, "an answer takes %d bytes: raise the client's max-frame-size", size)
	}
	w.end(start)
	return nil
}

// WriteTransfer adds a frame with as much of a payload as fits, and returns the rest.
// If there is any, it sets More.
func (w *Writer) WriteTransfer(channel uint16, t Transfer, payload []byte) (rest []byte) {
	const longestTransfer = 48
	fits := min(len(payload), w.Limit-longestTransfer)
	t.More = t.More || fits < len(payload)
	start := w.begin(AMQP, channel)
	t.encode(&w.Encoder)
	w.Bytes = append(w.Bytes, payload[:fits]...)
	w.end(start)
	return payload[fits:]
}

func (w *Writer) begin(t Type, channel uint16) (start int) {
	start = len(w.Bytes)
	w.Bytes = append(w.Bytes, 0, 0, 0, 0, headerSize/4, byte(t), byte(channel>>8), byte(channel))
	return start
}

func (w *Writer) end(start int) {
	binary.BigEndian.PutUint32(w.Bytes[start:], uint32(len(w.Bytes)-start))
}
