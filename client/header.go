package client

import (
	"bytes"
	"strconv"

	"github.com/bargemq/barge/ipc/wire"
)

// A Kind says what a message is for. Its numbers are those of IBM MQ's MsgType, and 0 says nothing.
type Kind uint32

// The kinds. Programs may use others from 65536 up.
const (
	KindRequest  Kind = 1
	KindReply    Kind = 2
	KindReport   Kind = 4
	KindDatagram Kind = 8
)

// String returns the name of one of those, such as "reply", or else the number.
func (k Kind) String() string {
	switch k {
	case KindRequest:
		return "request"
	case KindReply:
		return "reply"
	case KindReport:
		return "report"
	case KindDatagram:
		return "datagram"
	}
	return strconv.FormatUint(uint64(k), 10)
}

// Reports are a set of events. The manager where one happens puts a message of [KindReport] to the
// reply-to address, with the original's id as its CorrelID.
type Reports uint8

// The events.
const (
	OnArrival   Reports = 1 << iota // at the queue that it was going to
	OnDelivery                      // to a program that has acknowledged it
	OnExpiry                        // wherever it was waiting
	OnException                     // it has become a dead letter
)

// String returns their names, such as "arrival,expiry".
func (r Reports) String() string { return wire.Reports(r).String() }

// The Feedback of a report. That of an exception is the dead letter's reason.
const (
	FeedbackExpiry   = 258
	FeedbackArrival  = 259
	FeedbackDelivery = 260
)

// A Group ties messages together, for their consumer. Barge carries it, and can select by it.
type Group struct {
	ID   []byte // up to 255 bytes
	Seq  uint32 // the message's place in the group, from 1
	Last bool
}

// An Identity is what a producer says of itself. Unlike a message's User, nobody has checked it.
// Each part has up to 255 bytes.
type Identity struct {
	AppName, Data, OriginData string
	AppType                   uint32
	AccountingToken           []byte
}

func (m *Message) hasHeader() bool {
	return len(m.typed) > 0 || m.ContentType != "" || m.Format != "" || m.CCSID|m.Encoding|m.Feedback != 0 ||
		m.Kind != 0 || len(m.OwnID) > 0 || m.Group != nil || m.Identity != nil || m.Supersede != "" || m.Retain
}

// encodeHeader follows the encoding of the properties.
func (m *Message) encodeHeader(into *wire.Message) {
	h := wire.Header{
		ContentType: m.ContentType, Format: m.Format, CCSID: m.CCSID, Encoding: m.Encoding,
		Kind: wire.MessageKind(m.Kind), Feedback: m.Feedback, OwnID: m.OwnID,
		Supersede: m.Supersede, Publication: wire.Publication{Retain: m.Retain},
	}
	for _, p := range into.Properties {
		v, _ := m.Property(p.Name)
		h.Types = append(h.Types, wire.ValueType(v.valueType))
	}
	if g := m.Group; g != nil {
		h.GroupID = g.ID
		h.GroupSeq = g.Seq
		h.LastInGroup = g.Last
	}
	if i := m.Identity; i != nil {
		h.Context = wire.Context{
			AppName: i.AppName, Identity: i.Data, OriginData: i.OriginData,
			AppType: i.AppType, AccountingToken: i.AccountingToken,
		}
	}
	into.Header = h.Encode()
}

// decodeHeader leaves as a string any property that is not what its type says.
func (m *Message) decodeHeader(from *wire.Message) {
	h := wire.DecodeHeader(bytes.Clone(from.Header))
	m.ContentType = h.ContentType
	m.Format = h.Format
	m.CCSID = h.CCSID
	m.Encoding = h.Encoding
	m.Kind = Kind(h.Kind)
	m.Feedback = h.Feedback
	m.OwnID = h.ProducersID()
	m.Topic = h.Topic
	for i, p := range from.Properties {
		v, err := ParseValue(ValueType(h.TypeOf(i)), p.Value)
		if err == nil && v.valueType != StringType {
			m.Properties[p.Name] = v.text
			m.setType(p.Name, v)
		}
	}
	if len(h.GroupID) > 0 {
		m.Group = &Group{ID: h.GroupID, Seq: h.GroupSeq, Last: h.LastInGroup}
	}
	if h.AppName+h.Identity+h.OriginData != "" || h.AppType != 0 || len(h.AccountingToken) > 0 {
		m.Identity = &Identity{
			AppName: h.AppName, Data: h.Identity, OriginData: h.OriginData,
			AppType: h.AppType, AccountingToken: h.AccountingToken,
		}
	}
}
