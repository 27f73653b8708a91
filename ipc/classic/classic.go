// Package classic is the frames of a minimal TCP protocol for programs with no library.
//
//	0      ASCII '0' for PUT, '1' for GET
//	1-23   queue name, ended by NUL unless it fills the field
//	24-27  length of the data plus 4, big-endian
//	28-31  type, signed, big-endian
//	32-    data, at most 8,192 bytes
//
// Old C clients write their whole struct instead, with a length that counts only
// the data, in their own byte order:
//
//	struct { char mode; char qname[23]; int length; struct { long typ; char txt[8192]; } mesg; }
package classic

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/bargemq/barge/config"
)

const (
	// MaxData is the most that a frame carries.
	MaxData = 8192
	// MaxName is the longest name of a queue in a frame.
	MaxName = 23
	// DefaultPort is the one that old clients dial.
	DefaultPort = "1524"

	headerSize = 32
	lengthAt   = 24
	typeAt     = 28
	typeSize   = 4
)

// An Op is what a frame asks for.
type Op byte

// The operations.
const (
	Put Op = '0'
	Get Op = '1'
)

// IsOp reports whether a connection that starts with b may be a classic one.
func IsOp(b byte) bool { return Op(b) == Put || Op(b) == Get }

// A Frame is a request, or a message in answer to a GET.
type Frame struct {
	Op    Op
	Queue string
	Type  int64
	Data  []byte
}

// Encode returns f in the compact layout, the only one that Barge writes.
func (f Frame) Encode() ([]byte, error) {
	switch {
	case len(f.Queue) > MaxName:
		return nil, fmt.Errorf("the name %q has %d characters, and a classic frame holds %d", f.Queue, len(f.Queue), MaxName)
	case len(f.Data) > MaxData:
		return nil, fmt.Errorf("the message is over %d bytes, the most that a classic frame holds", MaxData)
	case f.Type < math.MinInt32 || f.Type > math.MaxInt32:
		return nil, fmt.Errorf("type %d does not fit in the 32 bits of a classic frame", f.Type)
	}
	frame := make([]byte, headerSize, headerSize+len(f.Data))
	frame[0] = byte(f.Op)
	copy(frame[1:], f.Queue)
	binary.BigEndian.PutUint32(frame[lengthAt:], uint32(typeSize+len(f.Data)))
	binary.BigEndian.PutUint32(frame[typeAt:], uint32(f.Type))
	return append(frame, f.Data...), nil
}

// Read reads one frame, compact or in the struct layout given. It returns io.EOF
// only between frames.
func Read(r io.Reader, layout config.Layout) (f Frame, err error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:1]); err != nil {
		return f, err
	}
	if !IsOp(header[0]) {
		return f, fmt.Errorf("a classic frame starts with '0' or '1', not %q", header[:1])
	}
	if err := fill(r, header[1:]); err != nil {
		return f, err
	}
	name, _, _ := bytes.Cut(header[1:lengthAt], []byte{0})
	f = Frame{Op: Op(header[0]), Queue: string(name)}

	// No length is valid both ways round, so only a big-endian struct hides the compact layout.
	if length := binary.BigEndian.Uint32(header[lengthAt:]); layout != config.Layout32Big && length >= typeSize && length <= typeSize+MaxData {
		f.Type, f.Data = int64(int32(binary.BigEndian.Uint32(header[typeAt:]))), make([]byte, length-typeSize)
		return f, fill(r, f.Data)
	}
	return readStruct(r, f, header[:], layout)
}

func readStruct(r io.Reader, f Frame, header []byte, layout config.Layout) (Frame, error) {
	var order binary.ByteOrder = binary.LittleEndian
	if layout == config.Layout32Big {
		order = binary.BigEndian
	}
	length := order.Uint32(header[lengthAt:])
	if length > MaxData {
		return f, fmt.Errorf("a classic frame's length (bytes % x) is not valid: check the listener's classic_layout", header[lengthAt:typeAt])
	}
	f.Type = int64(int32(order.Uint32(header[typeAt:])))
	if layout != config.Layout32Little && layout != config.Layout32Big { // that was padding
		var long [8]byte
		if err := fill(r, long[:]); err != nil {
			return f, err
		}
		f.Type = int64(order.Uint64(long[:]))
	}
	if f.Op == Get {
		f.Type = 0 // these clients never set it
	}
	text := make([]byte, MaxData)
	f.Data = text[:length]
	return f, fill(r, text)
}

func fill(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("a classic frame was cut short")
	}
	return err
}
