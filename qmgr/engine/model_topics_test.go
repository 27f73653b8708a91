package engine_test

import (
	"bytes"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

var hubSeeds = flag.Uint64("hubs", 12, "how many seeds of the model of fan-out and topics to run")

// TestHubAgreesWithAPlainModel is TestEngineAgreesWithAPlainModel for fan-out, topics and superseding.
func TestHubAgreesWithAPlainModel(t *testing.T) {
	t.Parallel()
	met := map[string]int{}
	for seed := range *hubSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := newHubDuel(t, seed, met)
			operations := slices.Concat(
				slices.Repeat([]func(*hubPlayer){d.put}, 10),
				slices.Repeat([]func(*hubPlayer){d.hold, d.settle, d.endTx, d.define}, 2),
				[]func(*hubPlayer){d.drain, d.drain, d.drain, d.subscribe, d.unsubscribe, d.crash},
			)
			for range 300 {
				operations[d.IntN(len(operations))](d.players[d.IntN(len(d.players))])
				d.Advance(0)
				d.Tidy()
				require.NoError(t, d.Log().Flush())
				if d.IntN(4) == 0 { // not always, since a look at a subscription makes its queue
					d.compare()
				}
			}
			d.compare()
		})
	}
	t.Log(met)
	for _, event := range []string{
		"fan-out", "fan-out refused", "publication", "publication refused", "unheard", "skipped", "oldest dropped",
		"superseded", "superseded once given back", "retained message given", "subscription ended in a transaction",
		"shared cargo outlived a crash", "doubtful put stored", "doubtful put not stored", "restored",
	} {
		require.Positive(t, met[event], "the test never met: %s", event)
	}
}

var (
	hubSites  = []string{"A1", "A2", "B1"}
	hubTopics = []string{"t/a", "t/b", "u"}
	// hubPatterns has the topics that each matches, and hubRoutes the queues that each address leads to.
	hubPatterns = map[string][]string{"#": hubTopics, "t/+": {"t/a", "t/b"}, "t/a": {"t/a"}, "u/#": {"u"}}
	hubRoutes   = map[string][]string{"Q@*": hubSites, "Q@A*": {"A1", "A2"}, "Q@A1": {"A1"}, "LOCAL": {"LOCAL"}}
)

type hubPlayer struct {
	*et.Conn
	ticket  wire.Ticket
	number  uint64
	puts    []*plainEntry // in its transaction
	held    *plainEntry
	settles wire.Settle
}

// A hubDuel is the engine and a plainHub, side by side.
type hubDuel struct {
	*et.Manager
	*rand.Rand
	plainHub
	t       *testing.T
	players []*hubPlayer
	puts    int

	subscriber *et.Conn
	handles    map[string]wire.Handle // its own, by name
}

// newHub has small segments, and a sender to each of hubSites.
func newHub(t *testing.T, seed uint64) *et.Manager {
	m := et.New(t, "HUB", seed, "LOCAL")
	m.Disk.SetCapacity(16 * et.DiskSize)
	m.Change(func(c *config.Catalog) {
		for _, site := range hubSites {
			def := config.NewChannel("HUB."+site, config.FromFile)
			def.Type = config.Sender
			def.Partner = site
			def.Address = "127.0.0.1:1"
			c.Put(def)
		}
	})
	return m
}

func newHubDuel(t *testing.T, seed uint64, met map[string]int) *hubDuel {
	d := &hubDuel{Manager: newHub(t, seed), Rand: rand.New(rand.NewPCG(seed, 5)), plainHub: newPlainHub(met), t: t}
	for name, depth := range map[string]int{"A2": 10, "LOCAL": 3} {
		d.Alter(name, func(q *config.Queue) { q.MaxDepth = int64(depth) })
		d.lists[name].limit = depth
	}
	d.players = []*hubPlayer{{}, {}}
	d.connect()
	return d
}

func (d *hubDuel) connect() {
	for _, p := range d.players {
		*p = hubPlayer{Conn: d.Client(et.Admin)}
		var err error
		p.ticket, err = p.Ticket()
		require.NoError(d.t, err)
	}
	d.subscriber = d.Client(et.Admin)
	d.handles = map[string]wire.Handle{}
}

func (d *hubDuel) pick(from ...string) string { return from[d.IntN(len(from))] }

func anyKey[V any](d *hubDuel, of map[string]V) string {
	return d.pick(slices.Sorted(maps.Keys(of))...)
}

