package wire

import (
	"encoding/binary"
	"iter"

	"github.com/bargemq/barge/internal/topic"
)

// A Header is what a producer may say of a message, beyond what the first release knew.
// Its encoding has each field that is not zero, as
//
//	tag varint | length varint | value, with a number as a varint
//
// A reader passes over a tag that it does not know. An even tag only describes the message, and
// may be dropped on the way to a manager that lacks Headers. An odd one may not.
type Header struct {
	// Types are those of the message's Properties, in their order. Any beyond them are text.
	Types       []ValueType
	ContentType string
	// These three are as IBM MQ has them.
	Format          string
	CCSID, Encoding uint32
	Kind            MessageKind
	Feedback        uint32 // what a report says
	// OwnID is the producer's own name for the message.
	OwnID       []byte
	GroupID     []byte
	GroupSeq    uint32
	LastInGroup bool
	Context
	// Supersede is a key. The message replaces any that waits with the same one, from the same manager.
	Supersede string
	Publication
	Descriptor

	// AMQPID is an OwnID that may be dropped, since AMQP's clients make one up for every message.
	AMQPID []byte
	// AMQP is what it takes to give an AMQP consumer the very bytes that an AMQP producer sent.
	AMQP []byte
}

// A Context is what a producer says of itself. Nobody checks it.
type Context struct {
	AppName, Identity, OriginData string
	AppType                       uint32
	AccountingToken               []byte
}

// A MessageKind says what a message is for. Its numbers are those of IBM MQ's MsgType.
type MessageKind uint32

// The kinds. Programs may use others from 65536 up.
const (
	Request  MessageKind = 1
	Reply    MessageKind = 2
	Report   MessageKind = 4
	Datagram MessageKind = 8
)

// Limits on a header.
const (
	MaxHeader      = 8 << 10
	MaxHeaderField = 255
	MaxContentType = 1024
)

type tag uint64

// A released tag keeps its number.
const (
	tagTypes       tag = 1
	tagGroupID     tag = 3
	tagGroupSeq    tag = 5
	tagLastInGroup tag = 7
	tagOwnID       tag = 9

	tagContentType     tag = 2
	tagFormat          tag = 4
	tagCCSID           tag = 6
	tagEncoding        tag = 8
	tagKind            tag = 10
	tagFeedback        tag = 12
	tagAppName         tag = 14
	tagAppType         tag = 16
	tagIdentity        tag = 18
	tagOriginData      tag = 20
	tagAccountingToken tag = 22
	tagSupersede       tag = 24
	tagTopic           tag = 26
	tagRetain          tag = 28
	tagVia             tag = 30
	tagReportOptions   tag = 32
	tagStatedUser      tag = 34
	tagStatedTime      tag = 36
	tagMayBeSegmented  tag = 38
	tagAMQPID          tag = 40
	tagAMQP            tag = 42
)

func (t tag) matters() bool { return t%2 == 1 }

func (t tag) String() string {
	switch t {
	case tagTypes:
		return "a typed property"
	case tagGroupID, tagGroupSeq, tagLastInGroup:
		return "a group"
	case tagOwnID:
		return "an id of its producer's"
	default:
		return "a field of a later version"
	}
}

func appendField[T ~string | ~[]byte](dst []byte, t tag, value T) []byte {
	if len(value) == 0 {
		return dst
	}
	dst = binary.AppendUvarint(dst, uint64(t))
	dst = binary.AppendUvarint(dst, uint64(len(value)))
	return append(dst, value...)
}

func appendNumber(dst []byte, t tag, n uint32) []byte {
	if n == 0 {
		return dst
	}
	var room [binary.MaxVarintLen32]byte
	return appendField(dst, t, binary.AppendUvarint(room[:0], uint64(n)))
}

// Encode returns what a Message keeps of h, which is nil if h says nothing.
func (h *Header) Encode() []byte {
	var types []byte
	for i, t := range h.Types {
		if t != TextValue {
			types = append(types, make([]byte, i-len(types))...)
			types = append(types, byte(t))
		}
	}
	dst := appendField(nil, tagTypes, types)
	dst = appendField(dst, tagContentType, h.ContentType)
	dst = appendField(dst, tagFormat, h.Format)
	dst = appendNumber(dst, tagCCSID, h.CCSID)
	dst = appendNumber(dst, tagEncoding, h.Encoding)
	dst = appendNumber(dst, tagKind, uint32(h.Kind))
	dst = appendNumber(dst, tagFeedback, h.Feedback)
	dst = appendField(dst, tagOwnID, h.OwnID)
	dst = appendField(dst, tagGroupID, h.GroupID)
	dst = appendNumber(dst, tagGroupSeq, h.GroupSeq)
	if h.LastInGroup {
		dst = appendNumber(dst, tagLastInGroup, 1)
	}
	dst = appendField(dst, tagAppName, h.AppName)
	dst = appendNumber(dst, tagAppType, h.AppType)
	dst = appendField(dst, tagIdentity, h.Identity)
	dst = appendField(dst, tagOriginData, h.OriginData)
	dst = appendField(dst, tagAccountingToken, h.AccountingToken)
	dst = appendField(dst, tagSupersede, h.Supersede)
	dst = appendField(dst, tagAMQPID, h.AMQPID)
	dst = appendField(dst, tagAMQP, h.AMQP)
	return h.appendDescriptor(h.appendTo(dst))
}

