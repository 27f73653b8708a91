package driver

import (
	"context"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/outbox"
)

// A Peer is the sending half of a connection. It implements engine.Peer.
type Peer struct {
	driver  *Driver
	outbox  *outbox.Box
	postDue bool // it is in driver.toPost
}

// NewPeer returns a Peer that writes to socket. After Congested has said so, drained is
// called under the lock when some frames have left.
func (d *Driver) NewPeer(socket net.Conn, drained func()) *Peer {
	box := d.outboxes.NewBox(socket, func() {
		d.Lock()
		defer d.DispatchAndUnlock()
		drained()
	})
	return &Peer{driver: d, outbox: box}
}

// Send queues f, to leave once the commit at after is synced. The caller has the lock.
func (p *Peer) Send(f wire.Frame, after store.Index) {
	p.outbox.Add(f, after)
	if !p.postDue {
		p.postDue = true
		p.driver.toPost = append(p.driver.toPost, p)
	}
}

// Congested reports whether the other end has fallen behind.
func (p *Peer) Congested() bool { return p.outbox.Congested() }

// Idle reports whether no frame is waiting to leave.
func (p *Peer) Idle() bool { return p.outbox.Idle() }

// AwaitRoom returns once the Peer is not congested or is closed, or ctx ends. The caller does not have the lock.
func (p *Peer) AwaitRoom(ctx context.Context) error { return p.outbox.AwaitRoom(ctx) }

// Close drops later frames. The earlier ones have until deadline to leave.
func (p *Peer) Close(deadline time.Time) { p.outbox.Close(deadline) }
