package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store"
)

// An estate is a ring of hubs, each with some spokes. One hub is a star, and two are a pair.
// Something in it is scarce, and stays so after the faults have ended.
type estate struct {
	*world
	hubs, spokes []*site
	hubOf        map[*site]*site
	// immovable are the links on which one message can never cross.
	immovable []*link
}

// A layout is what an estate is built from.
type layout struct {
	hubs, spokes int
	firstDisk    int64 // which decides the size of segments
	hubDisk      int64
	spokeDisk    int64
	memory       int64
	maxDepth     int64
	maxBytes     config.Size
	byQueue      bool
}

const (
	tinySegments  = 256 << 10 // a first disk that gives segments of 4 KiB
	smallSegments = 1 << 20   // and 16 KiB
)

// A scenario builds an estate and its traffic.
type scenario struct {
	event
	build func(*estate)
}

var scenarios = []scenario{
	{fullSites, (*estate).fullSites},
	{fullMemory, (*estate).fullMemory},
	{largeFiles, (*estate).largeFiles},
	{competition, (*estate).competition},
	{briefLinks, (*estate).briefLinks},
}

func (w *world) buildEstate() {
	e := &estate{world: w, hubOf: map[*site]*site{}}
	w.estate = e
	s := pick(w, scenarios...)
	w.note(s.event, "the estate")
	s.build(e)
	for _, s := range w.sites {
		if slices.ContainsFunc(w.orders, func(o *order) bool { return o.to == s }) {
			slowness := pick(w, 1, 4)
			w.newClient(s, func(c *client) { c.takeSlowly(slowness) })
		}
	}
}

// roomy returns a layout in which nothing is scarce yet.
func (e *estate) roomy(hubs, spokes int) layout {
	return layout{
		hubs: hubs, spokes: spokes, firstDisk: smallSegments, hubDisk: roomyDisk, spokeDisk: roomyDisk,
		maxDepth: config.NoLimit, byQueue: e.oneIn(2),
	}
}

func (e *estate) layOut(l layout) {
	type edge struct{ from, to string }
	var edges []edge
	names, onward := []string(nil), map[string]string{}
	for i := range l.hubs {
		hub, next := fmt.Sprint("H", i), fmt.Sprint("H", (i+1)%l.hubs)
		names = append(names, hub)
		if next != hub {
			onward[hub] = next
			edges = append(edges, edge{hub, next})
		}
	}
	for i := range l.spokes {
		spoke, hub := fmt.Sprint("S", i), names[i%l.hubs]
		names = append(names, spoke)
		onward[spoke] = hub
		edges = append(edges, edge{spoke, hub}, edge{hub, spoke})
	}
	byName := map[string]*site{}
	for i, name := range names {
		disk := l.spokeDisk
		if i < l.hubs {
			disk = l.hubDisk
		}
		byName[name] = e.newSite(name, hardware{l.firstDisk, disk, l.memory}, func(c *config.Catalog) {
			l.defineQueues(c, name, onward[name])
			for _, edge := range edges {
				l.defineChannel(c, edge.from, edge.to)
			}
		})
		e.sites = append(e.sites, byName[name])
	}
	e.hubs, e.spokes = e.sites[:l.hubs], e.sites[l.hubs:]
	for _, spoke := range e.spokes {
		e.hubOf[spoke] = byName[onward[spoke.name]]
	}
	for _, edge := range edges {
		e.links = append(e.links, e.newLink(byName[edge.from], byName[edge.to]))
	}
}

func (l layout) defineQueues(c *config.Catalog, name, onward string) {
	c.Manager = config.NewManager(name)
	c.Manager.DefaultTransmissionQueue = onward
	q, shut := config.NewQueue("Q", config.FromFile), config.NewQueue("Q.SHUT", config.FromFile)
	q.MaxDepth, q.MaxBytes, shut.MaxDepth = l.maxDepth, l.maxBytes, 0
	c.Queues[q.Name], c.Queues[shut.Name] = q, shut
	c.Queues["Q.LARGE"] = config.NewQueue("Q.LARGE", config.FromFile)
	for _, queue := range []config.Pattern{"Q*", "Q@*"} {
		c.Grant(config.Grant{Who: "partner", Queue: queue, Privileges: []config.Privilege{config.Deliver}})
	}
}

