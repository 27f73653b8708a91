package sim

import (
	"bytes"
	"iter"
	"math"
	"slices"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// A client is a program, written as one would be. It gives way to the world whenever it waits.
type client struct {
	*site
	sockets sockets
	qmgr    *socket
	ticket  wire.Ticket
	number  uint64
	current bool // it offers features, as a released client does not
	// unknown are the requests whose effects it has yet to count, in order.
	unknown []request

	yield func(struct{}) bool
	ended bool
	end   func()
}

type request struct {
	number uint64
	done   func()
}

// newClient has a program do one round of work after another.
func (w *world) newClient(s *site, round func(*client)) {
	c := &client{site: s, current: w.estate != nil && !w.oneIn(4)}
	resume, end := iter.Pull(func(yield func(struct{}) bool) {
		for c.yield = yield; c.wait(); {
			if c.connected() || c.connect() {
				round(c)
			}
		}
	})
	c.end, w.clients = end, append(w.clients, c)
	w.add(func() { resume() })
	w.add(func() { c.sockets.serveOne(w) })
}

func (c *client) wait() bool {
	c.ended = c.ended || !c.yield(struct{}{})
	return !c.ended
}

func (c *client) connected() bool { return c.qmgr != nil && !c.qmgr.hungUp && !c.qmgr.dead() }

func (c *client) cut() {
	if c.connected() {
		c.note(clientCut, c.name)
		c.qmgr.hungUp = true
	}
}

// connect first learns what became of the last connection's requests.
func (c *client) connect() bool {
	e := c.engine
	if e == nil {
		return false
	}
	c.qmgr = &socket{site: c.site, engine: e}
	c.qmgr.session, _ = e.Connect(et.Admin, c.qmgr) // an administrator is not refused
	ticket, _ := c.qmgr.session.Ticket()            // nor does the source of randomness fail
	if c.current {
		c.qmgr.session.Agree(wire.ClientFeatures)
	}
	if c.sockets = append(c.sockets, c.qmgr); c.ticket != (wire.Ticket{}) {
		c.qmgr.write(&wire.Recall{Request: 1, Ticket: c.ticket})
		recalled, ok := c.read().(*wire.Recalled)
		if !ok {
			c.qmgr.hungUp = true
			return false
		}
		for _, r := range c.unknown {
			if recalled.History.Has(r.number) {
				c.note(doubtSettled, c.name)
				r.done()
			}
		}
		c.qmgr.write(&wire.Forget{Secret: c.ticket.Secret})
	}
	c.ticket, c.number, c.unknown = ticket, 0, nil
	return true
}

// read returns nil if the connection breaks first.
func (c *client) read() wire.Frame {
	for c.connected() {
		if f := c.qmgr.read(); f != nil {
			return f
		} else if !c.wait() {
			break
		}
	}
	return nil
}

func (c *client) numbered(done func()) uint64 {
	c.number++
	c.unknown = append(c.unknown, request{c.number, done})
	return c.number
}

const lastRequest = 1 << 40

// finish sends a frame whose request is lastRequest, and reports whether it and all before it have succeeded.
func (c *client) finish(f wire.Frame) bool {
	for c.qmgr.write(f); ; {
		switch f := c.read().(type) {
		case nil:
			return false
		case *wire.Stored:
			if len(c.unknown) > 0 && c.ticket.IDOf(c.unknown[0].number) == f.ID {
				c.unknown[0].done()
				c.unknown = c.unknown[1:]
			}
		case *wire.Done:
			if f.Reason == wire.NoMessage {
				continue // the end of a stream that it has closed
			} else if f.Reason != 0 {
				c.refused(f)
				return false
			}
			for _, r := range c.unknown {
				r.done()
			}
			c.unknown = nil
			return true
		}
	}
}

func (c *client) refused(f *wire.Done) {
	switch c.qmgr.hungUp = true; f.Reason {
	case wire.NoSpace:
		c.events[noSpace]++
	case wire.QueueFull:
	default:
		c.fail("a client at %s is refused: %v", c.name, f.Err())
	}
}

func (c *client) commit(done func()) {
	if !c.finish(&wire.Flush{Request: lastRequest}) {
		return
	}
	end := &wire.End{Request: lastRequest, Tx: 1}
	if !c.oneIn(6) {
		end.Commit, end.Number = true, c.numbered(done)
	}
	c.finish(end)
}

func (m *message) put(address string) *wire.Put {
	put := &wire.Put{Address: address, Pipeline: 1, Message: wire.Message{Body: m.body, Type: 1, Priority: m.priority}}
	if m.address != "" {
		put.Address = m.address
		put.Message.Header = (&wire.Header{Supersede: m.supersedes}).Encode()
	}
	if m.volatile {
		put.Persistence = wire.NonPersistent
	}
	return put
}

// produce puts the next few of an order, in a pipeline or a transaction.
func (c *client) produce(o *order, address string) {
	for o.stored < len(o.messages) && o.messages[o.stored].volatile && o.messages[o.stored].sent {
		o.stored++
	}
	from, inTx := o.stored, c.oneIn(3)
	to := min(from+1+c.IntN(pick(c.world, 2, 3)), len(o.messages))
	if from == to {
		return
	}
	for n := from; n < to; n++ {
		m := o.messages[n]
		if m.volatile && m.sent {
			continue // it may have arrived, and nothing would say
		}
		put := m.put(address)
		if m.sent = true; m.cargo != nil {
			put.Message.Cargo, put.Message.Attachments = uint64(1000+n), []wire.Attachment{{Name: "file", Size: int64(len(m.cargo))}}
			for chunk := range slices.Chunk(m.cargo, wire.ChunkSize) {
				c.qmgr.write(&wire.Upload{Request: put.Message.Cargo, Address: put.Address, Data: chunk})
			}
		}
		if inTx {
			put.Tx = 1
		} else {
			put.Number = c.numbered(func() { o.stored = n + 1 })
			put.Request = put.Number
		}
		c.qmgr.write(put)
	}
	if inTx {
		c.commit(func() { o.stored = to })
	} else {
		c.finish(&wire.Flush{Request: lastRequest})
	}
}

// produceWaiting puts the next few of an order in a pipeline, or one with cargo, and waits for room.
func (c *client) produceWaiting(o *order) {
	c.extend(o)
	for o.stored < len(o.messages) && o.messages[o.stored].volatile && o.messages[o.stored].sent {
		o.stored++
	}
	for n := o.stored; n < len(o.messages) && len(c.unknown) < 8; n++ {
		m := o.messages[n]
		if m.volatile && m.sent || m.cargo != nil && len(c.unknown) > 0 {
			break
		}
		put := m.put("Q@" + o.to.name)
		put.Wait = math.MaxInt64
		if m.cargo != nil && !c.upload(put, m.cargo) {
			return
		}
		m.sent = true
		put.Number = c.numbered(func() { o.stored = n + 1; c.progress(o) })
		put.Request = put.Number
		c.qmgr.write(put)
		if m.cargo != nil {
			break
		}
	}
	for len(c.unknown) > 0 && c.answered(c.read()) {
		c.unknown[0].done()
		c.unknown = c.unknown[1:]
	}
}

// answered reports whether f is anything but a refusal or the end of the connection.
func (c *client) answered(f wire.Frame) bool {
	if done, isRefusal := f.(*wire.Done); isRefusal {
		c.refused(done)
		return false
	}
	return f != nil
}

func (c *client) upload(put *wire.Put, cargo []byte) bool {
	m := &put.Message
	m.Cargo, m.Attachments = lastRequest+c.number, []wire.Attachment{{Name: "file", Size: int64(len(cargo))}}
	if c.current {
		f := m.Declaration(len(m.Body))
		f.Request, f.Address, f.Wait = m.Cargo, put.Address, put.Wait
		c.qmgr.write(&f)
		if !c.answered(c.read()) {
			return false
		}
	}
	for chunk := range slices.Chunk(cargo, wire.ChunkSize) {
		c.qmgr.write(&wire.Upload{Request: m.Cargo, Address: put.Address, Data: chunk, Wait: put.Wait})
	}
	return true
}

// takeSlowly is an estate's consumer.
func (c *client) takeSlowly(slowness int) {
	if !c.oneIn(slowness) {
		return
	}
	got := c.receive("Q")
	if got == nil || slices.ContainsFunc(got, func(d delivery) bool { return !c.download(d) }) {
		return
	}
	for _, d := range got {
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Number: c.numbered(func() {
			c.note(delivered, c.name)
			c.pass(d.order, &d.consumed, d.n, "Q")
		})})
	}
	c.finish(&wire.Close{Request: lastRequest, Stream: 1})
}

