package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// CongestedAt is the queued size at which a Writer's users should hold back.
const CongestedAt = 1 << 20

// A Writer queues frames without blocking, and its Run writes all that has
// gathered in one call. It is safe for concurrent use.
type Writer struct {
	budget  *Budget     // or nil
	backlog atomic.Bool // queued has reached the limit

	mu      sync.Mutex
	work    sync.Cond
	room    sync.Cond
	encoder Encoder
	limit   int
	funded  bool // it holds a writerShare of its budget
	queued  []byte
	bundle  openBundle
	batches uint64 // written
	writing bool
	closed  bool
}

// NewWriter returns a Writer. Nothing is written until Run is called.
func NewWriter() *Writer { return newWriter(CongestedAt) }

// NewLeanWriter is NewWriter for a process of which there may be hundreds. It is congested sooner.
func NewLeanWriter() *Writer { return newWriter(leanBuffer / 2) }

// writerShare is what a Writer with a budget holds when it is congested: a batch being written, and the next.
const writerShare = 1 << 20

// NewWriter returns a Writer that is congested much sooner whenever b cannot lend it a full share.
func (b *Budget) NewWriter() *Writer {
	w := NewWriter()
	w.budget = b
	return w
}

func newWriter(limit int) *Writer {
	w := &Writer{limit: limit}
	w.work.L, w.room.L = &w.mu, &w.mu
	return w
}

// Queue adds f without waking Run, for a caller that has more to add.
func (w *Writer) Queue(f Frame) {
	w.mu.Lock()
	defer w.mu.Unlock()
	start := len(w.queued)
	w.queue(f)
	if w.closed {
		w.queued = w.queued[:start]
	} else {
		w.noteBacklog()
	}
}

// QueueAndKeep is Queue, and also adds the frame's bytes to kept, if that is not nil.
//
// Deprecated: use Queue and Append.
func (w *Writer) QueueAndKeep(f Frame, kept *bytes.Buffer) {
	if kept != nil {
		kept.Write(Append(kept.AvailableBuffer(), f))
	}
	w.Queue(f)
}

func (w *Writer) queue(f Frame) {
	w.bundle.head = nil
	if w.queued == nil {
		w.fund()
		w.queued = SpareBuffer()
	}
	first := len(w.queued) == 0
	w.queued = w.encoder.Append(w.queued, f)
	if first && w.budget != nil && !w.funded {
		w.queued = fitted(w.queued)
	}
}

func (w *Writer) noteBacklog() {
	if len(w.queued) >= w.limit {
		w.backlog.Store(true)
	}
}

// fitted moves short frames out of a spare buffer, which may be far larger than a connection's own share.
func fitted(frames []byte) []byte {
	if len(frames) >= OwnBuffer {
		return frames
	}
	defer Recycle(frames)
	short, ok := shortBuffers.Get().(*[]byte)
	if !ok {
		return append(make([]byte, 0, OwnBuffer+headroom), frames...)
	}
	return append((*short)[:0], frames...)
}

// shortBuffers are for Writers that have no share of their budget.
var shortBuffers sync.Pool // of *[]byte

// fund sets the limit of a Writer with a budget, by whether that can lend it a share.
func (w *Writer) fund() {
	if w.budget == nil || w.funded {
		return
	}
	w.funded = !w.closed && w.budget.takeShared(writerShare)
	w.limit = OwnBuffer / 2
	if w.funded {
		w.limit = writerShare / 2
	}
}

func (w *Writer) refund() {
	if w.funded {
		w.funded = false
		w.budget.returnShared(writerShare)
	}
}

// Wake has Run write what is queued.
func (w *Writer) Wake() { w.work.Signal() }

// Send is Queue and Wake.
func (w *Writer) Send(f Frame) {
	w.Queue(f)
	w.Wake()
}

// Push is Wake for a caller that has nothing else to do. It saves waking Run, by
// writing to Run's socket as much as that takes at once.
func (w *Writer) Push(socket Socket) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.writing && len(w.queued) > 0 {
		n := socket.WriteNow(w.queued)
		if n == len(w.queued) {
			Recycle(w.takeQueued())
			w.wrote()
			return
		}
		w.queued = w.queued[n:]
		w.bundle.head = nil
	}
	w.Wake()
}

// Overrun reports whether more is queued than any flow control allows.
func (w *Writer) Overrun() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queued) > CongestedAt+2*MaxFrame
}

// AwaitRoom returns once the Writer is not congested or is closed, or ctx ends.
func (w *Writer) AwaitRoom(ctx context.Context) error {
	if !w.backlog.Load() {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waitWhile(ctx, w.backlog.Load)
}

// AwaitWritten returns once the frames so far have been written or are within the Writer's
// share of a budget, or it is closed, or ctx ends. A Wake or a Push must come first.
func (w *Writer) AwaitWritten(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	due := w.batches
	if w.writing {
		due++
	}
	if len(w.queued) > 0 {
		due++
	}
	if w.funded || due == w.batches {
		return nil
	}
	return w.waitWhile(ctx, func() bool { return w.batches < due })
}

// waitWhile gives up mu meanwhile.
func (w *Writer) waitWhile(ctx context.Context, unmet func() bool) error {
	defer context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.room.Broadcast()
	})()
	for unmet() && !w.closed && ctx.Err() == nil {
		w.room.Wait()
	}
	return context.Cause(ctx)
}

// Close drops later frames. Run returns once it has written the earlier ones.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.refund()
	w.work.Signal()
	w.room.Broadcast()
}

// Run writes to dst until a write fails or the Writer is closed and empty, when
// it returns net.ErrClosed.
func (w *Writer) Run(dst io.Writer) error {
	defer w.Close()
	for {
		batch := w.take()
		if len(batch) == 0 {
			return net.ErrClosed
		}
		if _, err := dst.Write(batch); err != nil {
			return err
		}
		if cap(batch) == OwnBuffer+headroom {
			shortBuffers.Put(new(batch))
		} else {
			Recycle(batch)
		}
	}
}

func (w *Writer) take() (batch []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.writing {
		w.writing = false
		w.wrote()
	}
	for len(w.queued) == 0 && !w.closed {
		w.work.Wait()
	}
	w.writing = true
	return w.takeQueued()
}

// wrote notes the end of a batch.
func (w *Writer) wrote() {
	w.batches++
	w.room.Broadcast()
	if len(w.queued) == 0 {
		w.refund()
	}
}

func (w *Writer) takeQueued() (batch []byte) {
	batch, w.queued = w.queued, nil
	w.bundle.head = nil
	if w.backlog.Swap(false) {
		w.room.Broadcast()
	}
	return batch
}

// spareBuffers are shared, so that only a connection with something to write holds one.
var spareBuffers sync.Pool // of *[]byte

// SpareBuffer returns an empty buffer for frames, or nil.
func SpareBuffer() []byte {
	if spare, ok := spareBuffers.Get().(*[]byte); ok {
		return (*spare)[:0]
	}
	return nil
}

// Recycle takes a buffer whose frames have been written.
func Recycle(buffer []byte) {
	if cap(buffer) <= 2*CongestedAt {
		spareBuffers.Put(&buffer)
	}
}
