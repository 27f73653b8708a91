package sim

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

// Producers at both sites put to Q at head office. A program there moves each message to DONE at the
// shop in a transaction, and another takes it there. Each must pass both once and in order.
//
// From hubSeeds up there are two shops. The producers publish instead, and the program takes each message from a
// durable subscription and puts it to DONE at both. A second subscription feeds FED at both.
type traffic struct {
	shops   []*site
	orders  []*order
	clients []*client
	links   []*link
	sockets []*socket
}

const hubSeeds = 1_000_000_000

// A course is the way that messages go.
type course struct {
	shops             []string
	entry, work, exit string   // the address of producers, the program's source, and its address
	ends              []string // the queues at each shop
}

func (w *world) course() course {
	if w.seed < hubSeeds {
		return course{[]string{"SHOP"}, "Q@HQ", "Q", "DONE@SHOP", []string{"DONE"}}
	}
	return course{[]string{"SHOP", "SHOP2"}, "topic=orders", "subscription=WORK", "DONE@*", []string{"DONE", "FED"}}
}

// subscriptions returns those of a manager. A shop's has head office publish what is published there.
func (w *world) subscriptions(manager string) []config.Subscription {
	switch {
	case w.seed < hubSeeds:
		return nil
	case manager == "HQ":
		return []config.Subscription{{Name: "WORK", Topic: "orders"}, {Name: "FEED", Topic: "#", To: "FED@*"}}
	}
	return []config.Subscription{{Name: "ONWARD", Topic: "orders", To: "@HQ"}}
}

// A site is where an engine runs, while one does.
type site struct{ engine *engine.Engine }

// An order is what one producer sends.
type order struct {
	atShop        bool
	bodies        [][]byte
	stored, moved int
	consumed      []int // by each consumer
}

func (w *world) engineEnv() engine.Env {
	return engine.Env{Now: w.now, Random: w.source, Logger: zerolog.Nop()}
}

func (w *world) newEngine(disk *memfs.FS, name string, partners ...string) *engine.Engine {
	c := config.NewCatalog()
	c.Manager = config.NewManager(name)
	for _, queue := range append(w.course().ends, "Q") {
		c.Queues[queue] = config.NewQueue(queue, config.FromFile)
	}
	for _, partner := range partners {
		defineChannels(c, partner)
	}
	granted := []config.Pattern{"Q", "DONE"}
	if w.seed >= hubSeeds {
		granted = append(granted, "FED", "topic=orders")
	}
	for _, queue := range granted {
		grant := config.Grant{Who: "partner", Queue: queue, Privileges: []config.Privilege{config.Deliver}}
		c.Grants["partner on "+string(queue)] = grant
	}
	for _, def := range w.subscriptions(name) {
		def.Source = config.FromFile
		c.Put(def)
	}
	e, err := engine.Open(disk, w.engineEnv())
	if err == nil {
		_, err = e.Redefine(c, nil, false)
	}
	if err != nil {
		panic(err)
	}
	return e
}

func defineChannels(c *config.Catalog, partner string) {
	for channel, kind := range map[string]config.ChannelType{
		c.Manager.Name + "." + partner: config.Sender,
		partner + "." + c.Manager.Name: config.Receiver,
	} {
		def := config.NewChannel(channel, config.FromFile)
		def.Type = kind
		def.Partner = partner
		def.Address = "127.0.0.1:1"
		if kind == config.Receiver {
			def.User = "partner"
		}
		c.Channels[channel] = def
	}
}

func (w *world) startTraffic() {
	course := w.course()
	for _, name := range course.shops {
		disk := memfs.New(firstDisk * 4)
		w.shops = append(w.shops, &site{w.newEngine(disk, name, "HQ")})
		disk.SetCapacity(roomyDisk)
	}
	w.add(w.keepUpShops, w.serve, w.serve, w.serve)
	for i := range 2 + w.IntN(2) {
		o := &order{atShop: i == 0, consumed: make([]int, len(course.shops)*len(course.ends))}
		w.orders = append(w.orders, o)
		var shop *site
		if o.atShop {
			shop = w.shops[0]
		}
		w.newClient(shop, func(c *client) { c.produce(i) })
	}
	w.newClient(nil, (*client).move)
	for i, shop := range w.shops {
		for j, queue := range course.ends {
			w.newClient(shop, func(c *client) { c.consume(queue, i*len(course.ends)+j) })
		}
	}
	w.newProgram(nil, (*client).askStaleLeader)
	for i, name := range course.shops {
		w.newLink(name+".HQ", w.shops[i])
		w.newLink("HQ."+name, w.shops[i])
	}
}

