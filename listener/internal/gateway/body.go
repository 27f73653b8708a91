package gateway

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

// pieceSize is the length of every piece of a body but the last. A body of one piece
// can go within its message, and a longer one is cut into whole chunks.
const pieceSize = wire.LongBodyAt

// A Body reads what callers send, a piece at a time and within a budget. Others may be waiting
// for a piece's memory, so whoever has one may wait for qmgr, but not for a caller.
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
func (b *Body) Begin(src io.Reader, length int) {
	b.src = src
	b.left = length
	b.own = b.own[:0]
}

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
	size := pieceSize
	if len(b.own) <= b.left && b.left < pieceSize {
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

// hasTurn reports whether others may be waiting for the last piece. Any goroutine may call it.
func (b *Body) hasTurn() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.loan.HasTurn()
}

// passTurn lets others go on, though the last piece is still in use. Any goroutine may call it.
func (b *Body) passTurn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loan.PassTurn()
}

// eachPiece gives use a piece that has been read, and then all that follow it.
func (b *Body) eachPiece(piece []byte, last bool, use func(piece []byte, last bool) error) error {
	for {
		err := use(piece, last)
		if err != nil || last {
			return err
		}
		piece, last, err = b.Next()
		if err != nil {
			return err
		}
	}
}

// rest returns a reader of a piece that was not the last, and of all that follow it.
// Its WriteTo needs no buffer.
func (b *Body) rest(piece []byte) io.Reader { return &rest{body: b, unread: piece} }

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
	err = r.body.eachPiece(r.unread, r.last, func(piece []byte, last bool) error {
		n, err := w.Write(piece)
		r.unread = piece[n:]
		r.last = last
		total += int64(n)
		return err
	})
	return total, err
}
