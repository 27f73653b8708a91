package message

import (
	"encoding/hex"
	"strings"
	"unicode/utf8"

	"github.com/bargemq/barge/internal/bodytext"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// This file writes a message that has come from another protocol, and so has no form.

// foreignBody returns the start of the body as it is to be sent, its one part, and its content type.
func foreignBody(m *wire.Message, h *wire.Header, start []byte) (body []byte, parts []part, contentType string) {
	label := gateway.LabelIn(h)
	length := m.BodyLength()
	if m.LongBody > 0 { // which cannot be checked to be UTF-8 before it is sent, so it is never a string
		contentType = label.FullContentType()
		if contentType == "" && label.IsUTF8(bodytext.WholeCharacters(start)) {
			contentType = "text/plain;charset=utf-8"
		}
		return start, onePart(codec.Data, codec.Binary8, length), contentType
	}
	if h.ContentType == sectionsType && isBody(start) {
		return start, []part{{length: length}}, ""
	}
	if label.IsUTF8(start) {
		return start, onePart(codec.BodyValue, codec.String8, length), h.ContentType
	}
	text, decoded := label.Decode(start)
	if decoded && !strings.ContainsRune(text, utf8.RuneError) {
		contentType, _, _ = strings.Cut(h.ContentType, ";")
		return []byte(text), onePart(codec.BodyValue, codec.String8, len(text)), contentType
	}
	return start, onePart(codec.Data, codec.Binary8, length), label.FullContentType()
}

func onePart(section codec.Descriptor, code codec.Code, length int) []part {
	e := codec.Encoder{Bytes: make([]byte, 0, 8)}
	e.Describe(section)
	e.Start(code, length)
	return []part{{prefix: e.Bytes, length: length}}
}

// isBody reports whether data is the sections of one, as when a program has got a message and put it again.
func isBody(data []byte) bool {
	var r Reader
	return r.ReadBody(data, true, func([]byte) {}) == nil && r.body.kind == sectionsBody
}

func (w *Writer) writeForeignProperties(m *wire.Message, h *wire.Header, contentType string) {
	e := &w.e
	e.List(codec.Properties)
	switch {
	case len(h.ProducersID()) > 0:
		w.writeText(selector.IDText(h.ProducersID()))
	case m.ID != wire.MessageID{}:
		e.String("ID:" + hex.EncodeToString(m.ID[:]))
	default: // it is from a kernel queue
		e.Null()
	}
	e.Text(codec.Binary8, m.User)
	w.writeText(h.Topic)
	w.writeText(subjectOf(m))
	w.writeText(m.ReplyTo)
	w.writeCorrelID(m.CorrelID)
	if contentType != "" && isASCII(contentType) {
		e.Symbol(contentType)
	} else {
		e.Null()
	}
	e.Nulls(2)
	e.Number(codec.Timestamp, uint64(m.PutTime/1000))
	if len(h.GroupID) > 0 {
		w.writeText(selector.IDText(h.GroupID))
		e.Uint(h.GroupSeq)
	}
	e.End()
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

func subjectOf(m *wire.Message) string {
	at := indexOf(m.Properties, subjectProperty)
	if at < 0 {
		return ""
	}
	return m.Properties[at].Value
}

func (w *Writer) writeCorrelID(id []byte) {
	sent := w.Requests.find(id)
	if sent != nil {
		w.e.Value(sent)
	} else {
		w.writeText(selector.IDText(id))
	}
}

func (w *Writer) writeForeignApplicationProperties(m *wire.Message, h *wire.Header) {
	e := &w.e
	if len(m.Properties) == 0 && m.Type == 1 {
		return
	}
	e.Describe(codec.ApplicationProperties)
	e.Compound(codec.Map8)
	for i, p := range m.Properties {
		if p.Name == subjectProperty || !utf8.ValidString(p.Name) || indexOf(m.Properties, p.Name) < i {
			continue
		}
		e.String(p.Name)
		if utf8.ValidString(p.Value) {
			encodeProperty(e, codeFor(h.TypeOf(i), p.Value), p.Value)
		} else {
			e.Text(codec.Binary8, p.Value)
		}
	}
	if m.Type != 1 && indexOf(m.Properties, typeProperty) < 0 {
		e.String(typeProperty)
		e.Number(codec.Long, uint64(m.Type))
	}
	e.End()
}
