package wire

import (
	"errors"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// OwnBuffer is what a connection may hold of an upload without asking a Budget.
	OwnBuffer = 8 << 10

	// sharedBytes is lent to whoever asks first, for as long as they like.
	sharedBytes = 8 << 20
	// turnBytes is lent in turn, for each size of buffer. One buffer may overdraw it.
	turnBytes = 2 << 20
	// headroom lets a buffer hold a body of a round size, with the rest of its frame.
	headroom = 1 << 10
	// sizes counts the sizes of buffer. They double from twice OwnBuffer, and the last holds any frame.
	sizes = 10
	// longestTurn is how long others may wait for the peer of a turn's holder.
	longestTurn = time.Second
)

// A Budget bounds the memory that all of a process's connections use for uploads.
//
// Its shared part is lent at once or not at all, so nobody waits for a borrower who
// waits for a slow peer. Whoever is refused lets the bytes gather in the socket or in
// a file, and then takes a turn to have them in memory. The holder of a turn has all
// its bytes, so turns keep moving. Each size has its own turns, so a short upload
// does not wait behind long ones.
//
// If the file cannot be written, the turn is taken before the rest has come, and lasts only for longestTurn.
type Budget struct {
	shared atomic.Int64 // lent
	turns  [sizes]chan struct{}
	spare  [sizes]sync.Pool // of *Loan
	file   spillFile
}

// NewBudget returns a Budget whose file, while it needs one, is in dir and has no name.
func NewBudget(dir string) *Budget {
	b := &Budget{file: spillFile{dir: dir}}
	for class := range b.turns {
		b.turns[class] = make(chan struct{}, max(1, turnBytes/(2*OwnBuffer<<class)))
	}
	return b
}

func bufferSize(class int) int { return min(2*OwnBuffer<<class+headroom, lengthSize+MaxFrame) }

// classOf returns the smallest size of buffer that holds so many bytes, or else the largest.
func classOf(size int) int {
	return min(bits.Len(uint(max(size-headroom-1, 0)/(2*OwnBuffer))), sizes-1)
}

// A Loan is a buffer from a Budget.
type Loan struct {
	Data []byte

	budget *Budget
	class  int
	shared bool
	turn   bool
}

func (b *Budget) newLoan(class int) *Loan {
	if spare, ok := b.spare[class].Get().(*Loan); ok {
		return spare
	}
	return &Loan{Data: make([]byte, 0, bufferSize(class)), budget: b, class: class}
}

func (b *Budget) takeShared(size int) bool {
	if b.shared.Add(int64(size)) <= sharedBytes {
		return true
	}
	b.returnShared(size)
	return false
}

func (b *Budget) returnShared(size int) { b.shared.Add(-int64(size)) }

// borrow returns an empty buffer from the shared part, or nil.
func (b *Budget) borrow(size int) *Loan {
	class := classOf(size)
	if !b.takeShared(bufferSize(class)) {
		return nil
	}
	loan := b.newLoan(class)
	loan.shared = true
	return loan
}

func (b *Budget) awaitTurn(size int) *Loan {
	class := classOf(size)
	b.turns[class] <- struct{}{}
	loan := b.newLoan(class)
	loan.turn = true
	return loan
}

// HasTurn reports whether others may be waiting for l, which may be nil.
func (l *Loan) HasTurn() bool { return l != nil && l.turn }

// PassTurn is for a holder that has to wait for a peer after all. Its Data stays valid, outside the budget.
func (l *Loan) PassTurn() {
	if l.HasTurn() {
		l.turn = false
		<-l.budget.turns[l.class]
	}
}

// Return ends the use of l, which may be nil.
func (l *Loan) Return() {
	if l == nil {
		return
	}
	b, class, shared, turn := l.budget, l.class, l.shared, l.turn
	l.Data, l.shared, l.turn = l.Data[:0], false, false
	b.spare[class].Put(l) // first, so that the next in turn finds it
	if shared {
		b.returnShared(bufferSize(class))
	}
	if turn {
		<-b.turns[class]
	}
}

// Gather returns start and then what follows from src: size bytes in all, or fewer if src
// ends first. The size is at most MaxFrame. Gather may overwrite start, up to its capacity.
func (b *Budget) Gather(start []byte, src io.Reader, size int) (*Loan, error) {
	loan := b.borrow(size)
	if loan == nil {
		return b.gatherInTurn(start, src, size)
	}
	loan.Data = append(loan.Data, start...)
	return loan.filled(src, size)
}

func (b *Budget) gatherInTurn(buf []byte, src io.Reader, size int) (*Loan, error) {
	spilled := spill{file: &b.file}
	defer spilled.discard()
	for spilled.size+len(buf)+unreadIn(src) < size {
		if len(buf) == cap(buf) {
			if spilled.add(buf) != nil {
				break
			}
			buf = buf[:0]
		}
		n, err := src.Read(buf[len(buf):min(cap(buf), size-spilled.size)])
		buf = buf[:len(buf)+n]
		if errors.Is(err, io.EOF) {
			size = spilled.size + len(buf)
		} else if err != nil {
			return nil, err
		}
	}
	loan := b.awaitTurn(size)
	loan.Data = loan.Data[:spilled.size]
	if err := spilled.read(loan.Data); err != nil {
		loan.Return()
		return nil, err
	}
	loan.Data = append(loan.Data, buf...)
	if len(loan.Data)+unreadIn(src) >= size {
		return loan.filled(src, size)
	}
	return loan.filledSlowly(src, size)
}

// filledSlowly is filled for the holder of a turn whose peer may never send the rest.
func (l *Loan) filledSlowly(src io.Reader, size int) (*Loan, error) {
	turns := l.budget.turns[l.class]
	l.turn = false // the timer has it
	pass := time.AfterFunc(longestTurn, func() { <-turns })
	l, err := l.filled(src, size)
	switch {
	case !pass.Stop():
	case err != nil:
		<-turns
	default:
		l.turn = true
	}
	return l, err
}

// filled returns l with size bytes, or all that src has. After an error, l has been returned.
func (l *Loan) filled(src io.Reader, size int) (*Loan, error) {
	for len(l.Data) < size {
		n, err := src.Read(l.Data[len(l.Data):size])
		l.Data = l.Data[:len(l.Data)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			l.Return()
			return nil, err
		}
	}
	return l, nil
}

// unreadIn returns how much src is known to give without waiting.
func unreadIn(src io.Reader) int {
	if socket, ok := src.(Socket); ok {
		return socket.unread()
	}
	return 0
}
