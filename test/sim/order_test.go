package sim

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/bargemq/barge/ipc/wire"
)

// An order is all that one producer is to send, and the check on what becomes of it.
type order struct {
	producer        int
	to              *site // in an estate
	from            *site // in a broadcast
	endless         func() *message
	messages        []*message
	stored          int // as far as the producer knows
	moved, consumed tally
}

type message struct {
	body, cargo    []byte
	priority       uint8
	volatile, sent bool
	// These are for a broadcast.
	address, supersedes string
}

// A tally follows an order past one point.
type tally struct {
	next [2]int // by priority: no earlier message may pass from now on
	left int    // persistent messages
}

func (w *world) newOrder(producer int, withCargo bool) *order {
	o := &order{producer: producer}
	for range 10 + w.IntN(50) {
		m := &message{priority: uint8(w.IntN(2)), volatile: w.oneIn(8), body: w.noise(w.IntN(pick(w, 100, 3000)))}
		if withCargo && w.oneIn(20) {
			m.cargo = w.noise(1 + w.IntN(3*wire.ChunkSize))
		}
		o.add(m)
	}
	return o
}

// add starts m's body with what tells it from every other.
func (o *order) add(m *message) {
	m.body = append(fmt.Appendf(nil, "%d %d ", o.producer, len(o.messages)), m.body...)
	o.messages = append(o.messages, m)
	if !m.volatile {
		o.moved.left++
		o.consumed.left++
	}
}

// floodAhead is how far an endless order may be ahead of its consumer.
const floodAhead = 100

// extend adds to an endless order, while any other is unfinished.
func (w *world) extend(o *order) {
	unfinished := func(other *order) bool { return other.endless == nil && !other.complete() }
	for o.endless != nil && o.consumed.left < floodAhead && slices.ContainsFunc(w.orders, unfinished) {
		o.add(o.endless())
	}
}

// progress notes that an order has got further. An endless one counts only once it is to end.
func (w *world) progress(o *order) {
	if o.endless == nil || !slices.ContainsFunc(w.orders, func(o *order) bool { return o.endless == nil && !o.complete() }) {
		w.movedAt = w.now
	}
}

func (w *world) noise(size int) []byte {
	data := make([]byte, size)
	_, _ = w.source.Read(data)
	return data
}

func (o *order) complete() bool { return o.stored == len(o.messages) && o.consumed.left == 0 }

// identify returns nil for a message that nobody put.
func (w *world) identify(m *wire.Message) (o *order, n int) {
	var producer int
	if _, err := fmt.Sscan(string(m.Body[:min(len(m.Body), 12)]), &producer, &n); err == nil && producer < len(w.orders) {
		if o = w.orders[producer]; n < len(o.messages) && bytes.Equal(m.Body, o.messages[n].body) && m.Priority == o.messages[n].priority {
			return o, n
		}
	}
	w.fail("a message is not as it was put: %.20q", m.Body)
	return nil, 0
}

// pass is the promise: within a priority each persistent message comes once and in
// order, and each other one at most once.
func (w *world) pass(o *order, t *tally, n int, where string) {
	w.progress(o)
	m := o.messages[n]
	next := &t.next[m.priority]
	if n < *next {
		w.fail("message %d of producer %d is doubled or out of order on %s", n, o.producer, where)
	}
	for ; *next < n; *next++ {
		if skipped := o.messages[*next]; skipped.priority == m.priority && !skipped.volatile {
			w.fail("message %d of producer %d is lost or overtaken on %s", *next, o.producer, where)
		}
	}
	if *next = n + 1; !m.volatile {
		t.left--
	}
}
