package sim

import (
	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/ipc/wire"
)

// A link is a channel's two chanmgrs, which pass each other's frames on at once.
type link struct {
	*world
	name    string
	shop    *site
	ends    [2]end // the shop's, and head office's
	heardAt int
}

type end struct {
	qmgr    *socket
	machine *protocol.Link
}

func (w *world) newLink(name string, shop *site) {
	l := &link{world: w, name: name, shop: shop}
	w.links = append(w.links, l)
	w.add(l.advance)
}

func (l *link) advance() {
	shop, office := l.ends[0].qmgr, l.ends[1].qmgr
	if office == nil {
		l.connect()
		return
	}
	if !office.asleep() && office.machine == l.leader() { // which stands for heartbeats
		l.heardAt = l.ticks
	}
	if shop.broken() || office.broken() || l.ticks > l.heardAt+patienceTicks {
		l.hangUp()
		return
	}
	for range 1 + l.IntN(4) {
		side := l.IntN(2)
		if l.ends[side].qmgr == nil {
			return
		}
		if f := l.ends[side].qmgr.read(); f != nil {
			l.carryOut(side, l.ends[side].machine.Step(protocol.Qmgr, f))
		}
	}
}

func (l *link) hangUp() {
	for side, e := range l.ends {
		if e.qmgr != nil {
			e.qmgr.hungUp = true
		}
		l.ends[side] = end{}
	}
}

// connect has the shop dial.
func (l *link) connect() {
	office := l.dial(nil)
	if office == nil {
		return
	}
	l.ends = [2]end{{qmgr: l.dial(l.shop)}, {qmgr: office}}
	l.heardAt = l.ticks
	var described [2]protocol.End
	for side, e := range l.ends {
		catalog := e.qmgr.engine.Catalog()
		described[side] = protocol.End{Manager: catalog.Manager.Name, Channel: catalog.Channels[l.name]}
		e.qmgr.session, _ = e.qmgr.engine.ConnectChannel(l.name, e.qmgr) // which is defined
	}
	accepting, welcome, _ := described[1].Admit(described[0].Hello()) // they name each other
	dialling, _ := described[0].Welcomed(*welcome)
	var first [2]protocol.Effects
	l.ends[0].machine, first[0] = described[0].Start(dialling)
	l.ends[1].machine, first[1] = described[1].Start(accepting)
	l.carryOut(0, first[0])
	l.carryOut(1, first[1])
}

// carryOut lets a link end only for a reason that needs no operator.
func (l *link) carryOut(side int, effects protocol.Effects) {
	e := l.ends[side]
	if e.qmgr == nil {
		return
	}
	if effects.ToQmgr != nil {
		e.qmgr.write(effects.ToQmgr)
	}
	switch wire.ReasonOf(effects.Err) {
	case 0:
		if effects.ToPartner != nil {
			f := decode(wire.Append(nil, effects.ToPartner))
			l.carryOut(1-side, l.ends[1-side].machine.Step(protocol.Partner, f))
		}
	case wire.Replaced, wire.ChannelEnded, wire.Corrupt, wire.Failed:
		l.hangUp()
	default:
		l.fail("channel %s has given up: %v", l.name, effects.Err)
	}
}
