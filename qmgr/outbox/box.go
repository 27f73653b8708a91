// Package outbox holds each connection's frames until the commits that they
// depend on are synced, and then sends them in order.
//
// Waking a goroutine costs more than a write, so whoever finds frames free to go
// writes them there and then. Only a peer whose socket is full gets a goroutine.
package outbox

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// A Box is one connection's. It is safe for concurrent use.
type Box struct {
	group   *Group
	socket  wire.Socket
	drained func()
	queued  atomic.Int64 // the length of both batches
	listed  bool         // in group.waiting, and under its lock

	mu      sync.Mutex
	changed sync.Cond
	encoder wire.Encoder
	// While first waits for one sync, second gathers for the next.
	first, second batch
	answers       int // added since the last Post, and waiting for a sync
	writing       bool
	closed        bool
	refused       bool // Congested has said so
}

// A batch is frames that leave together, once the commit at gate is synced.
type batch struct {
	frames []byte
	gate   store.Index
}

// NewBox returns a Box for a socket. After Congested has said so, it calls
// drained when some frames have left.
func (g *Group) NewBox(socket net.Conn, drained func()) *Box {
	b := &Box{group: g, socket: wire.NewSocket(socket), drained: drained}
	b.changed.L = &b.mu
	return b
}

// Add queues f, to leave once the commit at after is synced. A Post must follow.
func (b *Box) Add(f wire.Frame, after store.Index) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	into := &b.first
	if into.frames != nil && (after > into.gate || b.second.frames != nil) {
		into = &b.second
	}
	length, capacity := len(into.frames), cap(into.frames)
	if into.frames == nil && !b.group.crowded() { // a spare buffer may be far larger than a small share
		into.frames = wire.SpareBuffer()
	}
	into.frames = b.encoder.Append(into.frames, f)
	into.gate = max(into.gate, after)
	b.queued.Add(int64(len(into.frames) - length))
	if cap(into.frames) != capacity {
		b.group.buffered.Add(int64(cap(into.frames) - capacity))
	}
	if after != 0 && !b.group.log.Synced(after) {
		b.answers += answersIn(f)
	}
}

// answersIn returns how many requests may follow from a caller that has been waiting for f.
func answersIn(f wire.Frame) int {
	switch f := f.(type) {
	case *wire.Stored:
		return 1 + int(f.More)
	case *wire.Done:
		return 1
	}
	return 0
}

// maxWrites keeps a Box that others go on filling from delaying its poster, who may be the leader.
const maxWrites = 2

// Post sends what may go, and has the rest synced. It waits for neither the disk nor the peer.
func (b *Box) Post() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for writes := 0; !b.writing && b.first.frames != nil; writes++ {
		if !b.group.log.Synced(b.first.gate) {
			b.group.await(b, b.first.gate, 0)
			break
		}
		if writes == maxWrites {
			go b.Post()
			break
		}
		frames := b.first.frames
		b.first = b.second
		b.second = batch{}
		b.writing = true
		b.queued.Add(-int64(len(frames)))
		b.changed.Broadcast()
		b.mu.Unlock()
		n := b.socket.WriteNow(frames)
		b.mu.Lock()
		if n < len(frames) {
			go b.finish(frames, n)
		} else {
			b.wrote(frames)
		}
	}
	if gate := max(b.first.gate, b.second.gate); !b.group.log.Synced(gate) {
		b.group.await(b, gate, b.answers)
	}
	b.answers = 0
}

// finish writes frames from n on, at the peer's pace.
func (b *Box) finish(frames []byte, n int) {
	_, err := b.socket.Write(frames[n:])
	b.mu.Lock()
	if err != nil { // the connection's reader will see that the peer has gone
		b.abandon()
	}
	b.wrote(frames)
	b.mu.Unlock()
	b.Post()
}

func (b *Box) wrote(frames []byte) {
	b.group.buffered.Add(-int64(cap(frames)))
	wire.Recycle(frames)
	b.writing = false
	if b.refused {
		b.refused = false
		go b.drained()
	}
	b.changed.Broadcast()
}

// Idle reports whether no frame is waiting to leave.
func (b *Box) Idle() bool { return b.queued.Load() == 0 }

func (b *Box) full() bool { return b.queued.Load() >= b.group.share() }

// Congested reports whether the peer has fallen behind.
func (b *Box) Congested() bool {
	if !b.full() {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	full := b.full() // under the lock, it means that a write is to follow
	b.refused = b.refused || full
	return full
}

// AwaitRoom returns once the Box is not congested or is closed, or ctx ends.
func (b *Box) AwaitRoom(ctx context.Context) error {
	if !b.full() {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waitWhile(ctx, func() bool { return b.full() && !b.closed })
	return context.Cause(ctx)
}

// Close drops later frames. The earlier ones have until deadline to leave.
func (b *Box) Close(deadline time.Time) {
	_ = b.socket.SetWriteDeadline(deadline)
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.waitWhile(ctx, func() bool { return b.writing || b.first.frames != nil })
	b.abandon()
}

func (b *Box) abandon() {
	b.group.buffered.Add(-int64(cap(b.first.frames) + cap(b.second.frames)))
	b.first = batch{}
	b.second = batch{}
	b.closed = true
	b.refused = false
}

// waitWhile gives up mu meanwhile, and gives up waiting when ctx ends.
func (b *Box) waitWhile(ctx context.Context, unmet func() bool) {
	defer context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.changed.Broadcast()
	})()
	for unmet() && ctx.Err() == nil {
		b.changed.Wait()
	}
}
