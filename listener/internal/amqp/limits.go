package amqp

import (
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

const (
	// A client is asked to beat as often as it asks Barge to, within these. It is cut off after twice that.
	slowestBeat  = 30 * time.Second
	quickestBeat = 5 * time.Second
	shortestIdle = 100 * time.Millisecond // that a client may ask for

	maxName = 1024 // of a link

	// producerCredit is how many of a link's messages may await their outcomes.
	producerCredit = 1024
	// maxUnanswered is the same for a connection, which is then read no further for a while.
	maxUnanswered = 32_768
	// longestWhole is the longest message that is gathered. A longer one is passed on in chunks.
	longestWhole = 128 << 10

	// messagesAhead and bytesAhead are what qmgr may send a link before that has been passed on.
	messagesAhead = 1024
	bytesAhead    = 256 << 10
	// maxHeld bounds the messages that wait for all of a connection's session windows.
	maxHeld = 64 << 20
)

// An allowance bounds what a connection keeps in the listener's memory.
type allowance struct {
	open       int // each of sessions, links and transactions
	unfinished int // messages of which only some frames have come
}

// Anyone may connect, so a caller is allowed little until qmgr has granted it something.
var (
	strangers = allowance{open: 256, unfinished: 4}
	users     = allowance{open: wire.MaxOpen, unfinished: 256}
)

// admit refuses one more of something, if the connection has its limit.
func (c *connection) admit(count, limit int, what string) error {
	if count < limit {
		return nil
	}
	fix := "end some"
	if c.allowed == strangers {
		fix = "that rises once a link to a queue or a topic has been attached"
	}
	return frame.Errorf(frame.LimitExceeded, "this connection has %d %s, which is the limit: %s", limit, what, fix)
}
