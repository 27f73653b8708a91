package delta

import (
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A whole is an encoded wire.Message in three parts. Wherever they are cut, the same bytes arrive.
type whole struct{ head, stamp, rest []byte }

// Fields implements codec.Value, for decoding only.
func (w *whole) Fields(c *codec.Codec) {
	var text []byte
	var number uint64
	var id wire.MessageID
	var properties []struct{}
	w.head = c.Span(func() {
		c.Bytes(&text)        // Body
		codec.Int(c, &number) // Type
		codec.Int(c, &number) // Priority
		c.Bytes(&text)        // CorrelID
		c.Bytes(&text)        // ReplyTo
		codec.List(c, &properties, wire.MaxProperties, skipProperty)
	})
	w.stamp = c.Span(func() {
		codec.Int(c, &number) // Persistent
		c.Array(id[:])
		codec.Int(c, &number) // PutTime
		c.Bytes(&text)        // User
		c.Bytes(&text)        // Origin
		c.Bytes(&text)        // Destination
		codec.Int(c, &number) // Hops
	})
	c.Rest(&w.rest)
}

func skipProperty(c *codec.Codec, _ *struct{}) {
	var text []byte
	c.Bytes(&text)
	c.Bytes(&text)
}

// A short is a message as it is sent. Its stamp is the start of the last one, its middle, and the end of the last one.
type short struct {
	head           []byte
	prefix, suffix int
	middle, rest   []byte
}

// Fields implements codec.Value.
func (s *short) Fields(c *codec.Codec) {
	c.Bytes(&s.head)
	codec.Int(c, &s.prefix)
	codec.Int(c, &s.suffix)
	c.Bytes(&s.middle)
	c.Rest(&s.rest)
}
