package wire

import (
	"slices"
	"strings"
)

// A Publication is the part of a Header that is about topics. A producer may set only Retain.
type Publication struct {
	Topic string
	// Retain has the manager keep the message for whoever subscribes later, until the topic has another.
	Retain bool
	// Via are the managers that have published it, so that none is sent it again.
	Via []string
}

func (p *Publication) appendTo(dst []byte) []byte {
	dst = appendField(dst, tagTopic, p.Topic)
	if p.Retain {
		dst = appendNumber(dst, tagRetain, 1)
	}
	return appendField(dst, tagVia, strings.Join(p.Via, " "))
}

func (p *Publication) take(t tag, value []byte) {
	switch t {
	case tagTopic:
		p.Topic = string(value)
	case tagRetain:
		p.Retain = len(value) > 0 && value[0] != 0
	case tagVia:
		p.Via = strings.Fields(string(value))
	}
}

// Publication decodes that part of m's header.
func (m *Message) Publication() (p Publication) {
	for t, value := range fieldsIn(m.Header) {
		p.take(t, value)
	}
	return p
}

// SetPublication gives m a new header, which keeps all its other fields, known or not.
func (m *Message) SetPublication(p Publication) {
	m.Header = p.appendTo(m.headerWithout(tagTopic, tagRetain, tagVia))
}

// SupersedeKey returns the header's Supersede, or nil.
func (m *Message) SupersedeKey() []byte { return m.field(tagSupersede) }

// DropSupersedeKey gives m a header without one, if it has one, and reports whether it had.
func (m *Message) DropSupersedeKey() bool {
	had := m.SupersedeKey() != nil
	if had {
		m.Header = m.headerWithout(tagSupersede)
	}
	return had
}

func (m *Message) field(wanted tag) []byte {
	for t, value := range fieldsIn(m.Header) {
		if t == wanted && len(value) > 0 {
			return value
		}
	}
	return nil
}

func (m *Message) headerWithout(tags ...tag) (header []byte) {
	const usualPublication = 64
	header = make([]byte, 0, len(m.Header)+usualPublication)
	for t, value := range fieldsIn(m.Header) {
		if !slices.Contains(tags, t) {
			header = appendField(header, t, value)
		}
	}
	return header
}
