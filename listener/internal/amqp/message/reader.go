package message

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/bodytext"
	"github.com/bargemq/barge/internal/selector"
	wirecodec "github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// longestLife keeps the arithmetic of times from overflowing.
const longestLife = 100 * 365 * 24 * time.Hour

// A Reader makes a put of an AMQP message: ReadHead, then ReadBody until its end, then Finish.
type Reader struct {
	// Put lacks the body. Its Address is the message's own, if that has one.
	Put wire.Put

	header      wire.Header
	form        form
	body        bodyReader
	annotations codec.Value
	subject     []byte
	encoder     wirecodec.Codec
	encodedForm []byte
}

// ReadHead starts on a message, and reads its sections up to the body, which it returns.
// The data must have all of those, and must not change until Finish.
func (r *Reader) ReadHead(data []byte, now time.Time, requests *Requests) (rest []byte, err error) {
	r.reset()
	for last := codec.Unknown; len(data) > 0; data = rest {
		outline, err := codec.OutlineOf(data)
		switch {
		case err != nil:
			return nil, frame.Malformed(err)
		case codec.Data <= outline.Descriptor && outline.Descriptor <= codec.Footer:
			return data, nil
		case outline.Descriptor < codec.Header || outline.Descriptor > codec.Footer || outline.Descriptor <= last:
			return nil, errOutOfPlace(outline.Descriptor)
		case outline.End > len(data) && outline.End > wire.MaxPropertyBytes:
			return nil, wire.Errorf(wire.BadMessage,
				"the message's %s has %d bytes: send less", outline.Descriptor, outline.End)
		}
		last = outline.Descriptor
		var section codec.Value
		section, rest, err = codec.Split(data)
		if err != nil {
			return nil, frame.Malformed(err)
		}
		err = r.readSection(section, outline, now, requests)
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func errOutOfPlace(section codec.Descriptor) error {
	return frame.Errorf(frame.DecodeError, "%s is out of place among the message's sections", section)
}

func (r *Reader) reset() {
	r.Put = wire.Put{
		Forgiving: true, ExactPriority: true,
		Message: wire.Message{Type: 1, Priority: defaultPriority, Properties: r.Put.Message.Properties[:0]},
	}
	r.header = wire.Header{Types: r.header.Types[:0]}
	r.form = form{codes: r.form.codes[:0], parts: r.form.parts[:0]}
	r.body = bodyReader{}
	r.annotations = nil
	r.subject = nil
}

func (r *Reader) readSection(section codec.Value, outline codec.Outline, now time.Time, requests *Requests) error {
	switch outline.Descriptor {
	case codec.Header:
		return r.readHeader(section.Fields())
	case codec.Properties:
		r.form.properties = section
		return r.readProperties(section.Fields(), now, requests)
	}
	entries := section[outline.CodeAt:]
	if entries.Kind() != codec.MapKind && entries.Kind() != codec.NullKind {
		return frame.Errorf(frame.DecodeError, "the message's %s is not a map", outline.Descriptor)
	}
	switch outline.Descriptor {
	case codec.MessageAnnotations:
		r.form.annotations = section
		r.annotations = entries
		return r.readAnnotations(now)
	case codec.ApplicationProperties:
		r.form.mapStart = section[:outline.CodeAt+1]
		return r.readApplicationProperties(entries)
	}
	return nil // delivery annotations are for one hop, and none is for this one
}

func (r *Reader) readHeader(f codec.Fields) error {
	r.form.durable = f.Bool()
	r.form.priority = uint8(min(f.Uint(defaultPriority), math.MaxUint8))
	r.Put.Lifetime = time.Duration(f.Uint(0)) * time.Millisecond
	r.Put.Message.Priority = min(r.form.priority, wire.MaxPriority)
	r.Put.Persistence = wire.NonPersistent
	if r.form.durable {
		r.Put.Persistence = wire.Persistent
	}
	return frame.Malformed(f.Err)
}

func (r *Reader) readAnnotations(now time.Time) error {
	for key, value := range r.annotations.Pairs() {
		if key.Is(jmsKindAnnotation) { // JMS leaves out a header that would say only this
			r.Put.Persistence = cmp.Or(r.Put.Persistence, wire.NonPersistent)
		}
		if !key.Is(deliveryTimeAnnotation) && !key.Is(deliveryDelayAnnotation) {
			continue
		}
		milliseconds, isNumber := value.Integer()
		if !isNumber {
			return wire.Errorf(wire.BadMessage, "%s is not a whole number: give milliseconds", key.Payload())
		}
		if key.Is(deliveryTimeAnnotation) {
			milliseconds = max(milliseconds, 0) - now.UnixMilli()
		}
		r.Put.Delay = max(r.Put.Delay, durationOf(milliseconds))
	}
	return nil
}

func durationOf(milliseconds int64) time.Duration {
	return time.Duration(min(max(milliseconds, 0), longestLife.Milliseconds())) * time.Millisecond
}

func (r *Reader) readProperties(f codec.Fields, now time.Time, requests *Requests) error {
	m := &r.Put.Message
	id := f.Next()
	f.Skip(1)
	r.Put.Address = r.addressOf(f.Text(), jmsToAnnotation)
	r.subject = f.Text()
	replyTo := r.addressOf(f.Text(), jmsReplyToAnnotation)
	correlID := f.Next()
	r.header.ContentType = string(f.Text())
	f.Skip(1)
	expiry := f.As(codec.SignedKind).Int()
	f.Skip(1)
	r.header.GroupID = selector.IDIn(string(f.Text()))
	if len(r.header.GroupID) > 0 {
		r.header.GroupSeq = f.Uint(0)
	}
	r.header.AMQPID = idOf(id)
	m.CorrelID = idOf(correlID)
	if r.Put.Lifetime == 0 && expiry > 0 { // the ttl is preferred, since it needs no clock
		r.Put.Lifetime = max(durationOf(expiry-now.UnixMilli()), wire.Lapsed)
	}
	if replyTo != "" {
		requests.add(id)
		requests.add(correlID)
		m.ReplyTo = queueOrNone(replyTo)
	}
	return frame.Malformed(f.Err)
}

// queueOrNone leaves to the form a reply-to that only AMQP consumers can use, such as a topic.
func queueOrNone(address string) string {
	_, err := config.ParseAddress(address)
	if err != nil {
		return ""
	}
	return address
}

func (r *Reader) addressOf(given []byte, annotation string) string {
	if len(given) == 0 {
		return ""
	}
	kind, _ := r.annotations.Lookup(annotation).Integer()
	return AddressOf(string(given), kind == jmsTopic || kind == jmsTemporaryTopic)
}

func (r *Reader) readApplicationProperties(entries codec.Value) error {
	m := &r.Put.Message
	for key, value := range entries.Pairs() {
		if !key.IsText() {
			return frame.Errorf(frame.DecodeError, "the name of an application property is not a string")
		}
		if len(m.Properties) == wire.MaxProperties {
			return wire.Errorf(wire.BadMessage, "the message has over %d properties: send fewer", wire.MaxProperties)
		}
		text, t, code := propertyOf(value)
		m.Properties = append(m.Properties, wire.Property{Name: string(key.Payload()), Value: text})
		r.header.Types = append(r.header.Types, t)
		r.form.codes = append(r.form.codes, byte(key.Code()), byte(code))
		if key.Is(typeProperty) && t.IsInt() {
			m.Type, _ = value.Integer()
		}
	}
	key := gateway.KeyIn(m.Properties)
	if !r.annotations.Lookup(usedKeyAnnotation).Is(key) {
		r.Put.Key = key
	}
	return nil
}

// Finish completes Put, once it has been given its body.
func (r *Reader) Finish() error {
	m := &r.Put.Message
	if len(r.subject) > 0 && indexOf(m.Properties, subjectProperty) < 0 {
		m.Properties = append(m.Properties, wire.Property{Name: subjectProperty, Value: string(r.subject)})
	}
	r.label()
	r.encodedForm = r.encoder.Append(r.encodedForm[:0], &r.form)
	if len(r.encodedForm) > maxForm {
		return errLongForm
	}
	r.header.AMQP = r.encodedForm
	m.Header = r.header.Encode()
	return m.Check()
}

var errLongForm = wire.Errorf(wire.BadMessage, "the message's annotations, properties section and footer "+
	"have over %d KiB in all: use application properties, or the body", maxForm>>10)

// label says to other protocols what the body is.
func (r *Reader) label() {
	h := &r.header
	switch r.body.kind {
	case textBody:
		h.Format = bodytext.StringFormat
		h.CCSID = utf8CCSID
		if (bodytext.Label{ContentType: h.ContentType}).Charset() != "" { // which would outweigh the CCSID
			h.ContentType, _, _ = strings.Cut(h.ContentType, ";")
		}
	case binaryBody:
		h.ContentType = cmp.Or(h.ContentType, bytesType)
	case sectionsBody:
		h.ContentType = sectionsType
	}
}

func indexOf(properties []wire.Property, name string) int {
	return slices.IndexFunc(properties, func(p wire.Property) bool { return p.Name == name })
}
