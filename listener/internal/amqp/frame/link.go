package frame

import (
	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// A SendMode says whether a link's sender settles its messages as it sends them.
type SendMode uint8

// The modes.
const (
	Unsettled SendMode = iota
	Settled
	Mixed
)

// Attach begins a link.
type Attach struct {
	Name     string
	Handle   uint32
	Receives bool // its role
	SendMode SendMode
	// SettlesSecond says that the receiver waits for the sender to settle.
	SettlesSecond  bool
	Source, Target codec.Value
	DeliveryCount  uint32
	Desired        codec.Value
}

// ReadAttach reads one.
func ReadAttach(f *codec.Fields) (a Attach, err error) {
	a.Name = string(f.Require().Text())
	a.Handle = f.Require().Uint(0)
	a.Receives = f.Require().Bool()
	a.SendMode = SendMode(min(f.Uint(uint32(Mixed)), uint32(Mixed)))
	a.SettlesSecond = f.Uint(0) != 0
	a.Source = f.Next()
	a.Target = f.Next()
	f.Skip(2)
	a.DeliveryCount = f.Uint(0)
	f.Skip(2)
	a.Desired = f.Next()
	return a, Malformed(f.Err)
}

func (a Attach) encode(e *codec.Encoder) {
	e.List(codec.Attach)
	e.String(a.Name)
	e.Uint(a.Handle)
	e.Bool(a.Receives)
	e.Number(codec.Ubyte, uint64(a.SendMode))
	if a.SettlesSecond {
		e.Number(codec.Ubyte, 1)
	} else {
		e.Number(codec.Ubyte, 0)
	}
	e.Value(a.Source)
	e.Value(a.Target)
	if !a.Receives {
		e.Nulls(2)
		e.Uint(a.DeliveryCount)
	}
	e.End()
}

// Detach ends a link. Unless it is Closed, a durable subscription stays.
type Detach struct {
	Handle uint32
	Closed bool
	Err    error
}

// ReadDetach reads one, but for its error.
func ReadDetach(f *codec.Fields) (d Detach, err error) {
	d.Handle = f.Require().Uint(0)
	d.Closed = f.Bool()
	return d, Malformed(f.Err)
}

func (d Detach) encode(e *codec.Encoder) {
	e.List(codec.Detach)
	e.Uint(d.Handle)
	e.Bool(d.Closed)
	encodeError(e, d.Err)
	e.End()
}

// A Terminus is a link's source, its target, or the coordinator of transactions.
type Terminus struct {
	Kind         codec.Descriptor
	Address      string
	Durable      bool
	Dynamic      bool
	Capabilities codec.Value

	// These are only a source's.
	Copies         bool
	Filters        codec.Value
	DefaultOutcome codec.Value
}

// ReadTerminus reads one. Null is of no kind.
func ReadTerminus(v codec.Value) (t Terminus, err error) {
	f := v.Fields()
	t.Kind = f.Of
	if t.Kind != codec.Coordinator {
		t.Address = string(f.Text())
		t.Durable = f.Uint(0) != 0
		f.Skip(2)
		t.Dynamic = f.Bool()
		f.Skip(1)
	}
	if t.Kind == codec.Source {
		t.Copies = string(f.Text()) == "copy"
		t.Filters = f.As(codec.MapKind)
		t.DefaultOutcome = f.Next()
		f.Skip(1)
	}
	t.Capabilities = f.Next()
	return t, Malformed(f.Err)
}

// Encode returns a source or a target as a field of an Attach.
func (t Terminus) Encode() codec.Value {
	const unsettledState = 2
	var e codec.Encoder
	e.List(t.Kind)
	e.String(t.Address)
	if t.Durable {
		e.Uint(unsettledState)
		e.Symbol("never")
	} else {
		e.Uint(0)
		e.Symbol("link-detach")
	}
	e.Null()
	e.Bool(t.Dynamic)
	e.Null()
	if t.Kind == codec.Source {
		e.Null()
		e.Value(t.Filters)
		e.Value(t.DefaultOutcome)
		e.Null()
	}
	e.Value(t.Capabilities)
	e.End()
	return e.Bytes
}

// LocalCoordinator returns the target that Barge is for transactions.
func LocalCoordinator() codec.Value {
	var e codec.Encoder
	e.List(codec.Coordinator)
	e.Symbols("amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn")
	e.End()
	return e.Bytes
}
