package wire

import (
	"crypto/sha256"
	"time"

	"github.com/bargemq/barge/ipc/codec"
)

// Fragment carries the start of something long, so that a cut loses little of it. The rest
// comes in a Part with an Offset or, for a message, in a Batch that Continues.
// The receiver keeps one unfinished chunk and one unfinished message, between connections too.
type Fragment struct {
	Cargo, Index uint64 // as a Part's; 0 for a message
	Offset       int
	Data         []byte
}

func (*Fragment) kind() kind { return kindFragment }

// Fields implements codec.Value.
func (f *Fragment) Fields(c *codec.Codec) {
	codec.Int(c, &f.Cargo)
	codec.Int(c, &f.Index)
	codec.Int(c, &f.Offset)
	c.Bytes(&f.Data)
}

// A Prefix identifies the start of an encoded message.
type Prefix struct {
	Length int
	SHA256 [32]byte
}

// PrefixOf returns the Prefix that is all of data.
func PrefixOf(data []byte) Prefix {
	if len(data) == 0 {
		return Prefix{}
	}
	return Prefix{len(data), sha256.Sum256(data)}
}

// Begins reports whether message starts with p, and goes on after it.
func (p Prefix) Begins(message []byte) bool {
	return p.Length > 0 && p.Length < len(message) && PrefixOf(message[:p.Length]) == p
}

// Fields implements codec.Value.
func (p *Prefix) Fields(c *codec.Codec) {
	codec.Int(c, &p.Length)
	if p.Length == 0 {
		p.SHA256 = [32]byte{}
		return
	}
	c.Array(p.SHA256[:])
}

// Backlog is the sender's word on what it has yet to send, so that both ends notice a stall.
type Backlog struct {
	Messages int64
	Idle     time.Duration // since any of it last moved
	// Paused says why none of it can move, if every message waits for room that was declared.
	Paused string
}

func (*Backlog) kind() kind { return kindBacklog }

// Fields implements codec.Value.
func (f *Backlog) Fields(c *codec.Codec) {
	codec.Int(c, &f.Messages)
	codec.Int(c, &f.Idle)
	c.String(&f.Paused)
}

// An Offer is what one qmgr tells the other as a link begins. A released one tells nothing.
type Offer struct {
	Features uint64
	ByQueue  bool   // this end has order = "queue"
	Run      uint64 // differs with each start of qmgr, and so between a manager and its clone
	// Namesake says that two managers have lately used the other end's name on this channel.
	Namesake bool
}

// Fields implements codec.Value.
func (o *Offer) Fields(c *codec.Codec) {
	codec.Int(c, &o.Features)
	c.Bool(&o.ByQueue)
	codec.Int(c, &o.Run)
	c.Bool(&o.Namesake)
}
