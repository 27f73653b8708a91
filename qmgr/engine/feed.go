package engine

import (
	"time"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Messages for a kernel queue wait on the engine's queue of that name. The feeder
// holds each from when it sends it until it has seen it leave the kernel.
//
// Invariant: persistent messages are fed in order of seq, so one number says
// which have been.

// What the feeder is given at once, at most. The last message may overdraw the bytes.
const (
	feedMessages = 256
	feedBytes    = 128 << 10
)

// A Feeding is a message that the feeder holds.
type Feeding struct {
	Seq        uint64
	ID         wire.MessageID
	Persistent bool
	Message    sysv.Message
	Expiry     time.Time // zero if it has none
}

func (b Bridge) place(seq uint64) index.Place { return b.q.Place(0, seq) }

// read returns false if the log has failed.
func (b Bridge) read(m *index.Entry) (Feeding, bool) {
	content, ok := b.e.queues.Content(m)
	if !ok {
		return Feeding{}, false
	}
	message := b.e.queues.Peek(content)
	feeding := Feeding{Seq: m.Seq, ID: message.ID, Persistent: m.Persistent, Message: sysv.NewMessage(message.Type, message.Body)}
	if at := b.e.state.ExpiryOf(b.place(m.Seq)); at != 0 {
		feeding.Expiry = b.e.queues.CallerTime(time.UnixMicro(at))
	}
	return feeding, true
}

func (b Bridge) hold(p index.Place, m *index.Entry) (Feeding, bool) {
	feeding, ok := b.read(m)
	if ok {
		b.q.Take(p.Priority, m)
	}
	return feeding, ok
}

// Feed returns the next messages to send, and the commit to sync before that.
// The feeder has sent or returned all that it was given before.
func (b Bridge) Feed() (batch []Feeding, after store.Index) {
	if len(b.q.Purges) > 0 {
		return nil, 0 // their end wakes the feeder
	}
	for bytes := 0; len(batch) < feedMessages && bytes < feedBytes && b.q.Count[index.Available] > 0; {
		feeding, ok := b.hold(b.q.Next())
		if !ok {
			break
		}
		batch, bytes = append(batch, feeding), bytes+len(feeding.Message)
	}
	b.q.feeding = len(batch) > 0
	return batch, b.q.FilledBy()
}

// FedBefore holds, and passes to each, the messages up to a seq, which an
// earlier run had sent.
func (b Bridge) FedBefore(last uint64, each func(Feeding)) {
	for p, m := b.q.Next(); m != nil && m.Seq <= last; p, m = b.q.Next() {
		feeding, ok := b.hold(p, m)
		if !ok {
			return
		}
		each(feeding)
	}
}

// Waiting returns how many messages have yet to be given to the feeder, and the first.
func (b Bridge) Waiting() (count int64, first Feeding) {
	if _, m := b.q.Next(); m != nil {
		if first, ok := b.read(m); ok {
			return b.q.Count[index.Available], first
		}
	}
	return 0, first
}

// Return gives back held messages, to be fed later or again.
func (b Bridge) Return(seqs ...uint64) {
	b.q.feeding = false
	for _, seq := range seqs {
		b.e.queues.GiveBack(b.place(seq), queues.Unseen)
	}
}

// Forget deletes held messages.
func (b Bridge) Forget(seqs ...uint64) {
	for _, seq := range seqs {
		b.e.queues.Note(journal.Delivered, b.place(seq), "")
		b.e.state.Remove(b.place(seq))
	}
	b.e.queues.Commit()
}

// Delivered is Forget for messages that programs have taken from the kernel.
func (b Bridge) Delivered(seqs ...uint64) {
	for _, seq := range seqs {
		b.e.queues.Consume(b.place(seq), "")
	}
	b.e.queues.Commit()
}

// Expire deletes a held message whose time came before it could be sent.
func (b Bridge) Expire(seq uint64) {
	b.e.queues.Expire(b.q.Live, b.place(seq))
	b.e.queues.Commit()
}

// Reject dead-letters a held message that the kernel will no longer take.
func (b Bridge) Reject(seq uint64, cause error) error {
	var message wire.Message
	if err := b.e.queues.Load(b.place(seq), &message); err != nil {
		return err
	}
	err := b.e.queues.PublishOrDeadLetter(index.Place{}, cause, &message, b.q.Def.Name, queues.Mover())
	if err != nil {
		return err
	}
	b.Forget(seq)
	return nil
}