// fieldsIn stops at anything malformed. No hop looks, so a consumer must make do with the rest.
func fieldsIn(encoded []byte) iter.Seq2[tag, []byte] {
	return func(yield func(tag, []byte) bool) {
		for rest := encoded; len(rest) > 0; {
			t, n := binary.Uvarint(rest)
			if n <= 0 {
				return
			}
			length, m := binary.Uvarint(rest[n:])
			if m <= 0 || length > uint64(len(rest)-n-m) {
				return
			}
			rest = rest[n+m:]
			if !yield(tag(t), rest[:length:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// DecodeHeader undoes Encode. The result's slices of bytes share the encoding's memory.
func DecodeHeader(encoded []byte) (h Header) {
	for t, value := range fieldsIn(encoded) {
		h.set(t, value)
	}
	return h
}

func (h *Header) set(t tag, value []byte) {
	wide, _ := binary.Uvarint(value)
	number := uint32(wide)
	switch t {
	case tagTypes:
		h.Types = make([]ValueType, len(value))
		for i, b := range value {
			h.Types[i] = ValueType(b)
		}
	case tagContentType:
		h.ContentType = string(value)
	case tagFormat:
		h.Format = string(value)
	case tagCCSID:
		h.CCSID = number
	case tagEncoding:
		h.Encoding = number
	case tagKind:
		h.Kind = MessageKind(number)
	case tagFeedback:
		h.Feedback = number
	case tagOwnID:
		h.OwnID = value
	case tagAMQPID:
		h.AMQPID = value
	case tagAMQP:
		h.AMQP = value
	case tagGroupID:
		h.GroupID = value
	case tagGroupSeq:
		h.GroupSeq = number
	case tagLastInGroup:
		h.LastInGroup = number != 0
	case tagAppName:
		h.AppName = string(value)
	case tagAppType:
		h.AppType = number
	case tagIdentity:
		h.Identity = string(value)
	case tagOriginData:
		h.OriginData = string(value)
	case tagAccountingToken:
		h.AccountingToken = value
	case tagSupersede:
		h.Supersede = string(value)
	case tagReportOptions:
		h.ReportOptions = ReportOptions(number)
	case tagStatedUser:
		h.StatedUser = string(value)
	case tagStatedTime:
		h.StatedTime = string(value)
	case tagMayBeSegmented:
		h.MayBeSegmented = number != 0
	default:
		h.take(t, value)
	}
}

// ProducersID returns OwnID, or else AMQPID.
func (h *Header) ProducersID() []byte {
	if len(h.OwnID) > 0 {
		return h.OwnID
	}
	return h.AMQPID
}

// TypeOf returns that of the message's property with an index.
func (h *Header) TypeOf(property int) ValueType {
	if property < len(h.Types) {
		return h.Types[property]
	}
	return TextValue
}

// CheckHeader refuses what a producer may not say. A hop does not ask.
func (m *Message) CheckHeader() error {
	h := DecodeHeader(m.Header)
	longest := max(len(h.Format), len(h.OwnID), len(h.GroupID), len(h.AppName), len(h.Identity), len(h.OriginData),
		len(h.AccountingToken), len(h.StatedUser), len(h.StatedTime), len(h.AMQPID))
	switch {
	case len(h.ContentType) > MaxContentType:
		return Errorf(BadMessage, "the content type is %d bytes: use at most %d", len(h.ContentType), MaxContentType)
	case longest > MaxHeaderField:
		return Errorf(BadMessage, "a format, an id or a part of the context is %d bytes: use at most %d",
			longest, MaxHeaderField)
	case len(h.Supersede) > MaxKey:
		return Errorf(BadMessage, "the key to supersede is %d bytes: use at most %d", len(h.Supersede), MaxKey)
	case h.Topic != "" || len(h.Via) > 0:
		return Errorf(BadMessage, "only a manager may say where a message was published: put it to the topic")
	case len(h.GroupID) == 0 && (h.GroupSeq != 0 || h.LastInGroup):
		return Errorf(BadMessage, "the message has a place in a group, and no group id: give it one")
	case h.Kind == Report && m.Reports != 0:
		return Errorf(BadMessage, "a report cannot ask for reports: leave them out")
	case len(h.Types) > len(m.Properties):
		return Errorf(BadMessage, "the message has more types than properties")
	}
	for i, t := range h.Types {
		if _, err := t.Canonical(m.Properties[i].Value); err != nil {
			return Errorf(BadMessage, "property %.64q: %v", m.Properties[i].Name, err)
		}
	}
	return nil
}

// Indispensable names something of m's that matters, and that a manager without Headers would drop.
// It returns "" if there is nothing. A delay is not counted, since a sender can wait that out.
func (m *Message) Indispensable() string {
	if m.Reports&AllReports != 0 {
		return "a request for reports"
	}
	if topic.IsRelay(m.Destination) && m.field(tagTopic) != nil {
		return "a topic to be published to"
	}
	for t := range fieldsIn(m.Header) {
		if t.matters() {
			return t.String()
		}
	}
	return ""
}
