package engine

import (
	"time"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/store"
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

func (b Bridge) place(seq uint64) place { return place{queue: b.q.id, seq: seq} }

// read returns false if the log has failed.
func (b Bridge) read(m *entry) (Feeding, bool) {
	content, ok := b.e.content(m)
	if !ok {
		return Feeding{}, false
	}
	message := b.e.peek(content)
	feeding := Feeding{Seq: m.seq, ID: message.ID, Persistent: m.persistent, Message: sysv.NewMessage(message.Type, message.Body)}
	if at := b.e.expiryOf(b.place(m.seq)); at != 0 {
		feeding.Expiry = b.e.callerTime(time.UnixMicro(at))
	}
	return feeding, true
}

func (b Bridge) hold(p place, m *entry) (Feeding, bool) {
	feeding, ok := b.read(m)
	if ok {
		b.e.setState(b.q, p, m, held)
	}
	return feeding, ok
}

// Feed returns the next messages to send, and the commit to sync before that.
// The feeder has sent or returned all that it was given before.
func (b Bridge) Feed() (batch []Feeding, after store.Index) {
	for bytes := 0; len(batch) < feedMessages && bytes < feedBytes && b.q.count[available] > 0; {
		feeding, ok := b.hold(b.q.next())
		if !ok {
			break
		}
		batch, bytes = append(batch, feeding), bytes+len(feeding.Message)
	}
	b.q.feeding = len(batch) > 0
	return batch, b.q.filledBy
}

// FedBefore holds, and passes to each, the messages up to a seq, which an
// earlier run had sent.
func (b Bridge) FedBefore(last uint64, each func(Feeding)) {
	for p, m := b.q.next(); m != nil && m.seq <= last; p, m = b.q.next() {
		feeding, ok := b.hold(p, m)
		if !ok {
			return
		}
		each(feeding)
	}
}

// Waiting returns how many messages have yet to be given to the feeder, and the first.
func (b Bridge) Waiting() (count int64, first Feeding) {
	if _, m := b.q.next(); m != nil {
		if first, ok := b.read(m); ok {
			return b.q.count[available], first
		}
	}
	return 0, first
}

// Return gives back held messages, to be fed later or again.
func (b Bridge) Return(seqs ...uint64) {
	b.q.feeding = false
	for _, seq := range seqs {
		b.e.giveBack(b.place(seq), unseen)
	}
}

// Forget deletes held messages.
func (b Bridge) Forget(seqs ...uint64) {
	for _, seq := range seqs {
		b.e.remove(b.place(seq))
	}
	b.e.commit()
}

// Expire deletes a held message whose time came before it could be sent.
func (b Bridge) Expire(seq uint64) {
	b.q.expired++
	b.Forget(seq)
}

// Reject dead-letters a held message that the kernel will no longer take.
func (b Bridge) Reject(seq uint64, cause error) error {
	var message wire.Message
	if err := b.e.load(b.place(seq), &message); err != nil {
		return err
	}
	if err := b.e.publishOrDeadLetter(place{}, cause, &message, b.q.def.Name, claimant{exchange: true}); err != nil {
		return err
	}
	b.Forget(seq)
	return nil
}
