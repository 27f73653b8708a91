package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"

	"github.com/bargemq/barge/ipc/codec"
)

// CongestedAt is the queued size at which a Writer's users should hold back.
const CongestedAt = 1 << 20

// A Writer queues frames without blocking, and its Run writes all that has
// gathered in one call. It is safe for concurrent use.
type Writer struct {
	mu      sync.Mutex
	work    sync.Cond
	room    sync.Cond
	codec   codec.Codec
	queued  []byte
	closed  bool
	limit   func() int
	refused bool // Congested has said so
}

// NewWriter returns a Writer. Nothing is written until Run is called.
func NewWriter() *Writer { return NewLimitedWriter(func() int { return CongestedAt }) }

// NewLeanWriter is NewWriter for a process of which there may be hundreds. It is congested sooner.
func NewLeanWriter() *Writer { return NewLimitedWriter(func() int { return leanBuffer / 2 }) }

// NewLimitedWriter is NewWriter, congested at whatever positive size limit then gives.
func NewLimitedWriter(limit func() int) *Writer {
	w := &Writer{limit: limit}
	w.work.L, w.room.L = &w.mu, &w.mu
	return w
}

// Queue adds f without waking Run, for a caller that has more to add. It returns by how much the buffer has grown.
func (w *Writer) Queue(f Frame) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := cap(w.queued)
	if !w.closed {
		w.add(f)
	}
	return cap(w.queued) - before
}

// Wake has Run write what is queued.
func (w *Writer) Wake() { w.work.Signal() }

// Send is Queue and Wake.
func (w *Writer) Send(f Frame) {
	w.Queue(f)
	w.Wake()
}

// SendAndKeep is Send, and also adds the frame's bytes to kept.
func (w *Writer) SendAndKeep(f Frame, kept *bytes.Buffer) {
	w.mu.Lock()
	defer w.Wake()
	defer w.mu.Unlock()
	start := len(w.queued)
	w.add(f)
	if kept.Write(w.queued[start:]); w.closed {
		w.queued = w.queued[:start]
	}
}

// Congested reports whether the peer has fallen behind.
func (w *Writer) Congested() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	congested := len(w.queued) >= w.limit()
	w.refused = w.refused || congested
	return congested
}

// WasCongested reports whether Congested has said so since the last call. If it has, a write is to follow.
func (w *Writer) WasCongested() (was bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	was, w.refused = w.refused, false
	return was
}

// Overrun reports whether more is queued than any flow control allows.
func (w *Writer) Overrun() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queued) > CongestedAt+2*MaxFrame
}

// AwaitRoom returns once the Writer is not congested or is closed, or ctx ends.
func (w *Writer) AwaitRoom(ctx context.Context) error {
	if !w.Congested() {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.room.Broadcast()
	})()
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) >= w.limit() && !w.closed && ctx.Err() == nil {
		w.room.Wait()
	}
	return context.Cause(ctx)
}

// Close drops later frames. Run returns once it has written the earlier ones.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.work.Signal()
	w.room.Broadcast()
}

// Run writes to dst until a write fails or the Writer is closed and empty, when
// it returns net.ErrClosed.
func (w *Writer) Run(dst io.Writer) error {
	defer w.Close()
	for {
		batch := w.take()
		if batch == nil {
			return net.ErrClosed
		}
		if _, err := dst.Write(batch); err != nil {
			return err
		}
		if cap(batch) <= 2*CongestedAt && w.usesSpares() {
			spareBuffers.Put(&batch)
		}
	}
}

// spareBuffers are shared, so that only a Writer with something to write holds one.
var spareBuffers sync.Pool // of *[]byte

// usesSpares is false under a small limit, since a spare buffer may be far larger.
func (w *Writer) usesSpares() bool { return w.limit() >= leanBuffer/2 }

func (w *Writer) add(f Frame) {
	if w.queued == nil && w.usesSpares() {
		if spare, ok := spareBuffers.Get().(*[]byte); ok {
			w.queued = (*spare)[:0]
		}
	}
	w.queued = appendFrame(&w.codec, w.queued, f)
}

func (w *Writer) take() (batch []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queued) == 0 && !w.closed {
		w.work.Wait()
	}
	if len(w.queued) > 0 {
		batch, w.queued = w.queued, nil
	}
	w.room.Broadcast()
	return batch
}
