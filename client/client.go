// Package client connects Go programs to a Barge queue manager.
//
//	conn, err := client.Dial(ctx, "/var/lib/barge/QM1")
//	id, err := conn.Put(ctx, "ORDERS@HQ", client.Message{Body: order})
//	reply, err := conn.Get(ctx, "REPLIES", 5*time.Second)
//
// For volume, use a [Pipeline] to put and a [Receiver] to get. To make several
// puts and gets happen together, use a [Tx].
//
// When a call that changes a persistent message returns nil, the change is on
// disk. When it returns [ErrOutcomeUnknown] it may or may not have happened. Any
// other error means that it did not.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// A Conn is a connection to a manager. It is safe for concurrent use. Once it has
// broken, dial another: the manager backs out whatever it had not finished.
type Conn struct {
	socket  net.Conn
	writer  *wire.Writer
	manager string
	written chan struct{} // closed when the writer has finished
	ended   chan struct{} // closed after err is set and the last answer is in
	err     error

	mu    sync.Mutex
	last  uint64 // numbers both calls and transactions
	calls map[uint64]*call
}

// Dial connects to a manager. The target is its directory, or barge://HOST:PORT
// for one of its listeners. Dial waits out the restart of one of the manager's
// processes, but if the manager is not running it returns [ErrUnavailable].
func Dial(ctx context.Context, target string) (*Conn, error) {
	socket, welcome, err := connect(ctx, target)
	if err != nil {
		return nil, public(err)
	}
	c := &Conn{socket: socket, writer: wire.NewWriter(), manager: welcome.Manager, written: make(chan struct{}), ended: make(chan struct{}), calls: map[uint64]*call{}}
	go func() {
		defer close(c.written)
		_ = c.writer.Run(socket) // read sees the same failure
	}()
	go c.read()
	return c, nil
}

func connect(ctx context.Context, target string) (net.Conn, wire.Welcome, error) {
	address, isNetwork := strings.CutPrefix(target, "barge://")
	if !isNetwork {
		if target == "" || strings.Contains(target, "://") {
			return nil, wire.Welcome{}, wire.Errorf(wire.BadName, "cannot connect to %q: give a manager's directory, or barge://HOST:PORT", target)
		}
		return home.Dir(target).Connect(ctx, home.ClientSocket, wire.Hello{})
	}
	address = strings.TrimSuffix(address, "/")
	if _, _, err := net.SplitHostPort(address); err != nil {
		address += ":1414"
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	var welcome wire.Welcome
	if err == nil {
		if welcome, err = wire.Greet(ctx, socket, wire.Hello{}); err != nil {
			_ = socket.Close()
		}
	}
	if wire.ReasonOf(err) == wire.Failed {
		err = wire.Errorf(wire.Unavailable, "cannot reach a manager at %s: %v", target, err)
	}
	return socket, welcome, err
}

// Manager returns the manager's name.
func (c *Conn) Manager() string { return c.manager }

// Close ends the connection. The manager backs out open transactions and
// messages that were not acknowledged. Acknowledgements that are still queued are
// sent first, but only [Receiver.Flush] and [Receiver.Close] confirm them.
func (c *Conn) Close() error {
	c.writer.Close()
	_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	<-c.written
	err := c.socket.Close()
	<-c.ended
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Put stores a message at an address, QUEUE or QUEUE@MANAGER, and returns its id.
func (c *Conn) Put(ctx context.Context, address string, m Message, options ...PutOption) (ID, error) {
	return c.put(ctx, newPut(address, options), &m)
}

func (c *Conn) put(ctx context.Context, put *wire.Put, m *Message) (ID, error) {
	if err := m.encodeInto(put); err != nil {
		return ID{}, err
	}
	if err := c.awaitRoom(ctx); err != nil {
		return ID{}, err
	}
	return c.ask(ctx, func(request uint64) wire.Frame {
		put.Request = request
		return put
	})
}

// Get takes the next message off a queue. If none comes within wait it returns
// [ErrNoMessage]. With [ErrOutcomeUnknown] it returns the message too, which may
// then be delivered again.
func (c *Conn) Get(ctx context.Context, queue string, wait time.Duration, selectors ...Selector) (*Message, error) {
	r, m, err := c.first(ctx, newReceive(queue, selectors), wait)
	if err != nil {
		return nil, err
	}
	if err := r.Ack(m); err != nil {
		return nil, err
	}
	return m, r.Close(ctx)
}

// first returns a queue's next message, held by a Receiver of its own.
func (c *Conn) first(ctx context.Context, request wire.Receive, wait time.Duration) (*Receiver, *Message, error) {
	r := c.receive(request, ReceiveOptions{Limit: 1, NoWait: wait <= 0})
	waiting, cancel := ctx, func() {}
	if wait > 0 {
		waiting, cancel = context.WithTimeout(ctx, wait)
	}
	defer cancel()
	m, err := r.Next(waiting)
	if err == nil {
		return r, m, nil
	}
	_ = r.Close(ctx) // it acknowledged nothing
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// A short wait can end before the manager has even looked.
		return c.first(ctx, request, 0)
	}
	return nil, nil, err
}

// awaitRoom returns nil when a request can be sent with some hope of an answer.
func (c *Conn) awaitRoom(ctx context.Context) error {
	if err := cmp.Or(context.Cause(ctx), c.broken()); err != nil {
		return err
	}
	return c.writer.AwaitRoom(ctx)
}

func (c *Conn) broken() error {
	select {
	case <-c.ended:
		return c.err
	default:
		return nil
	}
}

// ask sends a request that changes something, and waits for its one answer.
func (c *Conn) ask(ctx context.Context, frame func(request uint64) wire.Frame) (ID, error) {
	call := c.open()
	defer c.forget(call)
	c.writer.Send(frame(call.request))
	answer, err := call.next(ctx)
	if err != nil {
		return ID{}, outcomeUnknown(err)
	}
	return answer.id, answer.err
}

func outcomeUnknown(cause error) error {
	return &Error{Reason: ErrOutcomeUnknown.Reason, Text: fmt.Sprintf("the outcome is unknown: %v", cause), cause: cause}
}