// defineChannel defines whichever end c's manager is, if either.
func (l layout) defineChannel(c *config.Catalog, from, to string) {
	def := config.NewChannel(from+"."+to, config.FromFile)
	switch c.Manager.Name {
	case from:
		def.Type, def.Partner, def.Address = config.Sender, to, "127.0.0.1:1"
	case to:
		def.Type, def.Allow, def.User = config.Receiver, config.Networks{"127.0.0.1"}, "partner"
		if l.byQueue {
			def.Order = config.QueueOrder
		}
	default:
		return
	}
	c.Channels[def.Name] = def
}

// send has a program at one site put an order for another, waiting for room.
func (e *estate) send(from, to *site, count int, next func() *message) *order {
	o := &order{producer: len(e.orders), to: to}
	for range count {
		o.add(next())
	}
	e.orders = append(e.orders, o)
	e.newClient(from, func(c *client) { c.produceWaiting(o) })
	return o
}

// flood is an order that has no end while any other is unfinished. It never outranks them.
func (e *estate) flood(from, to *site, size int) {
	e.send(from, to, 0, nil).endless = func() *message { return &message{body: e.noise(size)} }
}

func (e *estate) plain(size int) func() *message {
	return func() *message { return &message{priority: uint8(e.IntN(2)), body: e.noise(e.IntN(size))} }
}

func (e *estate) files(least, most int) func() *message {
	return func() *message { return &message{cargo: e.noise(least + e.IntN(most-least))} }
}

// fillEveryHub has each send more than it holds, and keeps the hubs apart until they are full.
func (e *estate) fillEveryHub(count int, next func() *message) {
	for i, hub := range e.hubs {
		ahead := 1 + e.IntN(len(e.hubs)-1)
		e.send(hub, e.hubs[(i+ahead)%len(e.hubs)], count, next)
	}
	for _, spoke := range e.spokes {
		to := pick(e.world, slices.DeleteFunc(slices.Clone(e.sites), func(s *site) bool { return s == spoke })...)
		e.send(spoke, to, count/2, next)
	}
	for _, l := range e.links[:len(e.hubs)] {
		l.severed = true
	}
}

func (e *estate) fullSites() {
	l := e.roomy(2+e.IntN(3), e.IntN(3))
	l.firstDisk, l.hubDisk = tinySegments, 96<<10
	count, next := 45, e.plain(3000)
	if e.oneIn(5) {
		l.firstDisk, l.hubDisk = smallSegments, 512<<10
		count, next = 7, e.files(50<<10, 100<<10)
	}
	l.spokeDisk = pick(e.world, l.hubDisk, roomyDisk)
	e.layOut(l)
	e.fillEveryHub(count, next)
}

func (e *estate) fullMemory() {
	l := e.roomy(2+e.IntN(2), e.IntN(2))
	l.memory = 96 << 10
	e.layOut(l)
	e.fillEveryHub(120, func() *message { return &message{body: e.noise(2000), volatile: true} })
}

// largeFiles fit their hub only one at a time.
func (e *estate) largeFiles() {
	l := e.roomy(1, 2+e.IntN(2))
	l.hubDisk = 512 << 10
	e.layOut(l)
	hub, released := e.hubs[0], e.oneIn(5)
	for _, spoke := range e.spokes {
		e.send(spoke, hub, 1+e.IntN(2), e.files(200<<10, 250<<10))
	}
	for _, l := range e.links {
		l.released = released
	}
	switch spoke := e.spokes[0]; {
	case released:
	case e.oneIn(3):
		e.flood(hub, hub, 8000)
	case e.oneIn(2):
		e.strand(spoke, pick(e.world, "Q.LARGE", "FORBIDDEN"), 600<<10)
	}
}

