package engine

import (
	"errors"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
)

// A message's life: stage, publish, hold, and then remove or giveBack. Only what
// concerns a committed persistent message reaches the log.

// stage stores message on q, where nobody can see it yet.
func (e *Engine) stage(q *queue, message *wire.Message) (place, error) {
	if length := message.Length(); length > int(q.def.MaxLength) {
		return place{}, wire.Errorf(wire.TooLong, "the message is %d bytes and queue %s takes at most %d: send less, or raise its max_length",
			length, q.def.Name, q.def.MaxLength)
	}
	if q.full() {
		return place{}, wire.Errorf(wire.QueueFull, "queue %s is full at %d messages: take some off it, or raise its max_depth", q.def.Name, q.def.MaxDepth)
	}
	e.encoded = e.codec.Append(e.encoded[:0], message)
	m := entry{
		seq: e.lastSeq + 1, size: uint32(len(e.encoded)), arrived: uint32(e.env.Now().Unix()),
		state: uncommitted, persistent: message.Persistent,
	}
	switch {
	case m.persistent:
		if err := e.reserve(len(e.encoded)); err != nil {
			return place{}, err
		}
		m.pos = e.log.AppendBlob(e.encoded).Pos
	case e.memory.fits(e.encoded):
		m.pos = e.memory.store(e.encoded)
	default:
		return place{}, wire.Errorf(wire.NoMemory, "non-persistent messages have filled their %d MiB: take some off their queues, or put persistent ones", maxMemory>>20)
	}
	e.insert(q, message.Priority, m)
	return place{q.id, message.Priority, m.seq}, nil
}

func (e *Engine) reserve(size int) error {
	err := e.log.Reserve(size)
	if errors.Is(err, store.ErrFull) {
		return wire.Errorf(wire.NoSpace, "%v", err)
	}
	return err
}

// publish makes a staged message part of the commit.
func (e *Engine) publish(p place) {
	m := e.entryAt(p)
	e.setState(p, m, available)
	if q := e.queueByID[p.queue]; len(e.filled) == 0 || e.filled[len(e.filled)-1] != q {
		e.filled = append(e.filled, q)
	}
	if m.persistent {
		e.op.put = opPut{p, *m}
		e.note(&e.op.put)
	}
}

// remove deletes a message, whatever its state.
func (e *Engine) remove(p place) {
	if m, _ := e.drop(p); m.logged() {
		e.op.remove.place = p
		e.note(&e.op.remove)
	}
}

// giveBack returns a held message to its place. If a program saw it, that is a backout.
func (e *Engine) giveBack(p place, seen bool) {
	m := e.entryAt(p)
	e.setState(p, m, available)
	if !seen {
		return
	}
	if backout := (&opBackout{p}); m.persistent {
		e.do(backout)
	} else {
		_ = backout.apply(e) // the entry is in hand
	}
}

// stageDeadLetter stages message on the dead-letter queue, whole and with the cause.
func (e *Engine) stageDeadLetter(message *wire.Message, cause error) (place, error) {
	q := e.queues[e.catalog.Manager.DeadLetterQueue]
	if q == nil {
		return place{}, wire.Errorf(wire.UnknownObject, "manager %s has no dead_letter_queue", e.catalog.Manager.Name)
	}
	message.MarkDead(cause, e.env.Now().UnixMicro())
	p, err := e.stage(q, message)
	if err == nil {
		e.deadLetterLog.Warn().Hex("id", message.ID[:]).Str("destination", message.Destination).
			Str("queue", q.def.Name).Err(cause).Msg("dead-lettering a message")
	}
	return p, err
}
