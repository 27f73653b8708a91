package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

const channelName = "LINK"

// A world is a sender and a receiver: real engines, stores and protocol, joined
// by connections that move one frame at a time.
type world struct {
	t        *testing.T
	random   *rand.Rand
	from, to *et.Manager
	diskSize int64
	// released has the chanmgrs pass on no offer, so that both ends behave as released ones.
	released bool
	// conns are the connections so far. A cut one may still have frames on
	// their way from its chanmgr to its qmgr.
	conns []*conn
}

type conn struct{ sender, receiver *end }

// An end is one chanmgr's share of a connection.
type end struct {
	manager           *et.Manager
	qmgr              *et.Conn // nil once that connection is closed
	link              *protocol.Link
	toQmgr, toPartner [][]byte
	parts             int   // chunks that its qmgr has sent
	err               error // why the link ended
}

func newWorld(t *testing.T, seed uint64) *world { return newWorldOn(t, seed, et.DiskSize) }

func newWorldOn(t *testing.T, seed uint64, diskSize int64) *world {
	w := &world{t: t, diskSize: diskSize, random: rand.New(rand.NewPCG(seed, 0))}
	w.from, w.to = w.newSender("A"), w.newReceiver()
	return w
}

func (w *world) newSender(name string) *et.Manager {
	m := et.NewOn(w.t, w.diskSize, name, w.random.Uint64())
	m.Change(func(c *config.Catalog) { c.Channels[channelName] = senderDefinition() })
	return m
}

func senderDefinition() config.Channel {
	def := config.NewChannel(channelName, config.FromFile)
	def.Type, def.Partner, def.Address = config.Sender, "B", "127.0.0.1:1"
	return def
}

func (w *world) newReceiver() *et.Manager {
	m := et.NewOn(w.t, w.diskSize, "B", w.random.Uint64(), "Q", "PRIVATE")
	m.Change(func(c *config.Catalog) {
		def := config.NewChannel(channelName, config.FromFile)
		def.Type, def.Allow, def.User = config.Receiver, config.Networks{"127.0.0.1"}, "branch"
		c.Channels[channelName] = def
		c.Grants["branch on Q*"] = config.Grant{Who: "branch", Queue: "Q*", Privileges: []config.Privilege{config.Deliver}}
	})
	return m
}

func endOf(m *et.Manager) protocol.End {
	catalog := m.Catalog()
	return protocol.End{Manager: catalog.Manager.Name, Channel: catalog.Channels[channelName]}
}

// connect cuts the current connection, if any, and makes another.
func (w *world) connect() *conn {
	w.cut()
	return w.connectAlso()
}

func (w *world) connectAlso() *conn {
	dialler, listener := endOf(w.from), endOf(w.to)
	listenerTerms, welcome, err := listener.Admit(dialler.Hello())
	require.NoError(w.t, err)
	diallerTerms, err := dialler.Welcomed(*welcome)
	require.NoError(w.t, err)
	start := func(m *et.Manager, terms protocol.Terms) *end {
		e := &end{manager: m, qmgr: m.Channel(channelName)}
		var effects protocol.Effects
		e.link, effects = endOf(m).Start(terms)
		e.apply(effects)
		return e
	}
	c := &conn{start(w.from, diallerTerms), start(w.to, listenerTerms)}
	w.conns = append(w.conns, c)
	return c
}

func (e *end) apply(effects protocol.Effects) {
	if effects.ToQmgr != nil {
		e.toQmgr = append(e.toQmgr, wire.Append(nil, effects.ToQmgr))
	}
	if part, isPart := effects.ToPartner.(*wire.Part); isPart && len(part.Data) > 0 {
		e.parts++
	}
	if effects.ToPartner != nil {
		e.toPartner = append(e.toPartner, wire.Append(nil, effects.ToPartner))
	}
	e.err = effects.Err
}

var errCut = fmt.Errorf("the link was cut")

// cut loses what is on the network. It also stands for the death of either chanmgr.
func (w *world) cut() {
	for _, c := range w.conns {
		for _, e := range []*end{c.sender, c.receiver} {
			if e.toPartner = nil; e.err == nil {
				e.err = errCut
			}
		}
	}
}

// restart ends m's qmgr in some way, and with it every connection to it.
func (w *world) restart(m *et.Manager, how func()) {
	w.cut()
	for _, c := range w.conns {
		for _, e := range []*end{c.sender, c.receiver} {
			if e.manager == m {
				e.qmgr = nil
			}
		}
	}
	how()
}

func (w *world) pop(frames *[][]byte) wire.Frame {
	f := et.Decode(w.t, (*frames)[0])
	*frames = (*frames)[1:]
	return f
}

