package engine

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/store"
)

// stage stores message on q, where nobody can see it yet.
func (e *Engine) stage(q *queue, message *wire.Message, by claimant) (index.Place, error) {
	if err := q.admits(outlineOf(message)); err != nil {
		return index.Place{}, err
	}
	if q.kernel != nil && message.LongBody > 0 {
		if err := e.inline(message); err != nil {
			return index.Place{}, err
		}
	}
	wasPersistent := message.Persistent
	message.Persistent = wasPersistent && !q.Def.MemoryOnly
	e.encoded = e.codec.Append(e.encoded[:0], message)
	n := need{
		claimant: by, queue: q, priority: message.Priority, persistent: message.Persistent,
		size: int64(len(e.encoded)), cargo: message.CargoSize(),
	}
	if err := e.findRoom(&n); err != nil {
		message.Persistent = wasPersistent // for the dead-letter queue
		return index.Place{}, err
	}
	return e.keep(q, message), nil
}

// An outline is what decides whether a queue could ever take a message.
type outline struct {
	mtype              int64
	length, bodyLength int
	cargo              int64
	attachments        bool
}

func outlineOf(m *wire.Message) *outline {
	return &outline{m.Type, m.Length(), m.BodyLength(), m.CargoSize(), len(m.Attachments) > 0}
}

func outlineOfDeclared(f *wire.Declare) *outline {
	return &outline{f.Type, f.Length, f.BodyLength, f.CargoSize, f.Attachments}
}

// admits refuses a message that no amount of waiting would get onto q.
func (q *queue) admits(message *outline) error {
	switch err := q.fits(message.length, message.cargo); {
	case err != nil:
		return err
	case message.attachments && q.kernel != nil:
		return errKernelAttachments(q)
	case message.attachments && q.isForReplies():
		return q.errReplyAttachments()
	case q.kernel == nil:
		return nil
	}
	if q.Def.Forwards(message.mtype) {
		return wire.Errorf(wire.WouldLoop, "queue %s forwards messages of type %d, so this one would go straight out again: "+
			"send it elsewhere, or leave its type out of forward_types", q.Def.Name, message.mtype)
	}
	return q.kernel.Fits(message.bodyLength)
}

func (q *queue) fits(length int, cargo int64) error {
	if q.Def.MaxBytes > 0 && cargo > int64(q.Def.MaxBytes) {
		return q.errOverMaxBytes(cargo)
	}
	if length > int(q.Def.MaxLength) {
		return wire.Errorf(wire.TooLong, "the message is %d bytes and queue %s takes at most %d: send less, or raise its max_length",
			length, q.Def.Name, q.Def.MaxLength)
	}
	if cargo > wire.MaxBody && q.isForReplies() { // which no body accounts for
		return q.errReplyAttachments()
	}
	return nil
}

func (q *queue) isForReplies() bool { return q.creator != nil && q.Def.Model == "" }

func (q *queue) errReplyAttachments() error {
	return wire.Errorf(wire.HasAttachments, "queue %s goes as soon as its reply is read, and would lose attachments: "+
		"have the request name a reply-to queue of its own", q.Def.Name)
}

func (q *queue) errOverMaxBytes(size int64) error {
	return wire.Errorf(wire.TooLong, "the message takes %d bytes and queue %s holds at most %d in all: send less, or raise its max_bytes",
		size, q.Def.Name, q.Def.MaxBytes)
}

func (q *queue) errFull() error {
	limit, key := admin.Messages(q.Def.MaxDepth), "max_depth"
	if q.Def.MaxBytes > 0 && !q.full() {
		limit, key = sizeText(int64(q.Def.MaxBytes)), "max_bytes"
	}
	if q.reserved.slots > 0 {
		return wire.Errorf(wire.QueueFull, "queue %s is full at %s, counting messages that are on their way to it: "+
			"let them arrive and be taken, or raise its %s", q.Def.Name, limit, key)
	}
	return wire.Errorf(wire.QueueFull, "queue %s is full at %s: take some off it, or raise its %s", q.Def.Name, limit, key)
}

// errOthersAhead is for a message that would fit, if it did not have to wait its turn.
func (q *queue) errOthersAhead() error {
	return wire.Errorf(wire.QueueFull, "queue %s is full, and what room it has is for messages that have waited longer: "+
		"take some off it, or raise its max_depth or max_bytes", q.Def.Name)
}

func (q *queue) errMemoryOnly() error {
	return wire.Errorf(wire.NotPersistent, "queue %s holds nothing persistent: send it a message that does not insist on that, or use another queue", q.Def.Name)
}

