// Package chanmgr is the process that runs one channel. It dials the partner, or
// takes partners' connections from a listener, and joins each to qmgr.
package chanmgr

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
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

const (
	dialTimeout = 30 * time.Second
	// The pause between attempts doubles, and attempts never end.
	firstRetry   = 50 * time.Millisecond
	longestRetry = 10 * time.Second
	maxPartners  = 2000 // at once, on one listening channel
)

type channel struct {
	protocol.End
	child    *control.Child
	status   *status
	keyring  *secure.Keyring
	lobby    control.Lobby
	refusals control.Refusals
	partners atomic.Int64
}

// Run runs the channel until ctx ends.
func Run(ctx context.Context, child *control.Child) error {
	def, manager, err := control.Definition[config.Channel](ctx, child)
	if err != nil {
		return err
	}
	handed, err := child.Socket(0)
	if err != nil {
		return err
	}
	c := &channel{
		End: protocol.End{Manager: manager, Channel: def}, child: child, status: newStatus(def, child.Log),
		keyring: &secure.Keyring{Files: def.Files(child.Dir)}, refusals: control.Refusals{Log: child.Log},
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { c.status.keepReporting(ctx, child) })
	if def.Address != "" {
		workers.Go(func() { c.keepDialling(ctx) })
	}
	child.Ready()
	control.Serve(ctx, handed, child.Log, func(via net.Conn) { c.accept(ctx, via) })
	return nil
}

func (c *channel) keepDialling(ctx context.Context) {
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		start := time.Now()
		ran, err := c.dial(ctx)
		if ctx.Err() != nil {
			return
		}
		// A link that is refused soon after it starts would be refused again as soon.
		reason := wire.ReasonOf(err)
		if c.status.failed(err, ran); ran && (reason != wire.Replaced && reason != wire.ProtocolError || time.Since(start) > longestRetry) {
			pause = firstRetry
		}
		// Jittered, so that many sites do not come back as one.
		if !sleep(ctx, pause/2+rand.N(pause/2)) {
			return
		}
	}
}

// dial makes one connection and runs it until it fails.
func (c *channel) dial(ctx context.Context) (ran bool, err error) {
	address := config.WithPort(c.Channel.Address)
	greeting, cancel := context.WithTimeoutCause(ctx, dialTimeout, fmt.Errorf("no answer in %s", dialTimeout))
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(greeting, "tcp", address)
	if err != nil {
		return false, fmt.Errorf("cannot reach %s at %s: %w: check that it is running and listens there", c.Channel.Partner, address, bare(err))
	}
	defer func() { _ = tcp.Close() }()
	p := partner{raw: &watched{Conn: tcp}}
	var welcome wire.Welcome
	if p.conn, p.shown, err = c.secureDialled(greeting, p.raw); err == nil {
		welcome, err = wire.Greet(greeting, p.conn, c.Hello())
	}
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		return false, wire.Errorf(refusal.Reason, "cannot connect to %s at %s: %.1024s", c.Channel.Partner, address, err.Error())
	} else if err != nil {
		return false, fmt.Errorf("%s at %s did not answer: %w", c.Channel.Partner, address, bare(err))
	}
	if p.Terms, err = c.Welcomed(welcome); err != nil {
		wire.Refuse(p.conn, err)
		return false, err
	}
	return c.runLink(ctx, p)
}

// bare drops the addresses from a network error. They hold a port that differs
// each time, and would make one lasting fault look like many.
func bare(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func (c *channel) accept(ctx context.Context, via net.Conn) {
	tcp, note, err := handoff.Receive(via)
	if err != nil {
		return // the listener died in passing it, and the partner will dial again
	}
	defer func() { _ = tcp.Close() }()
	leave := c.lobby.Enter(control.Source(note.From), tcp)
	defer leave()
	p := partner{raw: &watched{Conn: tcp}}
	stop := context.AfterFunc(ctx, func() { _ = tcp.SetReadDeadline(time.Now()) })
	welcome, err := c.admit(ctx, &p, note)
	if stop(); err != nil {
		if !errors.Is(err, errJoined) {
			c.refusals.Note(control.Source(note.From), "", note.From, err)
			c.status.failed(err, false)
		}
		if p.conn != nil {
			wire.Refuse(p.conn, err)
		}
		return
	}
	leave()
	c.partners.Add(1)
	defer c.partners.Add(-1)
	var ran bool
	if _, err = p.conn.Write(wire.Append(nil, welcome)); err == nil {
		ran, err = c.runLink(ctx, p)
	}
	if ctx.Err() == nil {
		c.status.failed(bare(err), ran)
	}
}

// admit completes p.
func (c *channel) admit(ctx context.Context, p *partner, note handoff.Note) (welcome *wire.Welcome, err error) {
	def, hello := c.Channel, note.Hello
	switch p.conn = p.raw; {
	case def.Address != "":
		err = wire.Errorf(wire.WrongPartner, "channel %s has an address at both ends: remove it at the end that is to listen", def.Name)
	case (len(def.Allow) > 0 || !def.Secure()) && !def.Allow.Contains(p.raw.RemoteAddr()):
		host, _, _ := net.SplitHostPort(note.From)
		err = wire.Errorf(wire.NotAuthorised, "channel %s at %s does not allow %s: add it to the channel's allow list there", def.Name, c.Manager, host)
	case c.partners.Load() >= maxPartners:
		err = wire.Errorf(wire.TooManyConns, "channel %s at %s has %d connections, which is its limit: spread the partners over more channels", def.Name, c.Manager, maxPartners)
	default:
		p.conn, hello, p.shown, err = c.secureAccepted(ctx, p.raw, hello, note.TLS)
	}
	if err == nil {
		p.Terms, welcome, err = c.Admit(hello)
	}
	return welcome, err
}
