package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// Seeds from broadcastSeeds up build a broadcast.
const broadcastSeeds = 2_000_000_000

const (
	fannedOut      event = "fan-out delivered"
	published      event = "publication delivered"
	republished    event = "publication from another site"
	superseded     event = "message superseded"
	siteAway       event = "site away until the rest had all"
	lateSubscriber event = "subscription made under traffic"
)

var broadcastEvents = []event{
	killed, powerCut, failedSync, failedWrite, inRecovery, cleanStop, diskFilled, linkCut, linkRestart, clientCut,
	stall, clockJump, noSpace, doubtSettled, checkpoint, attachment, delivered, longPause, preparation,
	fannedOut, published, republished, superseded, siteAway, lateSubscriber,
}

const (
	everySpoke = "Q@*"
	newsTopic  = "topic=news/today"
	pricesHere = "topic=prices"
)

// A broadcast is a hub whose producers put to all its spokes, put to one, and publish. A spoke may publish too.
//
// Each site has a durable subscription to the news, and another that publishes it again at all its partners, which
// would make a loop. The hub feeds prices to Q at each spoke, and to a second queue at the first.
type broadcast struct {
	*world
	hub     *site
	readers []*reader
	away    *site // whose links are down until every other has had all its messages, or nil
}

func (w *world) buildBroadcast() {
	b := &broadcast{world: w}
	w.broadcast = b
	names := []string{"HUB", "S0", "S1", "S2"}[:3+w.IntN(2)]
	for _, name := range names {
		h := hardware{first: pick[int64](w, tinySegments, smallSegments), capacity: roomyDisk}
		w.sites = append(w.sites, w.newSite(name, h, func(c *config.Catalog) { b.define(c, name, names[1:]) }))
	}
	b.hub = w.sites[0]
	spokes := w.sites[1:]
	if w.oneIn(2) {
		b.away = pick(w, spokes[1:]...)
	}
	b.addProducer(b.hub, everySpoke, everySpoke, "Q@S0", "Q@S1", newsTopic, pricesHere)
	if w.oneIn(2) {
		b.addProducer(b.hub, everySpoke, newsTopic)
	}
	if w.oneIn(2) {
		b.addProducer(spokes[0], newsTopic)
	}
	for _, s := range spokes {
		w.links = append(w.links, w.newLink(b.hub, s), w.newLink(s, b.hub))
		b.addReader(s, "Q", everySpoke, "Q@"+s.name, pricesHere)
	}
	b.addReader(spokes[0], "Q.SECOND", pricesHere)
	for _, s := range w.sites {
		b.addReader(s, "subscription=NEWS", newsTopic)
	}
	b.addLateReader()
	w.add(b.endAbsence)
}

func (b *broadcast) define(c *config.Catalog, name string, spokes []string) {
	c.Manager = config.NewManager(name)
	channels := layout{byQueue: b.oneIn(2)}
	for _, spoke := range spokes {
		channels.defineChannel(c, "HUB", spoke)
		channels.defineChannel(c, spoke, "HUB")
	}
	for _, queue := range []config.Pattern{"Q*", "topic=news/#"} {
		c.Grant(config.Grant{Who: "partner", Queue: queue, Privileges: []config.Privilege{config.Deliver}})
	}
	subscriptions := []config.Subscription{
		{Name: "NEWS", Topic: "news/+", MaxDepth: pick[int64](b.world, 0, 0, 6)},
		{Name: "ONWARD", Topic: "news/#", To: "@*"},
	}
	if name == "HUB" {
		subscriptions = append(subscriptions,
			config.Subscription{Name: "PRICES", Topic: "prices", To: everySpoke},
			config.Subscription{Name: "SECOND", Topic: "prices/#", To: "Q.SECOND@S0"},
		)
	}
	for _, def := range subscriptions {
		def.Source = config.FromFile
		c.Put(def)
	}
	q := config.NewQueue("Q", config.FromFile)
	q.MaxDepth = pick[int64](b.world, config.NoLimit, config.NoLimit, 3)
	c.Put(q)
	c.Put(config.NewQueue("Q.SECOND", config.FromFile))
}

func (b *broadcast) addProducer(s *site, addresses ...string) {
	o := &order{producer: len(b.orders), from: s}
	withCargo, withKeys := b.oneIn(3), b.oneIn(2)
	for range 8 + b.IntN(20) {
		m := &message{address: pick(b.world, addresses...), priority: uint8(b.IntN(2))}
		m.body = b.noise(b.IntN(pick(b.world, 100, 3000)))
		if withKeys && b.oneIn(2) {
			m.supersedes = fmt.Sprint("key ", o.producer)
		} else {
			m.volatile = b.oneIn(8)
		}
		if withCargo && b.oneIn(6) {
			m.cargo = b.noise(1 + b.IntN(2*wire.ChunkSize))
		}
		o.add(m)
	}
	b.orders = append(b.orders, o)
	b.newCurrentClient(s, func(c *client) { c.produce(o, "") })
}

func (b *broadcast) newCurrentClient(s *site, round func(*client)) {
	b.newClient(s, round)
	b.clients[len(b.clients)-1].current = true
}

func (b *broadcast) keepsApart(l *link) bool {
	return l.sender.site == b.away || l.receiver.site == b.away
}

func (b *broadcast) endAbsence() {
	waits := func(r *reader) bool { return r.at != b.away && r.lacks() != "" }
	if b.away != nil && !slices.ContainsFunc(b.readers, waits) {
		b.note(siteAway, b.away.name)
		b.away = nil
		b.movedAt = b.now
	}
}

