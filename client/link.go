package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// A link is one of the sockets that a Conn has in its life.
type link struct {
	demux
	socket  wire.Socket
	writer  *wire.Writer
	welcome wire.Welcome
	pulse   *pulse        // nil unless the manager sends heartbeats
	written chan struct{} // closed when the writer has finished
	ended   chan struct{} // closed after err is set and the last answer is in
	err     error
	// fatal says that the manager ended the link for a cause that another would meet too.
	fatal bool
	// recalled is set before the Conn moves on to another link.
	recalled wire.Recalled

	transactions atomic.Int64 // open
	soon         atomic.Bool  // a timer will push

	numbering sync.Mutex // keeps the numbers in order on the wire
	number    uint64

	mu    sync.Mutex
	last  uint64 // numbers both calls and transactions
	calls map[uint64]*call
}

func newLink(socket net.Conn, welcome wire.Welcome) *link {
	l := &link{socket: wire.NewSocket(socket), writer: wire.NewWriter(), welcome: welcome, written: make(chan struct{}), ended: make(chan struct{}), calls: map[uint64]*call{}}
	go func() {
		defer close(l.written)
		_ = l.writer.Run(socket) // a read sees the same failure
	}()
	l.reader, l.turn = wire.NewReader(l.socket), make(chan struct{}, 1)
	if welcome.Features&wire.Heartbeats != 0 {
		l.pulse = &pulse{from: l.socket}
		l.reader = wire.NewReader(l.pulse)
		go l.watchPulse()
	}
	l.turn <- struct{}{}
	go l.watch()
	return l
}

func (l *link) broken() error {
	select {
	case <-l.ended:
		return l.err
	default:
		return nil
	}
}

// close sends what is queued, if the manager takes it soon.
func (l *link) close() error {
	l.writer.Close()
	_ = l.socket.SetWriteDeadline(time.Now().Add(time.Second))
	<-l.written
	last := l.open()
	last.poll() // to close with input unread would discard what has yet to leave
	err := l.socket.Close()
	for l.broken() == nil {
		last.await(context.Background())
	}
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// awaitRoom returns nil when a request can be sent with some hope of an answer.
func (l *link) awaitRoom(ctx context.Context) error {
	if err := cmp.Or(context.Cause(ctx), l.broken()); err != nil {
		return err
	}
	return l.writer.AwaitRoom(ctx)
}

// queueNumbered queues f with the next number in its field, so that its fate can
// be recalled.
func (l *link) queueNumbered(f wire.Frame, field *uint64) {
	l.numbering.Lock()
	defer l.numbering.Unlock()
	l.number++
	*field = l.number
	l.writer.Queue(f)
}

// queueMember is queueNumbered for a member of a bundle. Any other frame ends one, so its numbers have no gap.
func (l *link) queueMember(head *wire.Puts, member []byte) {
	l.numbering.Lock()
	defer l.numbering.Unlock()
	l.number++
	head.Number = l.number
	l.writer.QueueMember(head, member)
}

func (l *link) openCalls() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calls)
}

// push sends what is queued. If there are other calls, their frames may share the write.
func (l *link) push() {
	if l.openCalls() <= 1 {
		l.writer.Push(l.socket)
	} else {
		l.writer.Wake()
	}
}

func (l *link) send(f wire.Frame) {
	l.writer.Queue(f)
	l.push()
}

// sendDelay is how long an acknowledgement, or a pipeline's put, may wait for others to share its write.
const sendDelay = time.Millisecond

// pushSoon sends what is queued after sendDelay, unless something else does first.
func (l *link) pushSoon() {
	if !l.soon.Load() && !l.soon.Swap(true) {
		time.AfterFunc(sendDelay, func() {
			l.soon.Store(false)
			l.writer.Push(l.socket)
		})
	}
}

// ask sends a request and waits for its one answer. Its error says why none came.
func (l *link) ask(ctx context.Context, frame func(request uint64) wire.Frame) (answer, error) {
	call := l.open()
	defer call.forget()
	l.send(frame(call.request))
	return call.next(ctx)
}
