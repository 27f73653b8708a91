// Package codec is the binary encoding under Barge's protocols and its log.
//
// A value lists its fields once, and that list both encodes and decodes it.
// Fields go in order, without tags. A value grows only at its end: a decoder
// ignores fields that it does not know, and reads absent ones as zero.
package codec

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ErrMalformed reports bytes that no encoder wrote.
var ErrMalformed = errors.New("malformed encoding")

// A Value passes each of its fields to c, in order.
type Value interface {
	Fields(c *Codec)
}

// A Codec encodes or decodes one value at a time. Its zero value is ready, and
// reusing it saves an allocation.
type Codec struct {
	buf      []byte
	decoding bool
	failed   bool
}

// Append appends v's encoding to dst.
func (c *Codec) Append(dst []byte, v Value) []byte {
	*c = Codec{buf: dst}
	v.Fields(c)
	dst, c.buf = c.buf, nil
	return dst
}

// Decode sets every field of v from src. Byte slices in v share src's memory.
func (c *Codec) Decode(src []byte, v Value) error {
	*c = Codec{buf: src, decoding: true}
	v.Fields(c)
	c.buf = nil
	if c.failed {
		return ErrMalformed
	}
	return nil
}

func (c *Codec) fail() { c.buf, c.failed = nil, true }

func (c *Codec) uvarint() uint64 {
	if len(c.buf) == 0 {
		return 0
	}
	if small := c.buf[0]; small < 0x80 {
		c.buf = c.buf[1:]
		return uint64(small)
	}
	x, n := binary.Uvarint(c.buf)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.buf = c.buf[n:]
	return x
}

func (c *Codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.fail()
	}
	if n == 0 || c.failed {
		return nil
	}
	taken := c.buf[:n:n]
	c.buf = c.buf[n:]
	return taken
}

type integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64
}

// Int codes an integer as a varint. A negative one takes ten bytes.
func Int[T integer](c *Codec, v *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	x := c.uvarint()
	if *v = T(x); uint64(*v) != x {
		c.fail()
	}
}

// More reports whether a value's remaining fields are to be coded. In encoding
// the value says, and leaves them out only if all are zero.
func (c *Codec) More(needed bool) bool {
	if c.decoding {
		return len(c.buf) > 0
	}
	return needed
}

// Bool codes a truth value.
func (c *Codec) Bool(v *bool) {
	var x uint8
	if *v {
		x = 1
	}
	if Int(c, &x); c.decoding {
		*v = x != 0
	}
}

// Bytes codes a length and that many bytes.
func (c *Codec) Bytes(v *[]byte) {
	if c.decoding {
		*v = c.take(c.uvarint())
		return
	}
	c.buf = append(binary.AppendUvarint(c.buf, uint64(len(*v))), *v...)
}

// String codes like Bytes. Decoding the text that v already holds is free.
func (c *Codec) String(v *string) {
	if !c.decoding {
		c.buf = append(binary.AppendUvarint(c.buf, uint64(len(*v))), *v...)
	} else if text := c.take(c.uvarint()); string(text) != *v {
		*v = string(text)
	}
}

// Array codes bytes whose number both sides know.
func (c *Codec) Array(v []byte) {
	switch {
	case !c.decoding:
		c.buf = append(c.buf, v...)
	case len(c.buf) == 0:
		clear(v)
	default:
		copy(v, c.take(uint64(len(v))))
	}
}

// Nested codes a value behind its length, so that it too can grow.
func (c *Codec) Nested(v Value) {
	if c.decoding {
		inner := c.take(c.uvarint())
		rest := c.buf
		c.buf = inner
		if v.Fields(c); !c.failed {
			c.buf = rest
		}
		return
	}
	start := len(c.buf)
	v.Fields(c)
	var length [binary.MaxVarintLen64]byte
	c.buf = slices.Insert(c.buf, start, binary.AppendUvarint(length[:0], uint64(len(c.buf)-start))...)
}

// List codes a count and then each item. Decoding refuses more than limit
// items before it allocates any, and reuses v's memory.
func List[S ~[]T, T any](c *Codec, v *S, limit int, item func(*Codec, *T)) {
	count := len(*v)
	if Int(c, &count); c.decoding {
		if count < 0 || count > min(limit, len(c.buf)) {
			c.fail()
			count = 0
		}
		*v = slices.Grow((*v)[:0], count)[:count]
	}
	for i := range *v {
		item(c, &(*v)[i])
	}
}