// A reader takes the messages of one queue or subscription, and is the check on them.
type reader struct {
	*broadcast
	at        *site
	queue     string
	addresses []string // those whose messages it is to get
	views     []view   // of each order, once its subscription exists
}

// A view is what a reader has had of an order.
type view struct {
	// It may get none before earliest, and must get all from owedFrom.
	earliest, owedFrom int
	next               [2]int // by priority: no earlier message may come from now on
}

func (b *broadcast) newReader(s *site, queue string, addresses ...string) *reader {
	r := &reader{broadcast: b, at: s, queue: queue, addresses: addresses}
	b.readers = append(b.readers, r)
	return r
}

func (b *broadcast) addReader(s *site, queue string, addresses ...string) {
	r := b.newReader(s, queue, addresses...)
	r.views = make([]view, len(b.orders))
	b.newCurrentClient(s, r.take)
}

// addLateReader has a program subscribe when some of the first order is stored.
func (b *broadcast) addLateReader() {
	r := b.newReader(b.hub, "subscription=LATE", newsTopic, pricesHere)
	after := b.IntN(len(b.orders[0].messages))
	var views []view
	b.newCurrentClient(b.hub, func(c *client) {
		if r.views != nil {
			r.take(c)
			return
		}
		if b.orders[0].stored < after {
			return
		}
		for _, o := range b.orders[len(views):] { // as of its first try, which may take effect
			views = append(views, view{})
			if o.from == b.hub {
				views[o.producer].earliest = o.storedForSure()
			}
		}
		c.qmgr.write(&wire.OpenQueue{Request: 3, Queue: "topic=#", As: "LATE", Durable: true, Access: wire.ToFetch})
		if !c.answered(c.read()) {
			return
		}
		b.note(lateSubscriber, c.name)
		for i, o := range b.orders {
			views[i].owedFrom = o.sent()
		}
		r.views = views
	})
}

// storedForSure returns how many of an order can no longer be put.
func (o *order) storedForSure() int {
	n := o.stored
	for n > 0 && o.messages[n-1].volatile { // which is not waited for
		n--
	}
	return n
}

// sent returns the number after that of the last message that has been.
func (o *order) sent() int {
	n := len(o.messages)
	for n > 0 && !o.messages[n-1].sent {
		n--
	}
	return n
}

func (r *reader) take(c *client) {
	got := c.receive(r.queue)
	if got == nil || slices.ContainsFunc(got, func(d delivery) bool { return !c.download(d) }) {
		return
	}
	for _, d := range got {
		c.qmgr.write(&wire.Settle{Stream: 1, Tag: d.tag, Number: c.numbered(func() { r.pass(d.order, d.n) })})
	}
	c.finish(&wire.Close{Request: lastRequest, Stream: 1})
}

func (r *reader) String() string { return r.queue + " at " + r.at.name }

// isOwed reports whether nothing excuses the lack of a message.
func (r *reader) isOwed(o *order, n int) bool {
	m := o.messages[n]
	return n >= r.views[o.producer].owedFrom && slices.Contains(r.addresses, m.address) && !m.volatile &&
		!slices.ContainsFunc(o.messages[n+1:], func(later *message) bool { return r.replaces(later, m) })
}

// replaces goes by the queue at which two arrive, however they were addressed, and by their topics.
func (r *reader) replaces(later, m *message) bool {
	sameTopic := later.address == m.address || !later.isPublished() && !m.isPublished()
	return m.supersedes != "" && later.supersedes == m.supersedes && sameTopic &&
		slices.Contains(r.addresses, later.address)
}

func (m *message) isPublished() bool { return strings.HasPrefix(m.address, "topic=") }

// pass is the promise: within a priority each comes at most once and in order, and none that is owed is missed.
func (r *reader) pass(o *order, n int) {
	r.movedAt = r.now
	m, v := o.messages[n], &r.views[o.producer]
	switch {
	case !slices.Contains(r.addresses, m.address) || n < v.earliest:
		r.fail("message %d of producer %d, for %s, should not have come to %s", n, o.producer, m.address, r)
	case n < v.next[m.priority]:
		r.fail("message %d of producer %d is doubled or out of order on %s", n, o.producer, r)
	}
	for i := v.next[m.priority]; i < n; i++ {
		switch skipped := o.messages[i]; {
		case skipped.priority != m.priority:
		case r.isOwed(o, i):
			r.fail("message %d of producer %d is lost or overtaken on %s", i, o.producer, r)
		case r.replaces(m, skipped) && i >= v.owedFrom && slices.Contains(r.addresses, skipped.address):
			r.events[superseded]++
		}
	}
	v.next[m.priority] = n + 1
	r.count(o, m)
}

func (r *reader) count(o *order, m *message) {
	r.note(delivered, r.at.name)
	switch {
	case m.address == everySpoke:
		r.events[fannedOut]++
	case m.address == newsTopic && o.from != r.at:
		r.events[republished]++
	case m.isPublished():
		r.events[published]++
	}
	if m.cargo != nil {
		r.events[attachment]++
	}
}

// lacks says what is yet to come, if anything.
func (r *reader) lacks() string {
	if r.views == nil {
		return "its subscription"
	}
	for i, o := range r.orders {
		if o.stored < len(o.messages) {
			return "what is yet to be put"
		}
		for n, m := range o.messages {
			if n >= r.views[i].next[m.priority] && r.isOwed(o, n) {
				return fmt.Sprintf("message %d of producer %d", n, i)
			}
		}
	}
	return ""
}

// outstanding is "" once every reader has had all that it is owed.
func (b *broadcast) outstanding() string {
	for _, r := range b.readers {
		if lack := r.lacks(); lack != "" {
			return r.queue + " at " + r.at.name + " lacks " + lack + "; "
		}
	}
	return ""
}
