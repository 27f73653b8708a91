package client

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// An ID names a message wherever it travels.
type ID [24]byte

// String returns the id as 48 hex digits.
func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Persistence says whether a message outlives a restart of the manager.
type Persistence uint8

// The choices.
const (
	AsQueue       Persistence = iota // as the queue that it is put to says
	Persistent                       // synced to disk, and delivered exactly once
	NonPersistent                    // kept in memory, and delivered at most once
)

// A Message is a body and what is known about it.
type Message struct {
	Body        []byte // up to 100 MiB, if the queue allows
	Type        int64  // 1 or more; 0 stands for 1
	Priority    int    // 0 to 9; the higher are delivered first, and 0 stands for the queue's default_priority
	Persistence Persistence
	CorrelID    []byte // up to 255 bytes
	ReplyTo     string // an address; the manager adds its own name if it has none
	// Properties has the text of each. See [Message.SetProperty] for those with a type.
	Properties map[string]string
	// Expiry, if not 0, is how long the message has left before it is deleted unread.
	Expiry      time.Duration
	Attachments []Attachment

	// These describe the body, and Barge never converts it. Format, CCSID and Encoding are as IBM MQ has them.
	ContentType     string
	Format          string
	CCSID, Encoding uint32

	Kind     Kind
	Feedback uint32 // what a report says
	OwnID    []byte // the producer's own name for the message; up to 255 bytes
	Group    *Group
	Identity *Identity

	// These are for a put, and are zero on a message that has been received.

	// Key, if not empty, has the message stored once however often it is put, within the manager's key_window.
	// A repeat returns the first one's id. It belongs to the user and the address, and has up to 1,024 bytes.
	Key string
	// Delay is how long the message waits at its destination before it is delivered, counted from the put.
	Delay time.Duration
	// Report asks for word of some events, at ReplyTo.
	Report Reports
	// ExactPriority says that a Priority of 0 means 0.
	ExactPriority bool
	// Supersede, if not empty, has the message replace any from the same manager with that key and address, wherever
	// that still waits and nobody holds it. It has up to 1,024 bytes.
	Supersede string
	// Retain has a topic keep the message for whoever subscribes later, until another takes its place.
	Retain bool

	// Barge sets the rest, except on a message from a kernel queue, which has only
	// a body and a type. A put ignores them.

	ID       ID
	Length   int // of the body, which a notice leaves out
	PutTime  time.Time
	User     string // who put it
	Origin   string // the manager where it was put
	Backouts int    // how often it was delivered and not acknowledged
	// Redelivered says that a program may have seen the message before.
	Redelivered bool
	// ReportsDue are those that its producer asked for, and that have yet to be sent.
	ReportsDue Reports
	// DueIn is how long a delayed message has yet to wait. Only a browse, or a get by id, finds such a one.
	DueIn time.Duration
	// Destination is where a dead letter, or a message on a transmission queue, was going.
	Destination string
	// Topic is the one to which it was published, if it was.
	Topic string
	// DeadLetter says why the message could not be delivered, if it could not.
	DeadLetter *DeadLetter

	typed      map[string]Value // the properties that are not strings
	tag        uint64
	size       int32
	fromKernel bool
	loading    *download // of a long body, until it has all come
	cargo      uint64
	holder     *stream
	rest       []byte // of a body that came whole, and was skimmed
	source     *bodySource
}

// A DeadLetter is the story of a message that could not be delivered.
type DeadLetter struct {
	Reason int
	Text   string
	Time   time.Time
}

// maxAddress is above any valid address, and keeps a put within a frame.
const maxAddress = wire.MaxBundleAddress

func (m *Message) encodeInto(put *wire.Put) error {
	if m.Priority < 0 || m.Priority > wire.MaxPriority {
		return public(wire.Errorf(wire.BadMessage, "priority %d is not valid: use 0 to %d", m.Priority, wire.MaxPriority))
	}
	put.Persistence, put.Lifetime = wire.Persistence(m.Persistence), m.Expiry
	put.Message = wire.Message{Body: m.Body, Type: cmp.Or(m.Type, 1), Priority: uint8(m.Priority), CorrelID: m.CorrelID, ReplyTo: m.ReplyTo}
	for name, value := range m.Properties {
		put.Message.Properties = append(put.Message.Properties, wire.Property{Name: name, Value: value})
	}
	slices.SortFunc(put.Message.Properties, func(a, b wire.Property) int { return cmp.Compare(a.Name, b.Name) })
	put.Key = m.Key
	put.Delay = max(m.Delay, 0)
	put.ExactPriority = m.ExactPriority
	put.Message.Reports = wire.Reports(m.Report)
	if m.hasHeader() {
		m.encodeHeader(&put.Message)
	}
	if len(m.Key) > wire.MaxKey {
		return public(wire.Errorf(wire.BadMessage, "the key is %d bytes: use at most %d", len(m.Key), wire.MaxKey))
	}
	if m.hasLongBody() {
		// The upload gives the cargo its real number.
		put.Message.Body, put.Message.LongBody, put.Message.Cargo = nil, max(len(m.Body), 1), 1
	}
	for _, a := range m.Attachments {
		if a.Open == nil {
			return public(wire.Errorf(wire.BadMessage, "attachment %.300q has no Open: give it one, or use client.AttachFile", a.Name))
		}
		put.Message.Attachments = append(put.Message.Attachments, wire.Attachment{Name: a.Name})
	}
	return public(put.Message.Check())
}

func (m *Message) hasCargo() bool { return m.hasLongBody() || len(m.Attachments) > 0 }

func (m *Message) hasLongBody() bool { return len(m.Body) > wire.LongBodyAt || m.source != nil }

// clipAddress leaves an overlong address still overlong, for the manager to refuse.
func clipAddress(address string) string { return address[:min(len(address), maxAddress)] }

// received clones each of from's byte slices that it keeps, since they are the reader's buffer.
func received(from *wire.Message, d *wire.Delivery) *Message {
	m := &Message{
		Body: bytes.Clone(from.Body), CorrelID: bytes.Clone(from.CorrelID),
		Type: from.Type, Priority: int(from.Priority), Persistence: NonPersistent, ReplyTo: from.ReplyTo,
		ID: ID(from.ID), User: from.User, Origin: from.Origin, Backouts: int(d.Backouts),
		Expiry: d.Lifetime, Destination: from.Destination, tag: d.Tag, size: int32(len(d.Message)), fromKernel: d.FromKernel,
		Length: from.BodyLength(), cargo: from.Cargo, Redelivered: d.Redelivered || d.Backouts > 0,
	}
	for _, a := range from.Attachments {
		m.Attachments = append(m.Attachments, Attachment{Name: a.Name, Size: a.Size, SHA256: a.SHA256})
	}
	if from.PutTime != 0 {
		m.PutTime = time.UnixMicro(from.PutTime)
	}
	if from.Persistent {
		m.Persistence = Persistent
	}
	if len(from.Properties) > 0 {
		m.Properties = make(map[string]string, len(from.Properties))
		for _, p := range from.Properties {
			m.Properties[p.Name] = p.Value
		}
	}
	m.ReportsDue = Reports(from.Reports & wire.AllReports)
	m.DueIn = d.Delay
	if len(from.Header) > 0 {
		m.decodeHeader(from)
	}
	if from.DeadReason != 0 {
		m.DeadLetter = &DeadLetter{int(from.DeadReason), from.DeadText, time.UnixMicro(from.DeadTime)}
	}
	return m
}
