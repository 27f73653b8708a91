package wire

import (
	"encoding/binary"

	"github.com/bargemq/barge/ipc/codec"
)

// A client may number its Puts, Settles and commits, rising from 1 on each
// connection. The manager records which numbers took effect, in the same commit
// as the effect. If the connection breaks, the client shows its Ticket on the
// next one, and learns what became of the requests that had no answer.

// A Ticket identifies one connection as a producer.
type Ticket struct {
	Secret [16]byte
	Prefix [16]byte // of the ids of its messages
	// Run differs with each start of qmgr, and Since counts the producers that came
	// before. They tell one that did nothing from one that has been forgotten.
	Run, Since uint64
}

// Fields implements codec.Value.
func (t *Ticket) Fields(c *codec.Codec) {
	c.Array(t.Secret[:])
	c.Array(t.Prefix[:])
	codec.Int(c, &t.Run)
	codec.Int(c, &t.Since)
}

// IDOf returns the id of the message that the Put with a number stores.
func (t *Ticket) IDOf(number uint64) (id MessageID) {
	binary.BigEndian.PutUint64(id[copy(id[:], t.Prefix[:]):], number)
	return id
}

// Next returns the id for the number after id's.
func (id MessageID) Next() MessageID {
	number := id[len(Ticket{}.Prefix):]
	binary.BigEndian.PutUint64(number, binary.BigEndian.Uint64(number)+1)
	return id
}

// MaxRuns is how many unbroken runs of numbers are remembered. Each refusal breaks one.
const MaxRuns = 16

// MaxRunsAside is how many are remembered while a put waits aside, which breaks one too.
const MaxRunsAside = 4096

// A Run is the numbers from First to Last.
type Run struct{ First, Last uint64 }

// A History says which numbers took effect.
type History struct {
	Runs      []Run
	Forgotten uint64 // nothing is known of the numbers up to this
}

// Fields implements codec.Value.
func (h *History) Fields(c *codec.Codec) {
	codec.List(c, &h.Runs, MaxRunsAside, func(c *codec.Codec, r *Run) {
		codec.Int(c, &r.First)
		codec.Int(c, &r.Last)
	})
	codec.Int(c, &h.Forgotten)
}

// Has reports whether number is known to have taken effect.
func (h *History) Has(number uint64) bool {
	for _, r := range h.Runs {
		if r.First <= number && number <= r.Last {
			return true
		}
	}
	return false
}

// Recall ends the connection that had a Ticket, if it is still there, and asks what it did.
type Recall struct {
	Request uint64
	Ticket  Ticket
}

func (*Recall) kind() kind { return kindRecall }

// Fields implements codec.Value.
func (f *Recall) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.Nested(&f.Ticket)
}

// Recalled answers a Recall.
type Recalled struct {
	Request uint64
	History History
	// Restarted says that History may lack what touched no persistent message.
	Restarted bool
}

func (*Recalled) kind() kind { return kindRecalled }

// Fields implements codec.Value.
func (f *Recalled) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.Nested(&f.History)
	c.Bool(&f.Restarted)
}

// Forget says that a Ticket will not be recalled again. It has no answer.
// With OrderlyClose and the connection's own, it also says that the end which follows is orderly.
type Forget struct{ Secret [16]byte }

func (*Forget) kind() kind { return kindForget }

// Fields implements codec.Value.
func (f *Forget) Fields(c *codec.Codec) { c.Array(f.Secret[:]) }