func (w *world) endTraffic() {
	for _, c := range w.clients {
		c.end()
	}
}

func (w *world) keepUpShops() {
	for _, shop := range w.shops {
		e := shop.engine
		e.Dispatch()
		if err := e.Log().Sync(e.Written()); err != nil {
			w.fail("a shop has failed: %v", err)
		}
	}
}

func (w *world) undelivered() string {
	for i, o := range w.orders {
		if slices.Min(o.consumed) < len(o.bodies) {
			return fmt.Sprintf("producer %d has made %d, of which %d are stored, %d moved and %d consumed",
				i, len(o.bodies), o.stored, o.moved, o.consumed)
		}
	}
	return ""
}

// pass counts a message past a point.
func (w *world) pass(count *int, n int, where string) {
	switch {
	case n < *count:
		w.fail("message %d is doubled at %s", n, where)
	case n > *count:
		w.fail("message %d has come to %s in place of %d, which is lost or late", n, where, *count)
	}
	*count++
}

// A socket is a connection to an engine. As in qmgr, a frame leaves only once its commit is synced.
type socket struct {
	site    *site
	machine *machine // nil at the shop
	engine  *engine.Engine
	session *engine.Session
	in      [][]byte
	out     []gated
	hungUp  bool
	served  bool // further up the stack
	closed  bool
}

type gated struct {
	frame []byte
	after store.Index
}

// dial reaches a shop or, for nil, any machine that thinks it leads. It may return nil.
func (w *world) dial(shop *site) *socket {
	if shop != nil {
		return w.socketAt(shop, nil)
	}
	m := pick(w, w.machines...)
	if !m.running() || m.engine == nil {
		return nil
	}
	if m != w.leader() {
		w.events[staleLeader]++
	}
	return w.socketAt(&m.site, m)
}

func (w *world) socketAt(at *site, m *machine) *socket {
	s := &socket{site: at, machine: m, engine: at.engine}
	w.sockets = append(w.sockets, s)
	return s
}

func (s *socket) Send(f wire.Frame, after store.Index) {
	s.out = append(s.out, gated{wire.Append(nil, f), after})
}

func (s *socket) Congested() bool { return false }

func (s *socket) broken() bool { return s.hungUp || s.site.engine != s.engine }

func (s *socket) asleep() bool { return s.machine != nil && !s.machine.awake() }

func (s *socket) write(f wire.Frame) { s.in = append(s.in, wire.Append(nil, f)) }

// read returns nil if nothing has come.
func (s *socket) read() wire.Frame {
	if len(s.out) == 0 || s.broken() || s.asleep() || !s.engine.Log().Synced(s.out[0].after) {
		return nil
	}
	next := s.out[0]
	s.out = s.out[1:]
	return decode(next.frame)
}

func decode(frame []byte) wire.Frame {
	f, err := wire.Decode(frame)
	if err != nil {
		panic(err)
	}
	return f
}

// serve has the engines take some of what was written. That may outlast the caller's hanging up.
func (w *world) serve() {
	for _, s := range slices.Clone(w.sockets) {
		if !s.served && !s.gone() && !s.asleep() && !w.oneIn(2) && (!s.hungUp || w.oneIn(5)) {
			w.serveOne(s)
		}
	}
	w.sockets = slices.DeleteFunc(w.sockets, (*socket).gone)
}

func (s *socket) gone() bool { return s.closed || s.site.engine != s.engine }