func (d *hubDuel) compare() {
	for name, list := range d.lists {
		var want, got []string
		for _, e := range list.entries {
			if !e.uncommitted {
				want = append(want, fmt.Sprintln(e.name, e.topic, e.destination, e.persistent, e.cargo))
			}
		}
		for _, m := range d.Browse(name) {
			var cargo uint32
			if m.Cargo != 0 {
				cargo = crc32.ChecksumIEEE(d.Cargo(m))
			}
			got = append(got, fmt.Sprintln(nameOf(m), m.Publication().Topic, m.Destination, m.Persistent, cargo))
		}
		require.Equal(d.t, want, got, name)
	}
	topics := d.Health().Topics
	require.Len(d.t, d.subscriptions, topics.Subscriptions)
	require.Len(d.t, d.retained.entries, int(topics.Retained))
	require.Equal(d.t, d.dropped, topics.Dropped)
}

func nameOf(m et.Message) string { return strings.TrimRight(string(m.Body), " ") }

func (d *hubDuel) newPut(p *hubPlayer) (*wire.Put, plainContent) {
	d.puts++
	p.number++
	c := plainContent{name: fmt.Sprint("m", d.puts), key: d.pick("", "", "k", "l"), persistent: d.IntN(6) > 0}
	address := anyKey(d, hubRoutes)
	if d.IntN(3) > 0 {
		c.topic = d.pick(hubTopics...)
		c.retain = d.IntN(4) == 0
		address = "topic=" + c.topic
	}
	put := et.Put(address, c.name+strings.Repeat(" ", d.IntN(3000)))
	put.Number = p.number
	put.Message.Header = (&wire.Header{Supersede: c.key, Publication: wire.Publication{Retain: c.retain}}).Encode()
	if !c.persistent {
		put.Persistence = wire.NonPersistent
	}
	// An upload to one queue needs room there, even if its message would replace another.
	if _, fits := d.plan(address, plainContent{topic: c.topic}); fits && d.IntN(12) == 0 {
		content := slices.Repeat([]byte(c.name), 1+d.IntN(wire.ChunkSize/3))
		c.cargo = crc32.ChecksumIEEE(content)
		p.Attach(put, content)
	}
	return put, c
}

func (d *hubDuel) put(p *hubPlayer) {
	put, c := d.newPut(p)
	if d.IntN(3) == 0 {
		put.Tx = 1
	}
	kind := "fan-out"
	if c.topic != "" {
		kind = "publication"
	} else if len(hubRoutes[put.Address]) == 1 {
		kind = "put"
	}
	planned, fits := d.plan(put.Address, c)
	if !fits {
		d.met[kind+" refused"]++
		requireReason(d.t, wire.QueueFull, p.Ask(put))
		return
	}
	d.met[kind]++
	unheard := c.topic != "" && len(d.matching(c.topic)) == 0
	require.Equal(d.t, d.count("unheard", unheard), mustStore(d.t, p.Conn, put).Unheard)
	staged := d.stage(planned)
	if put.Tx == 0 {
		d.commit(staged)
	} else {
		p.puts = append(p.puts, staged...)
	}
}

func (d *hubDuel) endTx(p *hubPlayer) {
	commit := d.IntN(4) > 0
	require.NoError(d.t, p.Ask(&wire.End{Request: 1, Tx: 1, Commit: commit}))
	if commit {
		d.commit(p.puts)
	} else {
		for _, e := range p.puts {
			e.remove()
		}
	}
	p.puts = nil
}

func (d *hubDuel) drain(p *hubPlayer) {
	name := d.pick(anyKey(d, d.lists), anyKey(d, d.lists), "A2")
	var want, got []string
	for _, e := range d.lists[name].atRest() {
		want = append(want, e.name)
		e.remove()
	}
	for _, m := range p.Take(name, 0) {
		got = append(got, nameOf(m))
	}
	require.Equal(d.t, want, got, name)
}

func (d *hubDuel) hold(p *hubPlayer) {
	name := anyKey(d, d.lists)
	want := d.lists[name].atRest()
	if p.held != nil || len(want) == 0 {
		return
	}
	got := p.Hold(name, 1)
	require.Len(d.t, got, 1, name)
	require.Equal(d.t, want[0].name, nameOf(got[0]), name)
	p.held = want[0]
	p.held.held = true
	p.settles = wire.Settle{Stream: got[0].Stream, Tag: got[0].Tag}
}

