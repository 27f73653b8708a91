package wire

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/bargemq/barge/ipc/codec"
)

// A connection's buffers start small, so that idle ones are cheap, and grow to
// busyBuffer under load. Only a long frame takes them further, while it lasts.
const (
	idleBuffer = 2 << 10
	busyBuffer = 256 << 10
	leanBuffer = 64 << 10
)

// A Reader reads frames.
type Reader struct {
	src     io.Reader
	buf     []byte
	unread  []byte // the part of buf that is not yet decoded
	filled  bool   // the last read left no room
	decoder decoder
	busy    int // the size that load grows buf to
	borrower
}

// NewReader returns a Reader of src.
func NewReader(src io.Reader) *Reader { return &Reader{src: src, busy: busyBuffer} }

// NewLeanReader is NewReader for one of hundreds of connections that may all be busy.
func NewLeanReader(src io.Reader) *Reader { return &Reader{src: src, busy: leanBuffer} }

// Next returns the next frame. The frame and its bytes are valid only until
// the next call.
func (r *Reader) Next() (Frame, error) {
	for !r.Ready() {
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
	length := r.statedLength()
	if length == 0 || length > MaxFrame {
		return nil, Errorf(ProtocolError, "a frame claims %d bytes, and must have 1 to %d", length, MaxFrame)
	}
	body := r.unread[lengthSize:][:length]
	r.unread = r.unread[lengthSize+length:]
	return r.decoder.decode(body)
}

// Ready reports whether Next would return without reading.
func (r *Reader) Ready() bool {
	if len(r.unread) < lengthSize {
		return false
	}
	length := r.statedLength()
	return length > MaxFrame || int(length) <= len(r.unread)-lengthSize
}

func (r *Reader) statedLength() uint32 { return binary.BigEndian.Uint32(r.unread) }

// fill reads once. The buffer grows with the bytes that really arrive, never
// with the length that a frame claims.
func (r *Reader) fill() error {
	if r.budget != nil {
		return r.fillWithinBudget()
	}
	size := max(len(r.buf), idleBuffer)
	switch {
	case len(r.unread) == size:
		size = min(2*size, lengthSize+MaxFrame)
	case r.filled && size < r.busy:
		size *= 2
	case len(r.unread) == 0 && size > busyBuffer:
		size, r.decoder = busyBuffer, decoder{}
	}
	if size != len(r.buf) {
		r.buf = make([]byte, size)
	}
	kept := copy(r.buf, r.unread)
	n, err := r.src.Read(r.buf[kept:])
	return r.account(kept, n, err)
}

// account notes a read of n bytes, which follow those kept at the start of buf.
func (r *Reader) account(kept, n int, err error) error {
	r.unread, r.filled = r.buf[:kept+n], kept+n == len(r.buf)
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF) && kept > 0:
		return io.ErrUnexpectedEOF
	}
	return err
}

// Decode returns the one whole frame in data, whose memory it shares.
func Decode(data []byte) (Frame, error) { return new(decoder).decode(data[lengthSize:]) }

// A decoder reuses one frame of each kind.
type decoder struct {
	codec  codec.Codec
	frames [len(newFrame)]Frame
}

func (d *decoder) forget() { *d = decoder{} }

func (d *decoder) decode(body []byte) (Frame, error) {
	k := int(body[0])
	if k >= len(newFrame) || newFrame[k] == nil {
		return nil, Errorf(ProtocolError, "frame kind %d is unknown", k)
	}
	if d.frames[k] == nil {
		d.frames[k] = newFrame[k]()
	}
	if err := d.codec.Decode(body[1:], d.frames[k]); err != nil {
		return nil, Errorf(ProtocolError, "a frame of type %T is malformed", d.frames[k])
	}
	return d.frames[k], nil
}
