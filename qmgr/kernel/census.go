package kernel

import (
	"errors"
	"time"

	"github.com/bargemq/barge/ipc/sysv"
)

// A census counts a queue's messages by content. Going towards the head it may
// count one twice as others leave, but cannot miss one that stays, however long it takes.
type census struct {
	from    sighting
	next    int64 // the index to copy
	present map[uint64]int
	peeker  sysv.Peeker
	// conclusive says that any later msgrcv will change the queue's time of receipt.
	conclusive bool
}

func newCensus(from sighting) *census {
	// The kernel's times are whole seconds, and a little behind ours.
	age := time.Now().Unix() - from.Received
	return &census{from: from, next: from.Messages - 1, present: map[uint64]int{}, conclusive: age > 1 || age < -1}
}

// advance copies at least one message, and goes on for a time. The queue's depth is now at most that given.
func (c *census) advance(id sysv.Queue, depth int64, allowed time.Duration) (done bool, err error) {
	c.next = min(c.next, depth-1)
	for began := time.Now(); c.next >= 0; {
		m, err := c.peeker.Peek(id, c.next)
		if err == nil {
			c.present[contentOf(m)]++
		} else if !errors.Is(err, sysv.ErrNoMessage) {
			return false, err
		}
		c.next--
		if time.Since(began) >= allowed {
			break
		}
	}
	return c.next < 0, nil
}