// moves lists the steps that e can take now.
func (w *world) moves(e, partner *end) (moves []func()) {
	switch {
	case e.qmgr == nil:
	case len(e.toQmgr) > 0:
		moves = append(moves, func() { _ = e.qmgr.Do(w.pop(&e.toQmgr)) }) // a refusal comes back as a frame
	case e.err != nil:
		moves = append(moves, func() { e.qmgr.Hangup(); e.qmgr = nil })
	}
	if e.err == nil && e.qmgr.Pending() > 0 {
		moves = append(moves, func() { e.apply(e.link.Step(protocol.Qmgr, e.qmgr.Next())) })
	}
	if e.err == nil && len(partner.toPartner) > 0 {
		moves = append(moves, func() { e.apply(e.link.Step(protocol.Partner, w.carry(w.pop(&partner.toPartner)))) })
	}
	return moves
}

func (w *world) carry(f wire.Frame) wire.Frame {
	if !w.released {
		return f
	}
	switch f := f.(type) {
	case *wire.Open:
		return &wire.Open{Store: f.Store}
	case *wire.Opened:
		return &wire.Opened{Store: f.Store, Last: f.Last, Sender: f.Sender, Partials: f.Partials}
	}
	return f
}

// step takes one of the possible steps, or one of extra, and reports whether there was any.
func (w *world) step(extra ...func()) bool {
	moves := extra
	for _, c := range w.conns {
		moves = slices.Concat(moves, w.moves(c.sender, c.receiver), w.moves(c.receiver, c.sender))
	}
	if len(moves) > 0 {
		moves[w.random.IntN(len(moves))]()
	}
	return len(moves) > 0
}

func (w *world) settle() { w.until(func() bool { return !w.step() }, func() {}) }

func (w *world) stepUntil(done func() bool) {
	w.until(done, func() { require.True(w.t, w.step(), "nothing more can happen") })
}

func (w *world) until(done func() bool, act func()) {
	for steps := 0; !done(); steps++ {
		require.Less(w.t, steps, 100_000, "it never ends")
		act()
	}
}

// exchange makes a connection and runs it until nothing more happens. It returns
// why the sender gave up, if it did.
func (w *world) exchange() error {
	w.cut()
	w.settle()
	c := w.connect()
	w.settle()
	return c.sender.err
}

func (w *world) put(bodies ...string) { w.from.Client(et.Admin).Put("Q@B", bodies...) }

func (w *world) deliver(bodies ...string) {
	w.put(bodies...)
	require.NoError(w.t, w.exchange())
	w.cut()
	w.settle()
	require.NoError(w.t, w.from.Log().Flush())
}

// leaveInDoubt gets messages offered, and cuts the link before they have arrived or just after.
func (w *world) leaveInDoubt(arrived bool, bodies ...string) {
	before := w.to.Depth("Q")
	w.put(bodies...)
	c := w.connect()
	w.stepUntil(func() bool {
		if arrived {
			return w.to.Depth("Q") == before+len(bodies) && c.receiver.qmgr.Pending() == 0
		}
		return w.sender().InDoubt > 0 && c.sender.qmgr.Pending() == 0
	})
	w.cut()
	w.settle()
	require.Len(w.t, bodies, int(w.sender().InDoubt))
}

func (w *world) sender() admin.ChannelStatus {
	status, err := w.from.ChannelStatus(channelName)
	require.NoError(w.t, err)
	return status
}

func (w *world) arrived() []string { return et.Bodies(w.to.Browse("Q")) }

// addSender gives the receiver another partner, which is w.from from now on.
func (w *world) addSender(name string) { w.from = w.newSender(name) }

// pass lets time go by at every manager, and all that can happen then.
func (w *world) pass(d time.Duration) {
	managers := []*et.Manager{w.to, w.from}
	for _, c := range w.conns {
		if !slices.Contains(managers, c.sender.manager) {
			managers = append(managers, c.sender.manager)
		}
	}
	w.settle()
	for _, m := range managers {
		m.Tidy()
		m.Advance(d)
	}
	w.settle()
}

// await lets up to a minute go by.
func (w *world) await(done func() bool) {
	w.t.Helper()
	for seconds := 0; !done(); seconds++ {
		require.Less(w.t, seconds, 60, "it has stopped: %q, %q", w.from.Health().Attention, w.to.Health().Attention)
		w.pass(time.Second)
	}
}

func attention(m *et.Manager) string { return strings.Join(m.Health().Attention, "\n") }

func (w *world) receiver() admin.ChannelStatus {
	status, err := w.to.ChannelStatus(channelName)
	require.NoError(w.t, err)
	return status
}

func alterChannel(m *et.Manager, edit func(*config.Channel)) {
	m.Change(func(c *config.Catalog) {
		def := c.Channels[channelName]
		edit(&def)
		c.Channels[channelName] = def
	})
}
