package frame

import (
	"math"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// ownWindow is both of Barge's session windows. Links' credit and the socket are what hold a client back.
const ownWindow = math.MaxInt32

// Begin begins a session. Barge only ever answers one, and counts its transfers from 0.
type Begin struct {
	Channel        uint16 // in an answer
	NextOutgoingID uint32
	IncomingWindow uint32
	HandleMax      uint32
}

// ReadBegin reads one.
func ReadBegin(f *codec.Fields) (b Begin, err error) {
	if f.Next() != nil {
		return b, Errorf(IllegalState, "a begin answers one that Barge did not send: leave out remote-channel")
	}
	b.NextOutgoingID = f.Require().Uint(0)
	b.IncomingWindow = f.Require().Uint(0)
	return b, Malformed(f.Err)
}

func (b Begin) encode(e *codec.Encoder) {
	e.List(codec.Begin)
	e.Number(codec.Ushort, uint64(b.Channel))
	e.Uint(0)
	e.Uint(ownWindow)
	e.Uint(ownWindow)
	e.Uint(b.HandleMax)
	e.End()
}

// End ends a session.
type End struct{ Err error }

func (end End) encode(e *codec.Encoder) {
	e.List(codec.End)
	encodeError(e, end.Err)
	e.End()
}

// Flow gives a session's window and, if it is OfLink, a link's credit.
type Flow struct {
	NextIncomingID, NextOutgoingID uint32
	IncomingWindow                 uint32 // only a client's

	OfLink                bool
	Handle                uint32
	DeliveryCount, Credit uint32
	Drain, Echo           bool
	// Transactional says that the link's messages are to be acquired in a transaction.
	Transactional bool
}

// ReadFlow reads one. The counts that it may leave out are Barge's, which start at 0.
func ReadFlow(f *codec.Fields) (flow Flow, err error) {
	flow.NextIncomingID = f.Uint(0)
	flow.IncomingWindow = f.Require().Uint(0)
	flow.NextOutgoingID = f.Uint(0)
	f.Skip(1)
	flow.Handle, flow.OfLink = f.Optional()
	flow.DeliveryCount = f.Uint(0)
	flow.Credit = f.Uint(0)
	f.Skip(1)
	flow.Drain = f.Bool()
	flow.Echo = f.Bool()
	flow.Transactional = f.Next().Lookup("txn-id").Kind() != codec.NullKind
	return flow, Malformed(f.Err)
}

func (flow Flow) encode(e *codec.Encoder) {
	e.List(codec.Flow)
	e.Uint(flow.NextIncomingID)
	e.Uint(ownWindow)
	e.Uint(flow.NextOutgoingID)
	e.Uint(ownWindow)
	if flow.OfLink {
		e.Uint(flow.Handle)
		e.Uint(flow.DeliveryCount)
		e.Uint(flow.Credit)
		e.Null()
		e.Bool(flow.Drain)
	}
	e.End()
}
