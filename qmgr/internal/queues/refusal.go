package queues

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// An Outline is what decides whether a queue could ever take a message.
type Outline struct {
	Mtype              int64
	length, BodyLength int
	cargo              int64
	Attachments        bool
	hops               uint8
}

// OutlineOf returns that of a message in hand.
func OutlineOf(m *wire.Message) *Outline { return new(outlineOf(m)) } // which is inlined, and so need not allocate

func outlineOf(m *wire.Message) Outline {
	return Outline{m.Type, m.Length(), m.BodyLength(), m.CargoSize(), len(m.Attachments) > 0, m.Hops}
}

// OutlineOfDeclared returns that of a message that is yet to come.
func OutlineOfDeclared(f *wire.Declare) *Outline {
	return &Outline{f.Type, f.Length, f.BodyLength, f.CargoSize, f.Attachments, f.Hops}
}

// Admits refuses a message that no amount of waiting would get onto q.
func (q *Live) Admits(message *Outline) error {
	switch err := q.Fits(message.length, message.cargo); {
	case err != nil:
		return err
	case message.Attachments && q.Kernel != nil:
		return errKernelAttachments(q)
	case message.Attachments && q.isForReplies():
		return q.errReplyAttachments()
	case q.Kernel == nil:
		return nil
	}
	if q.Def.Forwards(message.Mtype) {
		return wire.Errorf(wire.WouldLoop, "queue %s forwards messages of type %d, "+
			"so this one would go straight out again: "+
			"send it elsewhere, or leave its type out of forward_types", q.Def.Name, message.Mtype)
	}
	return q.Kernel.Fits(message.BodyLength)
}

// Fits is the part of Admits that is about size.
func (q *Live) Fits(length int, cargo int64) error {
	if q.Def.MaxBytes > 0 && cargo > int64(q.Def.MaxBytes) {
		return q.errOverMaxBytes(cargo)
	}
	if length > int(q.Def.MaxLength) {
		return wire.Errorf(wire.TooLong, "the message is %d bytes and queue %s takes at most %d: send less, "+
			"or raise its max_length",
			length, q.Def.Name, q.Def.MaxLength)
	}
	if cargo > wire.MaxBody && q.isForReplies() { // which no body accounts for
		return q.errReplyAttachments()
	}
	return nil
}

func (q *Live) isForReplies() bool {
	return q.Def.Source == config.Temporary && q.Def.Model == "" && q.Limits == nil
}

func (q *Live) errReplyAttachments() error {
	return wire.Errorf(wire.HasAttachments, "queue %s goes as soon as its reply is read, and would lose attachments: "+
		"have the request name a reply-to queue of its own", q.Def.Name)
}

func (q *Live) errOverMaxBytes(size int64) error {
	return wire.Errorf(wire.TooLong, "the message takes %d bytes and queue %s holds at most %d in all: send less, "+
		"or raise its max_bytes",
		size, q.Def.Name, q.Def.MaxBytes)
}

// ErrFull is the refusal of a message that q has no room for just now.
func (q *Live) ErrFull() error {
	if q.retains() {
		return wire.Errorf(wire.QueueFull, "%d topics have a retained message, which is the limit: "+
			"delete some with `barge topic clear`", q.Def.MaxDepth)
	}
	limit := admin.Messages(q.Def.MaxDepth)
	key := "max_depth"
	if q.Def.MaxBytes > 0 && !q.full() {
		limit = SizeText(int64(q.Def.MaxBytes))
		key = "max_bytes"
	}
	if q.Reserved.Slots > 0 {
		return wire.Errorf(wire.QueueFull, "%s is full at %s, counting messages that are on their way to it: "+
			"let them arrive and be taken, or raise its %s", q.title(), limit, key)
	}
	return wire.Errorf(wire.QueueFull, "%s is full at %s: take some off it, or raise its %s",
		q.title(), limit, key)
}

// errOthersAhead is for a message that would fit, if it did not have to wait its turn.
func (q *Live) errOthersAhead() error {
	return wire.Errorf(wire.QueueFull, "queue %s is full, and what room it has is for messages that have waited "+
		"longer: "+
		"take some off it, or raise its max_depth or max_bytes", q.Def.Name)
}

// ErrMemoryOnly is the refusal of a message that must be persistent.
func (q *Live) ErrMemoryOnly() error {
	return wire.Errorf(wire.NotPersistent, "queue %s holds nothing persistent: "+
		"send it a message that does not insist on that, or use another queue", q.Def.Name)
}

// PutAllowed refuses a put that is inhibited.
func PutAllowed(def config.Queue) error {
	if def.InhibitPut {
		return wire.Errorf(wire.PutInhibited, "puts to queue %s are inhibited: "+
			"allow them with `barge queue alter %[1]s --inhibit-put=false`", def.Name)
	}
	return nil
}

func errKernelAttachments(q *Live) error {
	return wire.Errorf(wire.HasAttachments, "%s is a kernel queue, which has no place for attachments: "+
		"send them to a local queue", q.Def.Name)
}

// title is what refusals call q.
func (q *Live) title() string {
	if name, found := topic.SubscriptionIn(q.Def.Name); found {
		return "subscription " + name
	}
	return "queue " + q.Def.Name
}
