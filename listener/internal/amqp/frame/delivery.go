package frame

import (
	"encoding/binary"
	"math"

	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// Transfer carries a message, or a part of one.
type Transfer struct {
	Handle uint32
	// ID is the delivery's. A client need give it only in the first frame.
	ID     uint32
	HasID  bool
	Format uint32
	// Tx, if not 0, is the transaction that the message is put in.
	Tx                     uint64
	Settled, More, Aborted bool
}

// ReadTransfer reads one.
func ReadTransfer(f *codec.Fields) (t Transfer, err error) {
	t.Handle = f.Require().Uint(0)
	t.ID, t.HasID = f.Optional()
	f.Skip(1)
	t.Format = f.Uint(0)
	t.Settled = f.Bool()
	t.More = f.Bool()
	f.Skip(1)
	state, err := ReadState(f.Next())
	t.Tx = state.Tx
	f.Skip(1)
	t.Aborted = f.Bool()
	if err != nil {
		return t, err
	}
	return t, Malformed(f.Err)
}

func (t Transfer) encode(e *codec.Encoder) {
	var tag [4]byte
	binary.BigEndian.PutUint32(tag[:], t.ID)
	e.List(codec.Transfer)
	e.Uint(t.Handle)
	e.Uint(t.ID)
	e.Payload(codec.Binary8, tag[:])
	e.Uint(t.Format)
	e.Bool(t.Settled)
	e.Bool(t.More)
	if t.Aborted {
		e.Nulls(3)
		e.Bool(true)
	}
	e.End()
}

// A State is what has come of a delivery.
type State struct {
	// Outcome is Accepted, Rejected, Released, Modified or Declared, or else 0.
	Outcome codec.Descriptor
	// Tx is the transaction that the outcome is part of, or the one that has been declared.
	Tx  uint64
	Err error // why Barge has rejected it
	// These are how it has been modified.
	Failed, Undeliverable, Annotated bool
}

// ReadState reads one, which may be null.
func ReadState(v codec.Value) (s State, err error) {
	if v == nil {
		return s, nil
	}
	f := v.Fields()
	if f.Of == codec.TransactionalState {
		s.Tx = ReadTx(f.Require())
		if f.Err != nil {
			return s, Malformed(f.Err)
		}
		f = f.Next().Fields()
	}
	switch f.Of {
	case codec.Accepted, codec.Rejected, codec.Released:
		s.Outcome = f.Of
	case codec.Modified:
		s.Outcome = f.Of
		s.Failed = f.Bool()
		s.Undeliverable = f.Bool()
		for range f.Next().Pairs() {
			s.Annotated = true
		}
	}
	return s, Malformed(f.Err)
}

// ReadTx reads the id of a transaction. One that Barge cannot have given reads as another such.
func ReadTx(f *codec.Fields) uint64 {
	id := f.As(codec.BinaryKind).Payload()
	if len(id) != 8 || binary.BigEndian.Uint64(id) == 0 {
		return math.MaxUint64
	}
	return binary.BigEndian.Uint64(id)
}

func encodeTx(e *codec.Encoder, tx uint64) {
	var id [8]byte
	binary.BigEndian.PutUint64(id[:], tx)
	e.Payload(codec.Binary8, id[:])
}

func (s State) encode(e *codec.Encoder) {
	if s.Tx != 0 && s.Outcome != codec.Declared {
		e.List(codec.TransactionalState)
		encodeTx(e, s.Tx)
		defer e.End()
	}
	e.List(s.Outcome)
	switch s.Outcome {
	case codec.Declared:
		encodeTx(e, s.Tx)
	case codec.Rejected:
		encodeError(e, s.Err)
	case codec.Modified:
		e.Bool(s.Failed)
		e.Bool(s.Undeliverable)
	}
	e.End()
}

// Disposition gives the state of a range of deliveries.
type Disposition struct {
	Receives    bool // the role of whoever sends it
	First, Last uint32
	Settled     bool
	State       State
}

// ReadDisposition reads one.
func ReadDisposition(f *codec.Fields) (d Disposition, err error) {
	d.Receives = f.Require().Bool()
	d.First = f.Require().Uint(0)
	d.Last = f.Uint(d.First)
	d.Settled = f.Bool()
	d.State, err = ReadState(f.Next())
	if err != nil {
		return d, err
	}
	return d, Malformed(f.Err)
}

func (d *Disposition) encode(e *codec.Encoder) {
	e.List(codec.Disposition)
	e.Bool(d.Receives)
	e.Uint(d.First)
	e.Uint(d.Last)
	e.Bool(d.Settled)
	d.State.encode(e)
	e.End()
}
