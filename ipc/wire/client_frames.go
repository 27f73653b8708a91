package wire

import (
	"time"

	"github.com/bargemq/barge/ipc/codec"
)

// MaxOpen is how many of each kind of thing a connection may have open.
const MaxOpen = 4096

// Persistence is a put's choice of whether its message is logged.
type Persistence uint8

// The choices.
const (
	AsQueue Persistence = iota
	Persistent
	NonPersistent
)

// Put asks to store a message. It is answered by Stored or a failed Done.
type Put struct {
	Request uint64
	Address string
	// Tx, if not 0, is the caller's number for a transaction, which starts
	// with its first use.
	Tx uint64
	// Pipeline, if not 0, ties puts together: after one is refused so are the
	// rest, until a Close of that number. Their order then has no gaps.
	Pipeline    uint64
	Persistence Persistence
	Message     Message
	// Wait is how long to wait for room. Later frames of its pipeline or transaction wait
	// too and, without WaitsAside, all others. A Close of Request ends the wait.
	Wait time.Duration
	// Lifetime, if not 0, is how long until the message expires.
	Lifetime time.Duration
	Number   uint64 // see Ticket; 0 for none
	// Again says that an earlier qmgr may have taken the message, if it is not persistent.
	Again bool
	// Forgiving has a reply treated as a channel's is, for a caller that a refusal would cut off. A temporary
	// queue keeps it though it is persistent, and if that queue has gone it is dead-lettered.
	Forgiving bool

	// Key, if not empty, has the message stored only once for its user and address.
	Key string
	// Delay is how long until the message is due.
	Delay time.Duration
	// ExactPriority says that a priority of 0 does not stand for the queue's default.
	ExactPriority bool
}

// MaxKey is the length of the longest Key.
const MaxKey = 1024

// Needs returns the features without which a manager would ignore something of f's that matters.
func (f *Put) Needs() (features uint64) {
	if f.Key != "" {
		features |= Keys
	}
	if f.Delay != 0 || f.Message.HasLaterFields() && f.Message.Indispensable() != "" {
		features |= Headers
	}
	if f.Message.SupersedeKey() != nil || f.Message.field(tagRetain) != nil {
		features |= Topics
	}
	return features
}

// Lapsed is the Lifetime of a message that has expired already. It is counted, and never offered.
const Lapsed = time.Nanosecond

func (*Put) kind() kind { return kindPut }

// Fields implements codec.Value.
func (f *Put) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Address)
	codec.Int(c, &f.Tx)
	codec.Int(c, &f.Pipeline)
	codec.Int(c, &f.Persistence)
	c.Nested(&f.Message)
	codec.Int(c, &f.Wait)
	codec.Int(c, &f.Lifetime)
	codec.Int(c, &f.Number)
	c.Bool(&f.Again)
	c.Bool(&f.Forgiving)
	if f.Key != "" || f.Delay != 0 || f.ExactPriority || c.More(false) {
		c.String(&f.Key)
		codec.Int(c, &f.Delay)
		c.Bool(&f.ExactPriority)
	}
}

// Stored confirms a Put. Outside a transaction, a persistent message is synced.
type Stored struct {
	Request    uint64
	ID         MessageID
	Persistent bool
	// Duplicate says that an earlier put had the same key, and that this is its message.
	Duplicate bool
	// Unheard says that the message was published, and that no subscription has taken it.
	Unheard bool
	// More counts the later members of a Puts that this answers too. Each has the Next id.
	More uint16
}

func (*Stored) kind() kind { return kindStored }

// Fields implements codec.Value.
func (f *Stored) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.Array(f.ID[:])
	c.Bool(&f.Persistent)
	if f.Duplicate || f.Unheard || f.More != 0 || c.More(false) {
		c.Bool(&f.Duplicate)
	}
	if f.Unheard || f.More != 0 || c.More(false) {
		c.Bool(&f.Unheard)
	}
	if f.More != 0 || c.More(false) {
		codec.Int(c, &f.More)
	}
}

