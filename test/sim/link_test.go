package sim

import (
	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/ipc/wire"
)

// A link is a channel's two chanmgrs and the network between them.
type link struct {
	*world
	name             string
	sender, receiver *end

	released bool // its chanmgrs pass on no offer, so neither qmgr uses a feature
	severed  bool // it does not connect
	carries  int  // the bytes that one connection takes to the receiver, or 0 for no limit
	carried  int
}

// An end is one of the chanmgrs.
type end struct {
	site      *site
	sockets   sockets
	qmgr      *socket // nil while it is not connected
	machine   *protocol.Link
	toPartner [][]byte
}

func (w *world) newLink(from, to *site) *link {
	l := &link{world: w, name: from.name + "." + to.name, sender: &end{site: from}, receiver: &end{site: to}}
	for _, pair := range [][2]*end{{l.sender, l.receiver}, {l.receiver, l.sender}} {
		e, partner := pair[0], pair[1]
		w.add(func() { e.sockets.serveOne(w) })
		w.add(func() { l.fromQmgr(e) })
		w.add(func() { l.fromPartner(e, partner) })
	}
	return l
}

func (l *link) connect() {
	l.carried = 0
	if l.broadcast != nil && l.broadcast.keepsApart(l) {
		return
	}
	if l.severed || l.sender.site.engine == nil || l.receiver.site.engine == nil {
		return
	}
	describe := func(e *end) protocol.End {
		return protocol.End{Manager: e.site.name, Channel: e.site.engine.Catalog().Channels[l.name]}
	}
	receiving, welcome, err := describe(l.receiver).Admit(describe(l.sender).Hello())
	if err != nil {
		l.fail("channel %s is refused: %v", l.name, err)
		return
	}
	sending, _ := describe(l.sender).Welcomed(*welcome) // it has the same partner in mind
	start := func(e *end, terms protocol.Terms) {
		e.hangUp()
		e.qmgr, e.toPartner = &socket{site: e.site, engine: e.site.engine}, nil
		if e.qmgr.session, err = e.site.engine.ConnectChannel(l.name, e.qmgr); err != nil {
			l.fail("channel %s is refused by its own qmgr: %v", l.name, err)
		}
		var first protocol.Effects
		e.machine, first = describe(e).Start(terms)
		e.sockets = append(e.sockets, e.qmgr)
		l.carryOut(e, first)
	}
	start(l.sender, sending)
	start(l.receiver, receiving)
}

func (e *end) hangUp() {
	if e.qmgr != nil {
		e.qmgr.hungUp, e.qmgr = true, nil
	}
}

// carryOut lets a link end only for a reason that needs no operator.
func (l *link) carryOut(e *end, effects protocol.Effects) {
	if effects.ToQmgr != nil {
		e.qmgr.write(effects.ToQmgr)
	}
	if effects.ToPartner != nil {
		e.toPartner = append(e.toPartner, e.site.encode(effects.ToPartner))
	}
	switch wire.ReasonOf(effects.Err) {
	case 0:
	case wire.Replaced, wire.ChannelEnded:
		e.hangUp()
	default:
		l.fail("channel %s at %s has given up: %v", l.name, e.site.name, effects.Err)
	}
}

func (l *link) fromQmgr(e *end) {
	switch {
	case e.qmgr == nil && e == l.sender:
		l.connect()
	case e.qmgr == nil:
	case e.qmgr.dead():
		e.hangUp()
	default:
		if f := e.qmgr.read(); f != nil {
			l.carryOut(e, e.machine.Step(protocol.Qmgr, f))
		}
	}
}

func (l *link) fromPartner(e, partner *end) {
	switch {
	case e.qmgr == nil:
	case len(partner.toPartner) > 0:
		if e == l.receiver {
			l.carried += len(partner.toPartner[0])
		}
		if e == l.receiver && l.carries > 0 && l.carried > l.carries {
			l.sever()
			return
		}
		f := l.decode(partner.toPartner[0])
		if l.released {
			dropOffer(f)
		}
		if batch, ok := f.(*wire.Batch); ok && l.released && l.workflow != nil {
			l.workflow.checkFitForRelease(batch)
		}
		partner.toPartner = partner.toPartner[1:]
		l.carryOut(e, e.machine.Step(protocol.Partner, f))
	case partner.qmgr == nil:
		e.hangUp()
	}
}

func dropOffer(f wire.Frame) {
	switch f := f.(type) {
	case *wire.Open:
		*f = wire.Open{Store: f.Store}
	case *wire.Opened:
		*f = wire.Opened{Store: f.Store, Last: f.Last, Sender: f.Sender, Partials: f.Partials}
	}
}

func (l *link) down() bool { return l.sender.qmgr == nil || l.receiver.qmgr == nil }

// sever ends a connection that has carried all that it will. What reached the receiver's chanmgr still gets to its qmgr.
func (l *link) sever() {
	if len(l.receiver.qmgr.in) > 0 && !l.receiver.qmgr.dead() {
		return
	}
	for _, e := range []*end{l.sender, l.receiver} {
		e.toPartner = nil
		e.hangUp()
	}
}

// cut ends one chanmgr's side, and loses the last of what it had sent. The other finds out later.
func (l *link) cut() {
	e := pick(l.world, l.sender, l.receiver)
	l.note(linkCut, l.name)
	e.toPartner = e.toPartner[:l.IntN(len(e.toPartner)+1)]
	e.hangUp()
}

// restart is an operator's, at either end.
func (l *link) restart() {
	s := pick(l.world, l.sender, l.receiver).site
	if e := s.engine; e != nil {
		next := e.Catalog().Clone()
		def := next.Channels[l.name]
		def.Control.Starts++
		next.Channels[l.name] = def
		l.note(linkRestart, l.name)
		if _, err := e.Redefine(next, nil, false); s.check(e, err) {
			s.check(e, e.Log().Sync(e.Written()))
		}
	}
}