type delivery struct {
	*order
	n     int
	tag   uint64
	cargo uint64
}

// receive waits for a message, and returns it with any that have come by then.
func (c *client) receive(queue string) (got []delivery) {
	c.qmgr.write(&wire.Receive{Request: 1, Queue: queue, Messages: uint32(1 + c.IntN(5)), Bytes: 1 << 20, ForTx: true})
	for len(got) == 0 || len(c.qmgr.out) > 0 {
		var m wire.Message
		f, ok := c.read().(*wire.Delivery)
		if !ok || new(codec.Codec).Decode(f.Message, &m) != nil {
			c.qmgr.hungUp = true
			return nil
		}
		o, n := c.identify(&m)
		if o == nil {
			return nil
		}
		got = append(got, delivery{o, n, f.Tag, m.Cargo})
	}
	return got
}

func (c *client) download(d delivery) (whole bool) {
	return c.downloadCargo(d.cargo, d.messages[d.n])
}

func (c *client) downloadCargo(cargo uint64, m *message) (whole bool) {
	for index, want := range slices.Collect(slices.Chunk(m.cargo, wire.ChunkSize)) {
		c.qmgr.write(&wire.Download{Request: 2, Cargo: cargo, Index: uint64(index)})
		f := c.read()
		for isOfStream(f) {
			f = c.read()
		}
		if chunk, ok := f.(*wire.Chunk); f == nil {
			return false
		} else if !ok || !bytes.Equal(chunk.Data, want) {
			c.fail("the attachment of message %.8q is not as it was put", m.body)
		}
	}
	return true
}

func isOfStream(f wire.Frame) bool {
	switch f.(type) {
	case *wire.Delivery, *wire.OnDemand:
		return true
	}
	return false
}

func (c *client) move() {
	got := c.receive("Q")
	if got == nil || slices.ContainsFunc(got, func(d delivery) bool { return !c.download(d) }) {
		return
	}
	for _, d := range got {
		put := d.messages[d.n].put("DONE")
		put.Tx = 1
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Tx: 1})
		c.qmgr.write(put)
	}
	if !c.finish(&wire.Close{Request: lastRequest, Stream: 1}) {
		return
	}
	c.commit(func() {
		for _, d := range got {
			if c.pass(d.order, &d.moved, d.n, "Q"); d.cargo != 0 {
				c.events[attachment]++
			}
		}
	})
}

func (c *client) consume() {
	got := c.receive("DONE")
	if got == nil {
		return
	}
	for _, d := range got[:1+c.IntN(len(got))] {
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Number: c.numbered(func() {
			c.note(delivered, c.name)
			c.pass(d.order, &d.consumed, d.n, "DONE")
		})})
	}
	c.finish(&wire.Close{Request: lastRequest, Stream: 1, Seen: got[len(got)-1].tag})
}