func (d *hubDuel) settle(p *hubPlayer) {
	if p.held == nil {
		return
	}
	p.settles.Backout = d.IntN(3) > 0
	require.NoError(d.t, p.Do(&p.settles))
	require.NoError(d.t, p.Ask(&wire.Close{Request: 1, Stream: p.settles.Stream}))
	p.held.held = false
	if p.settles.Backout {
		d.count("superseded once given back", p.held.list.supersede())
	} else {
		p.held.remove()
	}
	p.held = nil
}

// define has an administrator make a subscription, or delete it with its messages.
func (d *hubDuel) define(*hubPlayer) {
	name := d.pick("D0", "D1", "D2", "D3")
	if old, exists := d.subscriptions[name]; exists {
		if d.IntN(2) == 0 {
			d.undefine(old)
		}
		return
	}
	def := config.Subscription{Name: name, Topic: anyKey(d, hubPatterns), Source: config.FromCommand}
	switch {
	case name == "D0": // alone, since which of two is skipped is not defined
		def.To = "LOCAL"
		def.IfFull = config.IfFull(d.pick(string(config.RefusePut), string(config.SkipCopy)))
	case d.IntN(3) == 0:
		def.To = d.pick("Q@*", "Q@A1")
	default:
		def.MaxDepth = int64(3 * d.IntN(3))
		def.IfFull = config.IfFull(d.pick(string(config.RefusePut), string(config.DropOldest)))
	}
	d.Change(func(c *config.Catalog) { c.Put(def) })
	d.addSubscription(def)
}

func (d *hubDuel) undefine(def config.Subscription) {
	address := "subscription=" + def.Name
	next := d.Catalog().Clone()
	next.Remove(def)
	_, err := d.Redefine(next, []string{address}, false)
	if list := d.lists[address]; list != nil && len(list.atRest()) < len(list.entries) {
		requireReason(d.t, wire.InUse, err)
		return
	}
	require.NoError(d.t, err)
	d.removeSubscription(def.Name)
}

// subscribe has a program make a subscription, or resume it.
func (d *hubDuel) subscribe(*hubPlayer) {
	name := d.pick("DURABLE", "TEMPORARY")
	if _, open := d.handles[name]; open {
		return
	}
	def, exists := d.subscriptions[name]
	if !exists {
		def = config.Subscription{Name: name, Topic: anyKey(d, hubPatterns), Source: config.Dynamic}
		if name == "TEMPORARY" {
			def.Source = config.Temporary
		}
		d.addSubscription(def)
	}
	d.handles[name] = mustOpen(d.t, d.subscriber, wire.OpenQueue{
		Queue: "topic=" + def.Topic, As: name, Durable: def.Source == config.Dynamic, Access: wire.ToFetch,
	})
}

func (d *hubDuel) unsubscribe(*hubPlayer) {
	name := d.pick("DURABLE", "TEMPORARY")
	h, open := d.handles[name]
	if !open || slices.ContainsFunc(d.lists[h.Queue].entries, func(e *plainEntry) bool { return e.held }) {
		return
	}
	list := d.lists[h.Queue]
	d.count("subscription ended in a transaction", len(list.atRest()) < len(list.entries))
	require.NoError(d.t, d.subscriber.CloseHandle(h, wire.PurgeAndDelete))
	delete(d.handles, name)
	d.removeSubscription(name)
}

// crash strikes with a put unconfirmed. All its queues must have it, or none, as its producer is then told.
func (d *hubDuel) crash(p *hubPlayer) {
	put, c := d.newPut(p)
	if c.persistent {
		require.NoError(d.t, p.Do(put))
	}
	if d.IntN(2) == 0 {
		require.NoError(d.t, d.Log().Flush())
	}
	[]func(){d.Kill, d.PowerCut, d.restore}[d.IntN(3)]()
	d.Dispatch()
	recalled := recall(d.t, d.Manager, p.ticket)
	planned, fits := d.plan(put.Address, c)
	if d.count("doubtful put stored", recalled.History.Has(put.Number)) {
		require.True(d.t, fits)
		d.commit(d.stage(planned))
	} else {
		d.count("doubtful put not stored", fits && c.persistent)
	}
	d.restart()
	d.connect()
}

// restore carries on from a backup.
func (d *hubDuel) restore() {
	d.met["restored"]++
	require.NoError(d.t, d.Log().Flush())
	disk := memfs.New(4 * et.DiskSize)
	_, err := engine.Restore(disk, offline, bytes.NewReader(written(d.t, d.Copy())))
	require.NoError(d.t, err)
	d.Restart(disk)
}
