// Package journal remembers what has lately happened to messages, in a file of bounded size. It has no bodies.
//
// It is an aid to people, and no promise rests on it: it is never synced, so a crash loses its last second or
// so, and it is not replicated or backed up. A message is known by its id when it arrives on a queue, and from
// then on by its seq, which is all that the engine has in memory.
//
// Events gather in blocks, each of which can be read alone. An event leaves out whatever is as it was in the
// last of its kind in that block, so that most take a few bytes:
//
//	kind u8 | changed u8 | seq, less the last (varint) | each field that has changed | an arrival's id
//
// The id is a count of the first bytes that are as before, and then the rest.
package journal

import (
	"encoding/binary"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

// A Kind is what has happened. Its numbers are in the file.
type Kind uint8

// The kinds.
const (
	Arrived    Kind = iota // on a queue
	Keyed                  // Who is the key that it was put with
	Received               // from the partner Who
	Renumbered             // to the seq in Number
	Withdrawn              // its put was backed out
	Delivered              // to the user Who, or to a kernel queue's reader
	BackedOut
	Crossed // to the partner Who
	Sent    // likewise, and it is not persistent, so there is no confirm
	Expired
	Cleared
	Superseded
	Dropped // by a subscription that was at a limit
	Shared  // the arrival is one of those of a message for many. Who is the subscription that feeds its queue
	Skipped // the subscription Who could not take the message for many, which has this seq
	kinds
)

// An Event is one thing that has happened to a message.
type Event struct {
	Kind   Kind
	Seq    uint64
	At     int64 // milliseconds since 1970
	Who    string
	Number uint64 // for an arrival, why it is a dead letter

	// An arrival's. Skipped has Destination and Text too.
	ID          wire.MessageID
	Queue       string
	Destination string
	CorrelID    string
	Text        string // of a dead letter
}

// The bits that say which fields have changed.
const (
	changedAt = 1 << iota
	changedWho
	changedNumber
	changedQueue
	changedDestination
	changedCorrelID
	changedText
)

const (
	blockSize = 32 << 10
	// maxText is the most that is kept of a key, or of a dead letter's explanation. No other text is longer.
	maxText = 300
	// maxEvent is more than one can take.
	maxEvent = 64 + 5*(maxText+2)
	// maxWaiting is how many blocks may wait to be written, after which the oldest is lost.
	maxWaiting = 128
	// hurryAt is how many are written without waiting for more.
	hurryAt = 8
)

// A Journal gathers events. It is used under the engine's lock. A nil one gathers nothing.
type Journal struct {
	open    []byte
	full    [][]byte
	last    [kinds]Event
	pending bool // some event has not been taken
	due     chan<- struct{}
}

// New returns an empty one. It offers due a value when there is first something to take, and again when there is much.
func New(due chan<- struct{}) *Journal { return &Journal{due: due} }

// Arrived notes a message that has been staged.
func (j *Journal) Arrived(seq uint64, at int64, queue string, m *wire.Message) {
	if j == nil {
		return
	}
	last, mask := j.begin(Arrived, seq, at, m.User, uint64(m.DeadReason))
	j.text(mask, changedQueue, &last.Queue, queue)
	j.text(mask, changedDestination, &last.Destination, m.Destination)
	if string(m.CorrelID) != last.CorrelID {
		j.text(mask, changedCorrelID, &last.CorrelID, string(m.CorrelID))
	}
	j.text(mask, changedText, &last.Text, m.DeadText)
	same := 0
	if [16]byte(m.ID[:]) == [16]byte(last.ID[:]) {
		same = 16
	}
	for same < len(m.ID) && m.ID[same] == last.ID[same] {
		same++
	}
	j.open = append(j.open, byte(same))
	j.open = append(j.open, m.ID[same:]...)
	last.ID = m.ID
}

// Skipped notes that a subscription has lost a message that others may have got.
func (j *Journal) Skipped(seq uint64, at int64, subscription, destination string, cause error) {
	if j == nil {
		return
	}
	last, mask := j.begin(Skipped, seq, at, subscription, 0)
	j.text(mask, changedDestination, &last.Destination, destination)
	j.text(mask, changedText, &last.Text, cause.Error())
}

// Note notes an event of any other kind.
func (j *Journal) Note(kind Kind, seq uint64, at int64, who string) {
	if j != nil {
		j.begin(kind, seq, at, who, 0)
	}
}

// Renumbered notes that a message has taken another seq.
func (j *Journal) Renumbered(from, to uint64) {
	if j != nil && from != to {
		j.begin(Renumbered, from, 0, "", to)
	}
}

// begin adds what every event has. It returns the last of its kind, and where its bits are.
func (j *Journal) begin(kind Kind, seq uint64, at int64, who string, number uint64) (last *Event, mask int) {
	if !j.pending || len(j.open) > blockSize-headerSize-maxEvent {
		j.makeRoom()
	}
	last = &j.last[kind]
	mask = len(j.open) + 1
	j.open = append(j.open, byte(kind), 0)
	j.open = binary.AppendVarint(j.open, int64(seq-last.Seq))
	last.Seq = seq
	if at != last.At {
		j.open[mask] |= changedAt
		j.open = binary.AppendVarint(j.open, at-last.At)
		last.At = at
	}
	j.text(mask, changedWho, &last.Who, who)
	if number != last.Number {
		j.open[mask] |= changedNumber
		j.open = binary.AppendUvarint(j.open, number)
		last.Number = number
	}
	return last, mask
}

func (j *Journal) text(mask int, bit byte, last *string, now string) {
	if now != *last {
		j.changeText(mask, bit, now)
		*last = now
	}
}

// Clip returns as much of a text as a Journal keeps.
func Clip(text string) string { return text[:min(len(text), maxText)] }

func (j *Journal) changeText(mask int, bit byte, now string) {
	now = Clip(now)
	j.open[mask] |= bit
	j.open = binary.AppendUvarint(j.open, uint64(len(now)))
	j.open = append(j.open, now...)
}

// spareBlocks keeps a busy journal from being the cause of collections.
var spareBlocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

func (j *Journal) makeRoom() {
	if len(j.open) > blockSize-headerSize-maxEvent {
		j.full = append(j.full[max(len(j.full)+1-maxWaiting, 0):], j.open)
		j.open = spareBlocks.Get().(*[blockSize]byte)[:0]
		j.last = [kinds]Event{}
	}
	if !j.pending || len(j.full) >= hurryAt {
		j.pending = true
		select {
		case j.due <- struct{}{}:
		default:
		}
	}
}

// A Batch is the blocks that have filled, and the one that has not, which is taken again when it has more.
type Batch struct {
	full [][]byte
	open []byte
}

// Take returns what is yet to be written.
func (j *Journal) Take() (b Batch) {
	if j.pending {
		b = Batch{j.full, j.open}
	}
	j.full = nil
	j.pending = false
	return b
}
