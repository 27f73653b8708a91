// Package chanmgr is the process that runs one channel. It dials the partner, or
// takes partners' connections from a listener, and joins each to qmgr.
package chanmgr

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

const maxPartners = 2000 // at once, on one listening channel

// A process is what its channels share.
type process struct {
	child    *control.Child
	manager  string
	lobby    control.Lobby
	refusals control.Refusals
	partners atomic.Int64
	carried  carried
}

type channel struct {
	protocol.End
	*process
	status  *status
	keyring *secure.Keyring
	gate    *config.Gate
}

func (p *process) channelOf(def config.Channel, s *status, keyring *secure.Keyring) *channel {
	end := protocol.End{Manager: p.manager, Channel: def}
	return &channel{End: end, process: p, status: s, keyring: keyring, gate: config.NewGate(def.Rules)}
}

// Run runs the channel until ctx ends.
func Run(ctx context.Context, child *control.Child) error {
	def, manager, err := control.Definition[config.Channel](ctx, child)
	if err != nil {
		return err
	}
	fitToReplicas(&def, child.Dir)
	if def.Partner == "" {
		runtime.SetDefaultGOMAXPROCS() // the supervisor gave it one core, which is enough for one partner
	}
	handed, err := child.Socket(0)
	if err != nil {
		return err
	}
	p := &process{child: child, manager: manager, refusals: control.Refusals{Log: child.Log}}
	p.carried.statuses = map[string]*status{}
	p.carried.keyrings = map[secure.Files]*secure.Keyring{}
	c := p.channelOf(def, newStatus(def, child.Log), &secure.Keyring{Files: def.Files(child.Dir)})
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { c.status.reporter.keepReporting(ctx, child) })
	if def.Address != "" && !def.Stopped() { // a stopped one has a process only to ping
		workers.Go(func() { c.keepDialling(ctx) })
	}
	child.Ready()
	control.Serve(ctx, handed, child.Log, func(via net.Conn) { c.accept(ctx, via) })
	return nil
}

func (c *channel) accept(ctx context.Context, via net.Conn) {
	tcp, note, err := handoff.Receive(via)
	if err != nil {
		return // the listener died in passing it, and the partner will dial again
	}
	defer func() { _ = tcp.Close() }()
	leave := c.lobby.Enter(control.Source(note.From), tcp)
	defer leave()
	called, err := c.called(ctx, note.Hello.Name)
	switch {
	case err != nil:
		wire.Refuse(tcp, err)
	case note.Hello.Role == wire.RoleClient:
		leave()
		called.answerPing(ctx, tcp)
	default:
		called.serve(ctx, tcp, note, leave)
	}
}

// serve calls leave once the caller is no longer a stranger.
func (c *channel) serve(ctx context.Context, tcp net.Conn, note handoff.Note, leave func()) {
	from, _ := netip.ParseAddrPort(note.From) // the listener's own words
	p := partner{raw: watch(tcp)}
	p.raw.from = net.TCPAddrFromAddrPort(from)
	stop := context.AfterFunc(ctx, func() { _ = tcp.SetReadDeadline(time.Now()) })
	welcome, ping, err := c.admit(ctx, &p, note)
	if stop(); err != nil {
		if !errors.Is(err, errJoined) && !errors.Is(err, errRepinned) {
			c.refusals.Note(control.Source(note.From), "", note.From, err)
			c.status.failed(err, false, time.Time{})
		}
		if p.conn != nil {
			wire.Refuse(p.conn, err)
		}
		return
	}
	if leave(); ping {
		c.answerPartnersPing(ctx, p, welcome)
		return
	}
	c.partners.Add(1)
	defer c.partners.Add(-1)
	var ran bool
	welcome.Replicas = c.ownReplicas(note.Port)
	if _, err = p.conn.Write(wire.Append(nil, welcome)); err == nil {
		ran, err = c.runLink(ctx, p)
	}
	if ctx.Err() == nil {
		c.status.failed(bare(err), ran, time.Time{})
	}
}

// admit completes p.
func (c *channel) admit(ctx context.Context, p *partner, note handoff.Note) (welcome *wire.Welcome, ping bool, err error) {
	def, hello := c.Channel, note.Hello
	switch p.conn = p.raw; {
	case def.Address != "":
		err = def.ErrBothDial()
	case hello.Version != wire.Version:
		err = wire.CheckVersion(hello.Version)
	case (len(def.Allow) > 0 || !def.Secure() && !def.IBMDefaults) && !def.Allow.Contains(p.raw.RemoteAddr()):
		host, _, _ := net.SplitHostPort(note.From)
		err = wire.Errorf(wire.NotAuthorised, "channel %s at %s does not allow %s: add it to the channel's allow list there", def.Name, c.Manager, host)
	case c.partners.Load() >= maxPartners && def.CarriedBy == "":
		err = wire.Errorf(wire.TooManyConns, "channel %s at %s has %d connections, which is its limit: spread the partners over more channels", def.Name, c.Manager, maxPartners)
	default:
		p.conn, hello, p.shown, err = c.secureAccepted(ctx, p.raw, hello, note.TLS)
	}
	if err == nil {
		p.Terms, welcome, err = c.Admit(hello)
	}
	if err == nil {
		welcome.Features |= hello.Features & wire.Deltas
		p.deltas = welcome.Features&wire.Deltas != 0
		from := p.raw.from.AddrPort()
		err = c.gate.AdmitPartner(def, config.Visitor{Address: from.Addr().Unmap().WithZone(""), Certificate: p.shown.leaf(), Manager: p.Partner})
	}
	return welcome, hello.Ping, err
}