// competition is for one small queue.
func (e *estate) competition() {
	l := e.roomy(1, 2+e.IntN(3))
	if e.oneIn(3) {
		l.maxBytes = 8 << 10
	} else {
		l.maxDepth = pick[int64](e.world, 1, 3, 20)
	}
	e.layOut(l)
	hub := e.hubs[0]
	flooder := pick(e.world, e.sites...)
	e.flood(flooder, hub, 100)
	for _, s := range e.sites {
		if s == flooder {
			continue
		}
		if e.oneIn(4) {
			e.send(s, hub, 1+e.IntN(5), e.files(1, 4000))
		}
		e.send(s, hub, 1+e.IntN(10), e.plain(3000))
	}
	if l.byQueue && e.oneIn(2) {
		e.strand(e.spokes[0], "Q.SHUT", 0)
	}
}

// briefLinks carry what is left of 16 KiB after a TLS handshake.
func (e *estate) briefLinks() {
	e.layOut(e.roomy(1, 1+e.IntN(2)))
	for _, l := range e.links {
		l.carries = 11 << 10
	}
	for _, spoke := range e.spokes {
		to := pick(e.world, e.hubs[0], e.spokes[0])
		if to == spoke {
			to = e.hubs[0]
		}
		e.send(spoke, to, 1+e.IntN(4), e.plain(pick(e.world, 5000, 60_000)))
		e.send(spoke, to, 1+e.IntN(2), e.files(1, 150_000))
		e.send(spoke, to, 1+e.IntN(2), func() *message { return &message{priority: 1, cargo: e.noise(1 + e.IntN(70_000))} })
	}
}

// strand puts, ahead of all else, a message that its hub can never take.
func (e *estate) strand(spoke *site, queue string, size int) {
	hub := e.hubOf[spoke]
	var discarded discard
	s, _ := spoke.engine.Connect(et.Admin, &discarded) // an administrator is not refused
	put := (&message{body: []byte("stranded")}).put(queue + "@" + hub.name)
	if size > 0 {
		put.Message.Cargo, put.Message.Attachments = 1, []wire.Attachment{{Name: "file", Size: int64(size)}}
		for chunk := range slices.Chunk(make([]byte, size), wire.ChunkSize) {
			_ = s.Handle(&wire.Upload{Request: 1, Address: put.Address, Data: chunk})
		}
	}
	if s.Handle(put) != nil || spoke.engine.Log().Flush() != nil || spoke.engine.Health().Messages != 1 {
		e.fail("cannot put a message at %s", spoke.name)
	}
	s.Close()
	spoke.stranded = put.Address
	e.note(stranded, spoke.name)
	e.immovable = append(e.immovable, e.links[slices.IndexFunc(e.links, func(l *link) bool { return l.sender.site == spoke })])
}

type discard struct{}

func (*discard) Send(wire.Frame, store.Index) {}
func (*discard) Congested() bool              { return false }

// checkStatus is for when all that can move has. What cannot is in the status of both
// its ends and takes no room at the receiver, and status speaks of no other channel.
func (e *estate) checkStatus() {
	for _, l := range e.links {
		for _, s := range []*site{l.sender.site, l.receiver.site} {
			health := s.engine.Health()
			lines := slices.DeleteFunc(health.Attention, func(line string) bool { return !strings.Contains(line, "channel "+l.name) })
			if l.released && s.engine.Catalog().Channels[l.name].Order == config.QueueOrder {
				lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "too old for that") })
			}
			said := strings.Join(lines, "; ")
			switch {
			case health.HalfReceived > 0:
				e.fail("%s is left with half a message: %v", s.name, health.Attention)
			case !slices.Contains(e.immovable, l) && said != "":
				e.fail("%s asks for attention though all has crossed: %s", s.name, said)
			case !slices.Contains(e.immovable, l):
			case !strings.Contains(said, l.sender.site.stranded) || !strings.Contains(said, "no progress"):
				e.fail("the status of %s does not say that %s cannot cross: %q", s.name, l.sender.site.stranded, said)
			}
		}
	}
}
