package wire

import (
	"time"

	"github.com/bargemq/barge/ipc/codec"
)

// After Hello and Welcome, a channel's frames pass in this order. The two
// chanmgr processes carry them between the two qmgr processes.
//
//	sending qmgr            chanmgr ⇄ chanmgr            receiving qmgr
//	    ←── Attach ───────────┤
//	    ─── Open ─────────────────────────┼─── Attach ───────→
//	    ←────────────────────────────────────── Opened ───────
//	    ─── Resumed ─────────────────────────────────────────→
//	    ─── Batch, Part, … ──────────────────────────────────→
//	    ←────────────────────────────────────── Confirm ──────
//	    ─── Finish ──────────────────────────────────────────→
//	    ←────────────────────────────── Confirm, Final ───────

const (
	// MaxBatch is the most messages in a Batch.
	MaxBatch = 1024
	// Window is the most that may be sent and not yet taken, in the units of Cost.
	// The last message may overdraw it.
	Window = 2 << 20
)

// Cost is how much of the Window an encoded message, or a chunk, uses.
func Cost(message []byte) uint64 { return uint64(len(message)) + 256 }

// A StoreID tells a manager's data from that of another with the same name.
// A backup keeps it.
type StoreID [16]byte

// A Position is a persistent message's place on a channel. The random id of the
// connection that assigned it tells it from an equal number in another history.
type Position struct {
	Number, Connection uint64
}

// Fields implements codec.Value.
func (p *Position) Fields(c *codec.Codec) {
	codec.Int(c, &p.Number)
	codec.Int(c, &p.Connection)
}

// Attach binds a chanmgr's connection to one partner's sequence state, and
// fences the connection that had it before.
type Attach struct {
	Partner      string
	Store        StoreID // the sender's; set at the receiving end
	MaxBandwidth int64   // as agreed; set at the sending end
	// These are the Open's, at the receiving end.
	Offer   Offer
	Backlog Backlog
}

func (*Attach) kind() kind { return kindAttach }

// Fields implements codec.Value.
func (f *Attach) Fields(c *codec.Codec) {
	c.String(&f.Partner)
	c.Array(f.Store[:])
	codec.Int(c, &f.MaxBandwidth)
	c.Nested(&f.Offer)
	c.Nested(&f.Backlog)
}

// Open asks the receiver where it stands.
type Open struct {
	Store   StoreID
	Offer   Offer
	Backlog Backlog
}

func (*Open) kind() kind { return kindOpen }

// Fields implements codec.Value.
func (f *Open) Fields(c *codec.Codec) {
	c.Array(f.Store[:])
	c.Nested(&f.Offer)
	c.Nested(&f.Backlog)
}

// Opened is the receiver's synced state.
type Opened struct {
	Store    StoreID
	Last     Position
	Sender   StoreID // the store that Last came from
	Partials []Partial
	Offer    Offer
	// Kept is the start of a message that an earlier connection brought in fragments.
	Kept Prefix
	// Progress rises whenever the receiver gets further than it has been. A restart sets it to 0.
	Progress uint64
	Recovery Recovery
}

// A Recovery is what a receiver asks of its sender, if it has been restored.
type Recovery struct {
	Replay bool // send again what it lacks
	Resend bool // send what is in doubt, rather than hold
	// Accepted is the LostAt of a loss that its operator has accepted.
	Accepted uint64
}

// Fields implements codec.Value.
func (r *Recovery) Fields(c *codec.Codec) {
	c.Bool(&r.Replay)
	c.Bool(&r.Resend)
	codec.Int(c, &r.Accepted)
}

func (*Opened) kind() kind { return kindOpened }

// Fields implements codec.Value.
func (f *Opened) Fields(c *codec.Codec) {
	c.Array(f.Store[:])
	f.Last.Fields(c)
	c.Array(f.Sender[:])
	codec.List(c, &f.Partials, MaxPartials, func(c *codec.Codec, p *Partial) {
		codec.Int(c, &p.Cargo)
		codec.Int(c, &p.Chunks)
	})
	c.Nested(&f.Offer)
	c.Nested(&f.Kept)
	codec.Int(c, &f.Progress)
	c.Nested(&f.Recovery)
}

// Resumed says that the sender has settled what was in doubt, and will send. It also answers a Return.
type Resumed struct {
	// Lost counts the confirmed messages that the receiver lacks for good. LostAt tells that loss from another.
	Lost, LostAt uint64
}

func (*Resumed) kind() kind { return kindResumed }

// Fields implements codec.Value.
func (f *Resumed) Fields(c *codec.Codec) {
	if *f != (Resumed{}) || c.Decoding() {
		codec.Int(c, &f.Lost)
		codec.Int(c, &f.LostAt)
	}
}

// Batch carries messages. The persistent ones take positions from First on.
type Batch struct {
	Follows  Position // must be the receiver's last
	First    Position
	Messages [][]byte // each an encoded Message
	// Now is the sender's clock, so that an expiry crosses as the time remaining.
	Now int64
	// Continues says that the first message is the rest of one whose fragments have come.
	Continues bool
	// Again says that the receiver may have had the messages before it was restored.
	Again bool
}

func (*Batch) kind() kind { return kindBatch }

// Fields implements codec.Value.
func (f *Batch) Fields(c *codec.Codec) {
	f.Follows.Fields(c)
	f.First.Fields(c)
	codec.List(c, &f.Messages, MaxBatch, (*codec.Codec).Bytes)
	codec.Int(c, &f.Now)
	if f.Continues || f.Again || c.Decoding() {
		c.Bool(&f.Continues)
		c.Bool(&f.Again)
	}
}

// Confirm reports what the receiver has synced.
type Confirm struct {
	Last   Position
	Taken  uint64 // the Cost of all messages taken on this connection
	Paused string // why the next message cannot be taken yet, if it cannot
	// Crowded says that unfinished cargoes have filled the disk, and should come one at a time.
	Crowded bool
	// Stopping asks for a Finish. Final answers one: nothing more will be taken.
	Stopping, Final bool
	Progress        uint64 // as in Opened
}

func (*Confirm) kind() kind { return kindConfirm }

// Fields implements codec.Value.
func (f *Confirm) Fields(c *codec.Codec) {
	f.Last.Fields(c)
	codec.Int(c, &f.Taken)
	c.String(&f.Paused)
	c.Bool(&f.Crowded)
	c.Bool(&f.Stopping)
	c.Bool(&f.Final)
	codec.Int(c, &f.Progress)
}

// Finish says that no more will be sent, so that the link can end with nothing in doubt.
type Finish struct{}

func (*Finish) kind() kind { return kindFinish }

// Fields implements codec.Value.
func (*Finish) Fields(*codec.Codec) {}

// Heartbeat keeps an idle link from looking dead, and times it.
type Heartbeat struct {
	// Sent is by its sender's clock. Echo is the last Sent that that has heard, Held ago.
	Sent, Echo, Held time.Duration
	Ask              bool   // for another at once
	Stalled          string // why the receiver is confirming nothing, if it cannot say so itself
}

func (*Heartbeat) kind() kind { return kindHeartbeat }

// Fields implements codec.Value.
func (f *Heartbeat) Fields(c *codec.Codec) {
	codec.Int(c, &f.Sent)
	codec.Int(c, &f.Echo)
	codec.Int(c, &f.Held)
	c.Bool(&f.Ask)
	c.String(&f.Stalled)
}
