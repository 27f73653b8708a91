package frame

import (
	"math"
	"time"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// Mechanisms offers those of SASL.
type Mechanisms []string

func (m Mechanisms) encode(e *codec.Encoder) {
	e.List(codec.SASLMechanisms)
	e.Symbols(m...)
	e.End()
}

// A Challenge asks for the response that a client left out of its choice of mechanism.
type Challenge struct{}

func (Challenge) encode(e *codec.Encoder) {
	e.List(codec.SASLChallenge)
	e.Text(codec.Binary8, "")
	e.End()
}

// A Verdict ends the SASL layer.
type Verdict uint8

// The verdicts.
const (
	Admitted       Verdict = 0
	BadCredentials Verdict = 1
	TryLater       Verdict = 4
)

func (v Verdict) encode(e *codec.Encoder) {
	e.List(codec.SASLOutcome)
	e.Number(codec.Ubyte, uint64(v))
	e.End()
}

// Open begins a connection.
type Open struct {
	Container    string
	MaxFrameSize uint32
	ChannelMax   uint16
	IdleTimeout  time.Duration
	// Desired are a client's capabilities, and Offered are Barge's.
	Desired codec.Value
	Offered []string
	// Product is what a client says that it is.
	Product string
	// Failed tells a client that a Close follows.
	Failed bool
}

// ReadOpen reads one.
func ReadOpen(f *codec.Fields) (o Open, err error) {
	o.Container = string(f.Require().Text())
	f.Skip(1)
	o.MaxFrameSize = f.Uint(math.MaxUint32)
	o.ChannelMax = uint16(f.Uint(math.MaxUint16))
	o.IdleTimeout = time.Duration(f.Uint(0)) * time.Millisecond
	f.Skip(3)
	o.Desired = f.Next()
	o.Product = string(f.Next().Lookup("product").Payload())
	return o, Malformed(f.Err)
}

func (o Open) encode(e *codec.Encoder) {
	e.List(codec.Open)
	e.String(o.Container)
	e.Null()
	e.Uint(o.MaxFrameSize)
	e.Number(codec.Ushort, uint64(o.ChannelMax))
	e.Uint(uint32(o.IdleTimeout.Milliseconds()))
	e.Nulls(2)
	e.Symbols(o.Offered...)
	e.Null()
	e.Compound(codec.Map8)
	e.Symbol("product")
	e.String("Barge")
	if o.Failed {
		e.Symbol("amqp:connection-establishment-failed")
		e.Bool(true)
	}
	e.End()
	e.End()
}

// Close ends a connection.
type Close struct{ Err error }

func (c Close) encode(e *codec.Encoder) {
	e.List(codec.Close)
	encodeError(e, c.Err)
	e.End()
}
