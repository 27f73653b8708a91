package selector

import (
	"encoding/hex"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bargemq/barge/ipc/wire"
)

// A Subject is a message, and what its queue knows of it.
type Subject struct {
	Message     *wire.Message
	Backouts    int
	Redelivered bool
	Expiry      time.Time // zero if it has none
}

// An evaluation is one selector's look at one subject.
type evaluation struct {
	Subject
	header  wire.Header
	decoded bool
	work    int
}

func (e *evaluation) headerOf() *wire.Header {
	if !e.decoded {
		e.header = wire.DecodeHeader(e.Message.Header)
		e.decoded = true
	}
	return &e.header
}

type identifier string

const (
	messageID identifier = "JMSMessageID"
	correlID  identifier = "JMSCorrelationID"
	ownID     identifier = "BargeOwnID"
	idPrefix             = "ID:"
)

func (name identifier) eval(e *evaluation) value {
	m := e.Message
	switch name {
	case messageID:
		return text(idPrefix + hex.EncodeToString(m.ID[:]))
	case correlID:
		return textOrNull(IDText(m.CorrelID))
	case "JMSPriority":
		return exact(int64(m.Priority))
	case "JMSTimestamp":
		return exact(m.PutTime / 1000)
	case "JMSExpiration":
		if e.Expiry.IsZero() {
			return exact(0)
		}
		return exact(e.Expiry.UnixMilli())
	case "JMSDeliveryMode":
		if m.Persistent {
			return text("PERSISTENT")
		}
		return text("NON_PERSISTENT")
	case "JMSRedelivered":
		return boolean(e.Redelivered)
	case "JMSXDeliveryCount":
		return exact(int64(e.Backouts) + 1)
	case "JMSXUserID":
		return textOrNull(m.User)
	case "BargeType":
		return exact(m.Type)
	case "BargeOrigin":
		return textOrNull(m.Origin)
	}
	if found := name.inHeader(e); found.kind != nullKind {
		return found
	}
	return name.property(e)
}

// inHeader is for the names that JMS has as properties, so a property of that name stands in for each.
func (name identifier) inHeader(e *evaluation) value {
	switch name {
	case "JMSXAppID":
		return textOrNull(e.headerOf().AppName)
	case ownID:
		if id := e.headerOf().ProducersID(); len(id) > 0 {
			return text(idPrefix + hex.EncodeToString(id))
		}
	case "JMSXGroupID":
		return textOrNull(IDText(e.headerOf().GroupID))
	case "JMSXGroupSeq":
		if seq := e.headerOf().GroupSeq; seq != 0 {
			return exact(int64(seq))
		}
	}
	return value{}
}

func (name identifier) property(e *evaluation) value {
	e.work += len(e.Message.Properties)
	for i, p := range e.Message.Properties {
		if p.Name == string(name) {
			e.work += len(p.Value)
			return valueOf(e.headerOf().TypeOf(i), p.Value)
		}
	}
	return value{}
}

// valueOf reads as text a value that is not what its type says, as a client does.
func valueOf(t wire.ValueType, written string) value {
	switch {
	case t == wire.NullValue:
		return value{}
	case t == wire.BoolValue:
		if canonical, err := t.Canonical(written); err == nil {
			return boolean(canonical == "true")
		}
	case t == wire.BytesValue:
		return value{kind: otherKind}
	case t.IsInt():
		if n, err := strconv.ParseInt(written, 10, t.Bits()); err == nil {
			return exact(n)
		}
	case t.IsFloat():
		if x, err := strconv.ParseFloat(written, t.Bits()); err == nil {
			return approximate(x)
		}
	}
	return text(written)
}

func textOrNull(s string) value {
	if s == "" {
		return value{}
	}
	return text(s)
}

// IDText returns a correlation id or a group's as a selector sees it: as it is if that is text, or else as ID: and hex.
// Text loses its padding.
func IDText(id []byte) string {
	bare := wire.Unpadded(id)
	if utf8.Valid(bare) && !strings.ContainsFunc(string(bare), unicode.IsControl) {
		return string(bare)
	}
	return idPrefix + hex.EncodeToString(id)
}
