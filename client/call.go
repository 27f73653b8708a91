package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
)

// A call collects the answers that carry one request's number.
type call struct {
	conn    *Conn
	request uint64
	arrived chan struct{}

	mu      sync.Mutex
	answers []answer
	taken   int
}

// An answer is a Stored, a Delivery, an OnDemand or a Done.
type answer struct {
	id       ID
	message  *Message
	onDemand bool
	err      error
}

func (c *Conn) open() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last++
	opened := &call{conn: c, request: c.last, arrived: make(chan struct{}, 1)}
	c.calls[c.last] = opened
	return opened
}

func (c *Conn) forget(call *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.calls, call.request)
}

func (call *call) add(a answer) {
	call.mu.Lock()
	defer call.mu.Unlock()
	if call.taken > len(call.answers)/2 {
		kept := copy(call.answers, call.answers[call.taken:])
		clear(call.answers[kept:])
		call.answers, call.taken = call.answers[:kept], 0
	}
	call.answers = append(call.answers, a)
	call.signal()
}

func (call *call) signal() {
	select {
	case call.arrived <- struct{}{}:
	default:
	}
}

func (call *call) take() (a answer, ok bool) {
	call.mu.Lock()
	defer call.mu.Unlock()
	if call.taken == len(call.answers) {
		return a, false
	}
	a, call.answers[call.taken] = call.answers[call.taken], answer{}
	if call.taken++; call.taken < len(call.answers) {
		call.signal() // there may be another waiter
	}
	return a, true
}

// next waits for an answer. Its error says why none came.
func (call *call) next(ctx context.Context) (answer, error) {
	for {
		broken := call.conn.broken()
		if a, ok := call.take(); ok {
			return a, nil
		} else if broken != nil {
			return a, broken
		}
		select {
		case <-call.arrived:
		case <-call.conn.ended:
		case <-ctx.Done():
			return answer{}, context.Cause(ctx)
		}
	}
}

// read hands out answers until the connection ends. It never waits for a caller:
// credit bounds what a slow one can have pending.
func (c *Conn) read() {
	err := c.route(wire.NewReader(c.socket))
	text := "the connection to the manager broke: " + err.Error()
	switch {
	case errors.Is(err, net.ErrClosed):
		text = "the connection has been closed"
	case errors.Is(err, io.EOF):
		text = "the manager closed the connection"
	}
	c.err = &Error{Reason: ErrConnectionBroken.Reason, Text: text}
	c.writer.Close()
	_ = c.socket.Close()
	close(c.ended)
}

func (c *Conn) route(reader *wire.Reader) error {
	var decoder codec.Codec
	var decoded wire.Message
	for {
		f, err := reader.Next()
		var request uint64
		var a answer
		switch f := f.(type) {
		case nil:
			return err
		case *wire.Stored:
			request, a.id = f.Request, ID(f.ID)
		case *wire.Delivery:
			if err := decoder.Decode(bytes.Clone(f.Message), &decoded); err != nil {
				return err
			}
			request, a.message = f.Request, received(&decoded, f)
		case *wire.OnDemand:
			request, a.onDemand = f.Request, true
		case *wire.Done:
			if request, a.err = f.Request, public(f.Err()); request == 0 && a.err != nil {
				return a.err
			}
		default:
			return wire.Unexpected(f)
		}
		c.mu.Lock()
		call := c.calls[request]
		c.mu.Unlock()
		if call != nil {
			call.add(a)
		}
	}
}
