package wire

import "github.com/bargemq/barge/ipc/codec"

// Access is a set of things that a handle is for.
type Access uint8

// The kinds of access.
const (
	ToDeliver Access = 1 << iota
	ToFetch
	ToFetchAlone
	ToBrowse

	AnyAccess = ToDeliver | ToFetch | ToFetchAlone | ToBrowse
)

// OpenQueue asks for a Handle, which a Close of Request gives up. A Done refuses
// it, or ends it later.
//
// On a queue in notice mode, a handle that is for more than delivering takes
// Credit. It is then sent a Delivery for each message, with no body or cargo.
type OpenQueue struct {
	Request uint64
	// Queue, if it is a model, has a dynamic queue made from it.
	Queue  string
	Access Access
	// As names the dynamic queue. A * at its end is replaced by something unique.
	As string
	// ForReplies makes a temporary queue for the replies from Queue, and needs no model.
	// With no Queue, the right to deliver anywhere is enough.
	ForReplies bool

	// If Queue is the address of a pattern of topics, the handle is a subscription's. As is then its name, by
	// which others may share it, and the Handle has the address of its messages.

	// Durable has the subscription stay until a Close deletes it. Otherwise it goes with its last handle.
	Durable bool
	// Where is the subscription's selector.
	Where string
}

func (*OpenQueue) kind() kind { return kindOpenQueue }

// Fields implements codec.Value.
func (f *OpenQueue) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Queue)
	codec.Int(c, &f.Access)
	c.String(&f.As)
	c.Bool(&f.ForReplies)
	if f.Durable || f.Where != "" || c.More(false) {
		c.Bool(&f.Durable)
		c.String(&f.Where)
	}
}

// Handle grants an OpenQueue.
type Handle struct {
	Request   uint64
	Queue     string
	Temporary bool // the queue will go with this handle
	Notices   bool
}

func (*Handle) kind() kind { return kindHandle }

// Fields implements codec.Value.
func (f *Handle) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.Queue)
	c.Bool(&f.Temporary)
	c.Bool(&f.Notices)
}

// A Disposal is what becomes of a dynamic queue when a handle is closed. If it is
// refused, the handle stays open.
type Disposal uint8

// The disposals.
const (
	Keep Disposal = iota
	DeleteIfEmpty
	PurgeAndDelete
)

// Claim asks for an id that no other connection of the same user has, and gives up any earlier one.
// An empty one only gives up. A Done answers it.
type Claim struct {
	Request  uint64
	ClientID string
}

func (*Claim) kind() kind { return kindClaim }

// Fields implements codec.Value.
func (f *Claim) Fields(c *codec.Codec) {
	codec.Int(c, &f.Request)
	c.String(&f.ClientID)
}