// A Selection narrows a Receive or a Browse to the messages that match all of it.
// Its zero fields match any.
type Selection struct {
	Type     int64 // as msgrcv reads it
	ID       string
	CorrelID string
	Where    string // a selector, in JMS's syntax
}

// Fields implements codec.Value.
func (s *Selection) Fields(c *codec.Codec) {
	codec.Int(c, &s.Type)
	c.String(&s.ID)
	c.String(&s.CorrelID)
	if s.Where != "" || c.More(false) {
		c.String(&s.Where)
	}
}

// Receive starts a stream of Deliveries, which a Done ends. Each message stays
// on the queue, held for this caller, until a Settle or the stream's Close.
type Receive struct {
	Request uint64
	Queue   string
	// Messages and Bytes are the first credit. The last message may overdraw Bytes.
	Messages, Bytes uint32
	// Limit, if not 0, ends the stream with NoMessage after that many.
	Limit uint64
	// NoWait ends the stream with NoMessage when the queue has none to give.
	NoWait bool
	Select Selection
	// MaxBody, if not 0, ends the stream with TooLong at a longer body, which stays.
	MaxBody uint32
	// ForTx says that the messages will be settled in a transaction.
	ForTx bool
	// NoAttachments ends the stream with HasAttachments at a message that has any, which stays.
	NoAttachments bool
}

func (*Receive) kind() kind { return kindReceive }

// Fields implements codec.Value.
func (f *Receive) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Queue)
	codec.Int(c, &f.Messages)
	codec.Int(c, &f.Bytes)
	codec.Int(c, &f.Limit)
	c.Bool(&f.NoWait)
	c.Nested(&f.Select)
	codec.Int(c, &f.MaxBody)
	c.Bool(&f.ForTx)
	c.Bool(&f.NoAttachments)
}

// Delivery carries one message for a Receive or a Browse.
type Delivery struct {
	Request uint64
	// Tag counts a Receive's deliveries from 1. For a Browse it is a cursor.
	Tag      uint64
	Backouts uint16
	Message  []byte // an encoded Message
	// FromKernel says that the message has left a kernel queue, and could only
	// go back at its tail. Such a stream starts with credit for one message, and
	// should be given more only on demand.
	FromKernel bool
	Lifetime   time.Duration // what is left of it, or 0 if the message does not expire
	// Redelivered says that a program may have seen the message before.
	Redelivered bool
	Delay       time.Duration // until the message is due, or 0 if it is
}

func (*Delivery) kind() kind { return kindDelivery }

// Fields implements codec.Value.
func (f *Delivery) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Tag)
	codec.Int(c, &f.Backouts)
	c.Bytes(&f.Message)
	c.Bool(&f.FromKernel)
	codec.Int(c, &f.Lifetime)
	c.Bool(&f.Redelivered)
	if f.Delay != 0 || c.More(false) {
		codec.Int(c, &f.Delay)
	}
}

// OnDemand says that a Receive's next message will not be sent ahead of need. A
// Receive with a Limit of 1 is a demand already.
type OnDemand struct{ Request uint64 }

func (*OnDemand) kind() kind { return kindOnDemand }

// Fields implements codec.Value.
func (f *OnDemand) Fields(c *codec.Codec) { codec.Int(c, &f.Request) }

// Credit lets a Receive deliver more. It has no answer.
type Credit struct {
	Stream          uint64
	Messages, Bytes uint32
	Demand          bool // answers OnDemand: a program has taken all before, and is waiting
	// Drain has the stream give up its credit for messages, with Drained, once the queue has nothing for it.
	// It holds until the next Credit.
	Drain bool
}

func (*Credit) kind() kind { return kindCredit }

// Fields implements codec.Value.
func (f *Credit) Fields(c *codec.Codec) {
	codec.Int(c, &f.Stream)
	codec.Int(c, &f.Messages)
	codec.Int(c, &f.Bytes)
	c.Bool(&f.Demand)
	if f.Drain || c.More(false) {
		c.Bool(&f.Drain)
	}
}

