// Package upload reads what callers send, within the listener's budget of memory.
package upload

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

// Piece is the length of every piece of a body but the last. A body of one piece
// can go within its message, and a longer one is cut into whole chunks.
const Piece = wire.LongBodyAt

// A Body reads bodies a piece at a time. Others may be waiting for a piece's memory,
// so whoever holds one may wait for qmgr, but not for a caller.
type Body struct {
	budget *wire.Budget
	src    io.Reader
	left   int    // at most, or negative if that is not known
	own    []byte // holds the start of the next piece

	mu   sync.Mutex
	loan *wire.Loan
}

// NewBody returns a Body that has yet to be given a source.
func NewBody(budget *wire.Budget) *Body { return &Body{budget: budget} }

// Begin starts on a body of at most length bytes, which is negative if it is not known.
func (b *Body) Begin(src io.Reader, length int) { b.src, b.left, b.own = src, length, b.own[:0] }

// Next returns the next piece, which is valid until Release or the next call.
func (b *Body) Next() (piece []byte, last bool, err error) {
	b.Release()
	ended, err := b.fillOwn()
	if err != nil {
		return nil, true, err
	}
	if ended {
		return b.own, true, nil
	}
	size := Piece
	if len(b.own) <= b.left && b.left < Piece {
		size = b.left
	}
	loan, err := b.budget.Gather(b.own, b.src, size+1) // a byte more tells whether this is the last
	if err != nil {
		return nil, true, err
	}
	b.mu.Lock()
	b.loan = loan
	b.mu.Unlock()
	if len(loan.Data) <= size {
		return loan.Data, true, nil
	}
	b.own = append(b.own[:0], loan.Data[size])
	b.left -= size
	return loan.Data[:size], false, nil
}

// fillOwn reads as much as needs no budget.
func (b *Body) fillOwn() (ended bool, err error) {
	for len(b.own) < wire.OwnBuffer {
		if len(b.own) == cap(b.own) {
			b.own = slices.Grow(b.own, min(max(2*len(b.own), b.left+1, 512), wire.OwnBuffer)-len(b.own))
		}
		n, err := b.src.Read(b.own[len(b.own):min(cap(b.own), wire.OwnBuffer)])
		b.own = b.own[:len(b.own)+n]
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// Release gives back the memory of the last piece.
func (b *Body) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loan.Return()
	b.loan = nil
}

// HasTurn reports whether others may be waiting for the last piece. Any goroutine may call it.
func (b *Body) HasTurn() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.loan.HasTurn()
}

// PassTurn lets others go on, though the last piece is still in use. Any goroutine may call it.
func (b *Body) PassTurn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loan.PassTurn()
}

// Rest returns a reader of a piece that was not the last, and of all that follow it.
// Its WriteTo needs no buffer.
func (b *Body) Rest(piece []byte) io.Reader { return &rest{body: b, unread: piece} }

type rest struct {
	body   *Body
	unread []byte
	last   bool
}

func (r *rest) refill() (err error) {
	if len(r.unread) > 0 {
		return nil
	}
	if r.last {
		return io.EOF
	}
	r.unread, r.last, err = r.body.Next()
	return err
}

func (r *rest) Read(p []byte) (int, error) {
	if err := r.refill(); err != nil {
		return 0, err
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *rest) WriteTo(w io.Writer) (total int64, err error) {
	for err == nil && (!r.last || len(r.unread) > 0) {
		if err := r.refill(); err != nil {
			return total, err
		}
		var n int
		n, err = w.Write(r.unread)
		r.unread, total = r.unread[n:], total+int64(n)
	}
	return total, err
}
