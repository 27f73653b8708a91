package message

import (
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// Limits on what is kept in a form, which must fit in a wire.Header.
const (
	maxForm  = 6 << 10
	maxParts = 256
	// maxPrefix is room for the longest way to begin a section of the body.
	maxPrefix = 32
)

// A form is the part of an AMQP message that Barge's fields leave out. It is stored, and crosses channels,
// so a field may only be added at its end.
type form struct {
	durable  bool
	priority uint8
	// annotations and properties are whole sections, or empty.
	annotations, properties []byte
	// mapStart is the descriptor and the code of the application properties, or empty.
	mapStart []byte
	// codes has two for each of those: its key's and its value's.
	codes  []byte
	parts  []part
	footer []byte
}

// A part is a stretch of the body, and the bytes that came before it.
type part struct {
	prefix []byte
	length int
}

// Fields implements codec.Value.
func (f *form) Fields(c *codec.Codec) {
	c.Bool(&f.durable)
	codec.Int(c, &f.priority)
	c.Bytes(&f.annotations)
	c.Bytes(&f.properties)
	c.Bytes(&f.mapStart)
	c.Bytes(&f.codes)
	codec.List(c, &f.parts, maxParts, func(c *codec.Codec, p *part) {
		c.Bytes(&p.prefix)
		codec.Int(c, &p.length)
	})
	c.Bytes(&f.footer)
}

// fits reports whether f can be m's. Any producer can write a form, in Barge's own protocol.
func (f *form) fits(m *wire.Message) bool {
	left := m.BodyLength()
	for _, p := range f.parts {
		if p.length < 0 || p.length > left {
			return false
		}
		left -= p.length
	}
	return left == 0 && len(f.codes) <= 2*len(m.Properties)
}