// Drained says that a Receive has given up its credit for so many messages.
type Drained struct {
	Request  uint64
	Messages uint32
}

func (*Drained) kind() kind { return kindDrained }

// Fields implements codec.Value.
func (f *Drained) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Messages)
}

// Settle removes a delivered message, or backs it out. It has no answer: a
// later Flush, Close or End confirms it.
type Settle struct {
	Stream, Tag uint64
	Backout     bool
	Tx          uint64 // if not 0, that transaction's End decides instead
	Number      uint64 // see Ticket; 0 for none
	// Aside, with Backout, moves the message aside as if it had reached its queue's threshold.
	Aside bool
	// Declined, with Backout, counts no backout after all.
	Declined bool
}

func (*Settle) kind() kind { return kindSettle }

// Fields implements codec.Value.
func (f *Settle) Fields(c *codec.Codec) {
	codec.Int(c, &f.Stream)
	codec.Int(c, &f.Tag)
	c.Bool(&f.Backout)
	codec.Int(c, &f.Tx)
	codec.Int(c, &f.Number)
	c.Bool(&f.Aside)
	if f.Declined || c.More(false) {
		c.Bool(&f.Declined)
	}
}

// Close ends a Receive, a pipeline, an upload or a handle, and then acts as Flush. Unsettled
// messages rejoin their queue; those with tags up to Seen count a backout.
type Close struct {
	Request, Stream, Seen uint64
	Disposal              Disposal // for a handle
	// Declined is the last tag that a program may have been offered. Those after Seen count
	// no backout, and say that they are redelivered.
	Declined uint64
	// Failed says that the program has died. With OrderlyClose, only then can a backout move a message aside.
	Failed bool
	// Lost says that nobody knows what came of the declined ones. They still count no backout, but each is
	// shown with one, as after a crash of the manager.
	Lost bool
}

func (*Close) kind() kind { return kindClose }

// Fields implements codec.Value.
func (f *Close) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Stream)
	codec.Int(c, &f.Seen)
	codec.Int(c, &f.Disposal)
	codec.Int(c, &f.Declined)
	c.Bool(&f.Failed)
	if f.Lost || c.More(false) {
		c.Bool(&f.Lost)
	}
}

// End commits or backs out a transaction.
type End struct {
	Request, Tx uint64
	Commit      bool
	Number      uint64 // see Ticket; 0 for none
}

func (*End) kind() kind { return kindEnd }

// Fields implements codec.Value.
func (f *End) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	codec.Int(c, &f.Tx)
	c.Bool(&f.Commit)
	codec.Int(c, &f.Number)
}

// Flush is answered once everything that the caller did before it is synced.
type Flush struct{ Request uint64 }

func (*Flush) kind() kind { return kindFlush }

// Fields implements codec.Value.
func (f *Flush) Fields(c *codec.Codec) { codec.Int(c, &f.Request) }

// Browse asks for copies of the next few messages, and then a Done, which is
// NoMessage at the end of the queue.
type Browse struct {
	Request   uint64
	Queue     string
	After     uint64 // the last Delivery's tag, or 0 to start
	AfterType int64  // the last Delivery's type
	Select    Selection
}

func (*Browse) kind() kind { return kindBrowse }

// Fields implements codec.Value.
func (f *Browse) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Queue)
	codec.Int(c, &f.After)
	codec.Int(c, &f.AfterType)
	c.Nested(&f.Select)
}

// Command carries a request of package admin. Items and a Done answer it.
type Command struct {
	Request uint64
	JSON    []byte
}

func (*Command) kind() kind { return kindCommand }

// Fields implements codec.Value.
func (f *Command) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.Bytes(&f.JSON)
}

// Item is one part of the answer to a Command.
type Item Command

func (*Item) kind() kind { return kindItem }

// Fields implements codec.Value.
func (f *Item) Fields(c *codec.Codec) { (*Command)(f).Fields(c) }
