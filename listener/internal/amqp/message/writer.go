package message

import (
	"math"
	"strings"

	"github.com/bargemq/barge/config"
	wirecodec "github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// A Writer makes AMQP messages of Barge's, for one connection.
type Writer struct {
	// Manager is the one that the connection is to.
	Manager  string
	Requests *Requests

	e       codec.Encoder
	decoder wirecodec.Codec
}

// Begin appends a message up to the end of start, which is its whole body or the first chunk of a long one.
// The Body is for the other chunks, and refers to m's memory.
func (w *Writer) Begin(dst []byte, d *wire.Delivery, m *wire.Message, start []byte) ([]byte, Body) {
	w.e.Reset()
	w.e.Bytes = dst
	h := wire.DecodeHeader(m.Header)
	var f form
	if len(h.AMQP) > 0 && w.decoder.Decode(h.AMQP, &f) == nil && f.fits(m) {
		w.writeHeader(d, m, &f)
		w.writeAnnotations(m, &h, &f)
		w.writeOwnProperties(m, f.properties)
		w.writeOwnApplicationProperties(m, &f)
	} else {
		var contentType string
		start, f.parts, contentType = foreignBody(m, &h, start)
		w.writeHeader(d, m, &form{})
		w.writeAnnotations(m, &h, nil)
		w.writeForeignProperties(m, &h, contentType)
		w.writeForeignApplicationProperties(m, &h)
	}
	body := Body{parts: f.parts, footer: f.footer}
	dst = body.Append(w.e.Bytes, start)
	w.e.Bytes = nil
	return dst, body
}

func (w *Writer) writeHeader(d *wire.Delivery, m *wire.Message, f *form) {
	e := &w.e
	e.List(codec.Header)
	e.Bool(m.Persistent || f.durable)
	if m.Priority == wire.MaxPriority {
		e.Number(codec.Ubyte, uint64(max(m.Priority, f.priority)))
	} else {
		e.Number(codec.Ubyte, uint64(m.Priority))
	}
	ttl := d.Lifetime.Milliseconds()
	if d.Lifetime > 0 && ttl <= math.MaxUint32 {
		e.Uint(uint32(max(ttl, 1)))
	} else {
		e.Null()
	}
	e.Bool(!d.Redelivered)
	e.Uint(uint32(d.Backouts))
	e.End()
}

// writeAnnotations takes no form for a message from another protocol.
func (w *Writer) writeAnnotations(m *wire.Message, h *wire.Header, f *form) {
	e := &w.e
	key := gateway.KeyIn(m.Properties)
	if key == "" && m.DeadText == "" && (f != nil || m.ReplyTo == "" && h.Topic == "") {
		if f != nil {
			e.Bytes = append(e.Bytes, f.annotations...)
		}
		return
	}
	e.Describe(codec.MessageAnnotations)
	e.Compound(codec.Map8)
	if f != nil {
		w.copyAnnotations(f.annotations)
	} else {
		w.annotateAddresses(m, h)
	}
	w.annotate(usedKeyAnnotation, key)
	w.annotate(deadLetterAnnotation, m.DeadText)
	e.End()
}

func (w *Writer) copyAnnotations(section []byte) {
	whole, _, _ := codec.Split(section) // which gives null for what is malformed
	_, entries := whole.Described()
	for key, value := range entries.Pairs() {
		if !key.Is(usedKeyAnnotation) && !key.Is(deadLetterAnnotation) {
			w.e.Value(key)
			w.e.Value(value)
		}
	}
}

// annotateAddresses keeps JMS from taking each to be of the same kind as the consumer's.
func (w *Writer) annotateAddresses(m *wire.Message, h *wire.Header) {
	if h.Topic != "" {
		w.e.Symbol(jmsToAnnotation)
		w.e.Number(codec.Byte, jmsTopic)
	}
	if m.ReplyTo != "" {
		w.e.Symbol(jmsReplyToAnnotation)
		w.e.Number(codec.Byte, jmsQueue)
	}
}

func (w *Writer) annotate(name, text string) {
	if text != "" {
		w.e.Symbol(name)
		w.writeText(text)
	}
}

// writeText adds null for none.
func (w *Writer) writeText(text string) {
	if text == "" {
		w.e.Null()
	} else {
		w.e.String(strings.ToValidUTF8(text, "\uFFFD"))
	}
}

// writeOwnProperties changes only a reply-to that would mean another queue at this manager.
func (w *Writer) writeOwnProperties(m *wire.Message, section []byte) {
	const replyToField = 4
	e := &w.e
	if !w.replyGoesElsewhere(m) {
		e.Bytes = append(e.Bytes, section...)
		return
	}
	whole, _, _ := codec.Split(section)
	given := whole.Fields()
	given.Skip(replyToField)
	if AddressOf(string(given.Text()), false) == m.ReplyTo {
		e.Bytes = append(e.Bytes, section...)
		return
	}
	fields := whole.Fields()
	e.List(codec.Properties)
	for at := 0; at <= replyToField || fields.More(); at++ {
		field := fields.Next()
		if at == replyToField {
			e.String(m.ReplyTo)
		} else {
			e.Value(field)
		}
	}
	e.End()
}

func (w *Writer) replyGoesElsewhere(m *wire.Message) bool {
	if m.ReplyTo == "" {
		return false
	}
	address, _ := config.ParseAddress(m.ReplyTo)
	return address.Manager != w.Manager
}

func (w *Writer) writeOwnApplicationProperties(m *wire.Message, f *form) {
	e := &w.e
	if len(f.mapStart) == 0 {
		return
	}
	last := len(f.mapStart) - 1
	code := codec.Code(f.mapStart[last])
	if code.Kind() != codec.MapKind {
		e.Bytes = append(e.Bytes, f.mapStart...)
		return
	}
	e.Bytes = append(e.Bytes, f.mapStart[:last]...)
	e.Compound(code)
	for i, p := range m.Properties[:len(f.codes)/2] {
		encodeProperty(e, codec.Code(f.codes[2*i]), p.Name)
		encodeProperty(e, codec.Code(f.codes[2*i+1]), p.Value)
	}
	e.End()
}
