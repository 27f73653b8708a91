package main

import (
	"context"
	"fmt"
)

// window is how many confirms are pipelined, and how many messages a consumer prefetches.
const window = 256

// maxInFlight is the most puts that a paced producer leaves unconfirmed.
const maxInFlight = 16 * window

var errNoConfirm = fmt.Errorf("a put was not confirmed within %s", patience)

// A Driver runs one server and speaks its protocol. To add a product, implement
// it in a file of its own and list it in products.
type Driver interface {
	// Start launches the server on its Site and returns without waiting. It
	// takes up whatever data an earlier server left there.
	Start() error
	// Declare creates a queue. The first call is retried until the server is
	// up, and must not succeed before clients can connect.
	Declare(queue string) error
	// Producer opens a new connection.
	Producer(queue string) (Producer, error)
	// Consume opens a new connection, and until ctx ends acknowledges each
	// message and passes it to got. It prefetches at most window messages.
	Consume(ctx context.Context, queue string, got func(body []byte)) error
	// Depth returns how many messages the server still holds. It is polled
	// during measurements, so it must be cheap.
	Depth(queue string) (int, error)
	// Close drops any connection that the driver keeps for itself.
	Close()
}

// A Producer is used from one goroutine.
type Producer interface {
	// Send queues a message. body is not changed before its confirm.
	Send(body []byte) error
	// Confirm waits for the oldest unconfirmed message.
	Confirm() error
	Close()
}

// A Putter is a Producer whose users have another call for one put at a time.
type Putter interface {
	Producer
	Put(body []byte) error
}

type oneAtATime struct{ Putter }

func (p oneAtATime) Send(body []byte) error { return p.Put(body) }
func (p oneAtATime) Confirm() error         { return nil }

// A Linker is a Driver that can take messages from a second server.
type Linker interface {
	// Link creates a queue, and starts moving messages to it from the queue of
	// the same name on the Site's Upstream.
	Link(queue string) error
}