// keep stages message, whose encoding is in e.encoded, with no check.
func (e *Engine) keep(q *queue, message *wire.Message) index.Place {
	q.lastPut = e.now()
	if q.Depth() == 0 {
		q.movedAt = q.lastPut
	}
	m := index.Entry{
		Size:       uint32(len(e.encoded)),
		Arrived:    uint32(q.lastPut.Unix()),
		ShortType:  index.ShortType(message.Type),
		Persistent: message.Persistent,
	}
	if m.Persistent {
		m.Pos = e.log.AppendBlob(e.encoded).Pos
	} else {
		m.Pos = e.memory.store(e.encoded)
	}
	priority := message.Priority
	if q.kernel != nil {
		priority = 0 // the kernel knows none
	}
	expiry := message.Expiry
	if message.DeadReason != 0 {
		expiry = 0 // a dead letter waits for someone to see it
	}
	e.hasRequests = e.hasRequests || message.InvitesReply
	if message.InvitesReply && q.Def.Usage == config.Transmission {
		q.invites = true
		for _, replyTo := range e.invitedTo(message) {
			e.invite(wayInvitation(q.Def.Name, replyTo))
		}
	}
	return e.state.Stage(q.Queue, priority, m, expiry, message.Cargo)
}

// publishOrDeadLetter finishes a delivery that has nobody to be refused to,
// given the outcome of staging it. An error means that the message must wait.
func (e *Engine) publishOrDeadLetter(staged index.Place, err error, message *wire.Message, destination string, by claimant) error {
	if cause := err; cause != nil && !mustWait(cause) && e.log.Err() == nil {
		message.Destination = destination
		if staged, err = e.stageDeadLetter(message, cause, by); err != nil {
			err = errNotDeadLettered(cause, err)
		}
	}
	if err == nil {
		e.publish(staged)
	}
	return err
}

func errNotDeadLettered(cause, err error) error {
	return fmt.Errorf("%w; and it cannot be dead-lettered: %w", cause, err)
}

func (e *Engine) reserve(size int) error {
	err := e.log.Reserve(size)
	if errors.Is(err, store.ErrFull) {
		return wire.Errorf(wire.NoSpace, "%v", err)
	}
	return err
}

// publish makes a staged message part of the commit.
func (e *Engine) publish(p index.Place) {
	q := watcherOf(e.state.Publish(p))
	q.arrived++
	if len(e.filled) == 0 || e.filled[len(e.filled)-1] != q {
		e.filled = append(e.filled, q)
	}
}

// An outcome is what came of a message that is given back.
type outcome uint8

const (
	unseen   outcome = iota // it was at most fetched ahead
	declined                // a program may have seen it, and did nothing with it
	returned                // a program had it, and stopped in good order
	failed                  // a program backed it out, or died with it
)

// giveBack returns a message in flight to its place. Only a failure can move it aside.
func (e *Engine) giveBack(p index.Place, how outcome) {
	logged, m := e.state.Find(p)
	q := watcherOf(logged)
	q.GiveBack(p.Priority, m)
	q.announceAgain(p)
	if how == declined {
		e.state.Decline(p)
	}
	if how < returned {
		return
	}
	poison := how == failed && q.lastChance(m)
	e.state.CountBackout(p)
	if poison {
		e.moveAside(q, p, q.errThreshold())
	}
}

// stageDeadLetter stages message on the dead-letter queue, whole and with the cause.
func (e *Engine) stageDeadLetter(message *wire.Message, cause error, by claimant) (index.Place, error) {
	q, err := e.deadLetterQueue()
	if err != nil {
		return index.Place{}, err
	}
	return e.stageDeadLetterOn(q, message, cause, by)
}

func (e *Engine) deadLetterQueue() (*queue, error) {
	if q := e.queueNamed(e.state.Catalog.Manager.DeadLetterQueue); q != nil {
		return q, nil
	}
	return nil, wire.Errorf(wire.UnknownObject, "manager %s has no dead_letter_queue", e.state.Catalog.Manager.Name)
}

func (e *Engine) stageDeadLetterOn(q *queue, message *wire.Message, cause error, by claimant) (index.Place, error) {
	if err := putAllowed(q.Def); err != nil {
		return index.Place{}, err
	}
	// A dead letter's time stands still: its Expiry less its DeadTime is what it has left.
	left := message.Expiry - cmp.Or(message.DeadTime, e.now().UnixMicro())
	message.MarkDead(cause, e.env.Now().UnixMicro())
	if message.Expiry != 0 {
		message.Expiry = message.DeadTime + left
	}
	p, err := e.stage(q, message, by)
	if err == nil {
		e.deadLetterLog.Warn().Hex("id", message.ID[:]).Str("destination", message.Destination).
			Str("queue", q.Def.Name).Err(cause).Msg("dead-lettering a message")
	}
	return p, err
}