// serveOne lets the world go on, if a put must wait for the followers' room.
func (w *world) serveOne(s *socket) {
	s.served = true
	for n := 1 + w.IntN(6); n > 0 && len(s.in) > 0 && !s.gone(); n-- {
		_ = s.session.Handle(decode(s.in[0])) // a refusal comes back as a frame
		s.in = s.in[1:]
	}
	s.served = false
	s.closed = s.hungUp && (len(s.in) == 0 || w.oneIn(3))
	if s.closed {
		s.session.Close()
	}
	s.engine.Dispatch()
}

func (m *machine) cutConnection() {
	if len(m.sockets) > 0 {
		m.note(linkCut, "a client or channel")
		pick(m.world, m.sockets...).hungUp = true
	}
}

// patienceTicks is how long a client or a channel waits for a silent manager.
const patienceTicks = 20

// A client is a program, written as one would be. It gives way to the world whenever it waits.
type client struct {
	*world
	shop   *site // nil at head office
	qmgr   *socket
	ticket wire.Ticket
	number uint64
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

// newClient is newProgram for one that stays connected.
func (w *world) newClient(shop *site, round func(*client)) {
	w.newProgram(shop, func(c *client) {
		if c.qmgr != nil && !c.qmgr.broken() || c.connect() {
			round(c)
		}
	})
}

// newProgram has a program do one round of work after another.
func (w *world) newProgram(shop *site, round func(*client)) {
	c := &client{world: w, shop: shop}
	resume, end := iter.Pull(func(yield func(struct{}) bool) {
		c.yield = yield
		for c.wait() {
			round(c)
		}
	})
	c.end = end
	w.clients = append(w.clients, c)
	w.add(func() { resume() })
}

func (c *client) wait() bool {
	c.ended = c.ended || !c.yield(struct{}{})
	return !c.ended
}

// connect first learns what became of the last connection's requests.
func (c *client) connect() bool {
	c.qmgr = c.dial(c.shop)
	if c.qmgr == nil {
		return false
	}
	c.qmgr.session, _ = c.qmgr.engine.Connect(et.Admin, c.qmgr) // an administrator is not refused
	c.qmgr.session.Agree(wire.ClientFeatures)
	ticket, _ := c.qmgr.session.Ticket() // nor does the source of randomness fail
	if c.ticket != (wire.Ticket{}) {
		c.qmgr.write(&wire.Recall{Request: 1, Ticket: c.ticket})
		recalled, ok := c.read().(*wire.Recalled)
		if !ok {
			c.qmgr.hungUp = true
			return false
		}
		for _, r := range c.unknown {
			if recalled.History.Has(r.number) {
				c.events[doubtSettled]++
				r.done()
			}
		}
		c.qmgr.write(&wire.Forget{Secret: c.ticket.Secret})
	}
	c.ticket = ticket
	c.number = 0
	c.unknown = nil
	return true
}

// read returns nil if the connection breaks first.
func (c *client) read() wire.Frame {
	for since := c.ticks; !c.qmgr.broken() && c.ticks < since+patienceTicks; {
		if f := c.qmgr.read(); f != nil {
			return f
		}
		if !c.wait() {
			break
		}
	}
	c.qmgr.hungUp = true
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
	c.qmgr.write(f)
	for {
		switch f := c.read().(type) {
		case nil:
			return false
		case *wire.Done:
			if f.Reason == wire.NoMessage || f.Reason == 0 && f.Request != lastRequest {
				continue // the end of a stream that it has closed
			}
			if f.Reason != 0 {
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
	c.qmgr.hungUp = true
	switch f.Reason {
	case wire.NoSpace:
		c.events[noSpace]++
	case wire.Corrupt, wire.Failed: // its manager is about to exit, and is checked for having cause
	default:
		c.fail("a client is refused: %v", f.Err())
	}
}

func (c *client) commit(done func()) {
	if c.finish(&wire.Flush{Request: lastRequest}) {
		c.finish(&wire.End{Request: lastRequest, Tx: 1, Commit: true, Number: c.numbered(done)})
	}
}

func newPut(address string, body []byte) *wire.Put {
	return &wire.Put{Address: address, Pipeline: 1, Message: wire.Message{Body: body, Type: 1}}
}

// produce puts a few more, in a pipeline or in a transaction that may stay open while segments are recycled.
func (c *client) produce(producer int) {
	o := c.orders[producer]
	for range 1 + c.IntN(3) {
		if !c.calm() && len(o.bodies)-o.stored < 4 && len(o.bodies)-slices.Min(o.consumed) < 30 {
			body := fmt.Appendln(nil, producer, len(o.bodies))
			o.bodies = append(o.bodies, append(body, make([]byte, c.IntN(pick(c.world, 100, 1000, 6000)))...))
		}
	}
	from, to, inTx := o.stored, len(o.bodies), c.oneIn(3)
	if from == to {
		return
	}
	for n := from; n < to; n++ {
		put := newPut(c.course().entry, o.bodies[n])
		if inTx {
			put.Tx = 1
		} else {
			put.Number = c.numbered(func() { o.stored = n + 1 })
			put.Request = put.Number
		}
		c.qmgr.write(put)
	}
	if !inTx {
		c.finish(&wire.Flush{Request: lastRequest})
		return
	}
	for until := c.ticks + c.IntN(pick(c.world, 1, 1, 1, 60)); c.ticks < until && !c.qmgr.broken(); {
		if !c.wait() {
			return
		}
	}
	c.commit(func() { o.stored = to })
}

type delivery struct {
	*order
	n   int
	tag uint64
}

// receive returns the messages that a queue has now. It is nil if the connection has broken.
func (c *client) receive(queue string) (got []delivery, empty bool) {
	credit := 1 + c.IntN(8)
	c.qmgr.write(&wire.Receive{
		Request: 1, Queue: queue, Messages: uint32(credit), Limit: uint64(credit), Bytes: 1 << 20,
		ForTx: true, NoWait: true,
	})
	for len(got) < credit {
		var m wire.Message
		switch f := c.read().(type) {
		case *wire.Delivery:
			_ = new(codec.Codec).Decode(f.Message, &m) // identify will fail
			if d, ok := c.identify(m.Body, f.Tag); ok {
				got = append(got, d)
			}
		case *wire.Done:
			if f.Reason != wire.NoMessage {
				c.refused(f)
				return nil, false
			}
			return got, len(got) == 0
		case nil:
			return nil, false
		}
	}
	return got, false
}

func (w *world) identify(body []byte, tag uint64) (d delivery, ok bool) {
	var producer int
	line, _, _ := bytes.Cut(body, []byte("\n"))
	_, err := fmt.Sscan(string(line), &producer, &d.n)
	if err != nil || !bytes.Equal(body, w.orders[producer].bodies[d.n]) {
		w.fail("a message is not as it was put: %.20q", body)
		return d, false
	}
	return delivery{w.orders[producer], d.n, tag}, true
}

// move also checks that its source is not called empty while it has a message that was confirmed before it asked.
func (c *client) move() {
	owed := slices.ContainsFunc(c.orders, func(o *order) bool { return !o.atShop && o.stored > o.moved })
	got, empty := c.receive(c.course().work)
	if empty {
		c.events[emptyQueue]++
	}
	if empty && owed {
		c.fail("%s is called empty, and a confirmed message is lost or hidden", c.course().work)
	}
	for _, d := range got {
		put := newPut(c.course().exit, d.bodies[d.n])
		put.Tx = 1
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Tx: 1})
		c.qmgr.write(put)
	}
	if c.qmgr.broken() || !c.finish(&wire.Close{Request: lastRequest, Stream: 1}) || len(got) == 0 {
		c.rest()
		return
	}
	c.commit(func() {
		for _, d := range got {
			c.pass(&d.moved, d.n, c.course().work)
		}
	})
}

// rest lets an idle group fall silent.
func (c *client) rest() {
	for until := c.ticks + 1 + c.IntN(6); c.ticks < until; {
		if !c.wait() {
			return
		}
	}
}

func (c *client) consume(queue string, consumer int) {
	got, _ := c.receive(queue)
	for _, d := range got {
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Number: c.numbered(func() {
			c.events[delivered]++
			c.pass(&d.consumed[consumer], d.n, queue)
		})})
	}
	if !c.qmgr.broken() {
		c.finish(&wire.Close{Request: lastRequest, Stream: 1})
	}
}
