package main

import "context"

// window is how many confirms are pipelined, and how many messages a consumer prefetches.
const window = 256

// A Driver runs one server and speaks its protocol. To add a product, implement
// it in a file of its own and list it in drivers.
type Driver interface {
	// Start launches the server on its Site and returns without waiting.
	Start() error
	// Declare creates a queue. The first call is retried until the server is
	// up, and must not succeed before clients can connect.
	Declare(queue string) error
	// Producer opens a new connection.
	Producer(queue string) (Producer, error)
	// Consume opens a new connection, and until ctx ends acknowledges each
	// message and passes it to got. It prefetches at most window messages.
	Consume(ctx context.Context, queue string, got func(body []byte)) error
	// Depth returns how many messages the server still holds.
	Depth(queue string) (int, error)
}

// A Producer is used from one goroutine.
type Producer interface {
	// Send queues a message. body is not changed before its confirm.
	Send(body []byte) error
	// Confirm waits for the oldest unconfirmed message.
	Confirm() error
	Close()
}

type newDriver func(*Site) Driver

var drivers = map[string]newDriver{
	"barge":           func(s *Site) Driver { return &barge{site: s, persistent: true} },
	"barge-mem":       func(s *Site) Driver { return &barge{site: s} },
	"valkey-list":     func(s *Site) Driver { return &valkeyList{site: s, appendOnly: "yes"} },
	"valkey-list-mem": func(s *Site) Driver { return &valkeyList{site: s, appendOnly: "no"} },
}
