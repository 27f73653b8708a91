// Package delta shortens a channel's frames, by leaving out what is as it was in the frame before.
//
// A number in a Batch or a Confirm is sent as its exclusive or with the last. Of a message, only the stamp is
// shortened: the fields from Persistent to Hops, which a manager fills in. What a producer says is never
// compared, so the length of one message tells nothing of another's content.
package delta

import (
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// maxStamp is the longest that is shortened. It bounds what a partner's few bytes can stand for.
const maxStamp = 512

var errMalformed = wire.Errorf(wire.ProtocolError, "a message of a batch does not fit the one before it")

// A Coder is for one direction of one connection, at one end. It changes frames in place.
type Coder struct {
	batch   numbers
	confirm numbers
	stamp   []byte
	// Reused for each message, to save allocating.
	codec codec.Codec
	whole whole
	short short
	// Until Release, messages holds those of the last Batch, and lent points into it.
	messages []byte
	lent     [][]byte
}

// numbers are a frame's, as they were before it was shortened.
type numbers [5]uint64

// Shorten changes a Batch or a Confirm, and leaves any other frame as it is.
func (c *Coder) Shorten(f wire.Frame) {
	c.exchangeNumbers(f, func(_, x uint64) uint64 { return x })
	b, isBatch := f.(*wire.Batch)
	if !isBatch {
		return
	}
	c.messages = wire.SpareBuffer()
	c.lent = b.Messages
	for i, content := range b.Messages {
		start := len(c.messages)
		c.shorten(content)
		b.Messages[i] = c.messages[start:]
	}
}

// Restore undoes the partner's Shorten.
func (c *Coder) Restore(f wire.Frame) error {
	c.exchangeNumbers(f, func(last, x uint64) uint64 { return last ^ x })
	b, isBatch := f.(*wire.Batch)
	if !isBatch {
		return nil
	}
	c.messages = wire.SpareBuffer()
	c.lent = b.Messages
	for i, content := range b.Messages {
		start := len(c.messages)
		if !c.restore(content) {
			return errMalformed
		}
		b.Messages[i] = c.messages[start:]
	}
	return nil
}

// Release ends the use of the last frame, so that an idle link holds no buffer.
func (c *Coder) Release() {
	if c.messages != nil {
		wire.Recycle(c.messages)
	}
	clear(c.lent)
	c.messages = nil
	c.lent = nil
	c.whole = whole{}
	c.short = short{}
}

// exchangeNumbers is the same in both directions, but for which of its two values is the true one.
func (c *Coder) exchangeNumbers(f wire.Frame, truth func(last, x uint64) uint64) {
	exchange := func(last *numbers, fields ...*uint64) {
		for i, field := range fields {
			x := *field
			*field = last[i] ^ x
			last[i] = truth(last[i], x)
		}
	}
	switch f := f.(type) {
	case *wire.Batch:
		now := uint64(f.Now)
		exchange(&c.batch, &f.Follows.Number, &f.Follows.Connection, &f.First.Number, &f.First.Connection, &now)
		f.Now = int64(now)
	case *wire.Confirm:
		exchange(&c.confirm, &f.Last.Number, &f.Last.Connection, &f.Taken, &f.Progress)
	}
}

func (c *Coder) shorten(content []byte) {
	w := &c.whole
	err := c.codec.Decode(content, w)
	if err != nil || len(w.stamp) > maxStamp { // as may the rest of a message whose start has gone in fragments
		*w = whole{head: content}
	}
	prefix, suffix := shared(c.stamp, w.stamp)
	c.short = short{
		head: w.head, prefix: prefix, suffix: suffix, middle: w.stamp[prefix : len(w.stamp)-suffix], rest: w.rest,
	}
	c.messages = c.codec.Append(c.messages, &c.short)
	c.stamp = append(c.stamp[:0], w.stamp...)
}

// shared counts the bytes with which both begin, and then the others with which both end.
func shared(a, b []byte) (prefix, suffix int) {
	most := min(len(a), len(b))
	for prefix < most && a[prefix] == b[prefix] {
		prefix++
	}
	for prefix+suffix < most && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	return prefix, suffix
}

func (c *Coder) restore(content []byte) (ok bool) {
	s := &c.short
	err := c.codec.Decode(content, s)
	if err != nil || min(s.prefix, s.suffix) < 0 || s.suffix > len(c.stamp)-s.prefix ||
		s.prefix+len(s.middle)+s.suffix > maxStamp {
		return false
	}
	c.messages = append(c.messages, s.head...)
	start := len(c.messages)
	c.messages = append(c.messages, c.stamp[:s.prefix]...)
	c.messages = append(c.messages, s.middle...)
	c.messages = append(c.messages, c.stamp[len(c.stamp)-s.suffix:]...)
	c.stamp = append(c.stamp[:0], c.messages[start:]...)
	c.messages = append(c.messages, s.rest...)
	return true
}
