//go:build system

package system

import (
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A relay stands in a channel's way, so that a test can halt it at a chosen byte.
type relay struct {
	forth, back valve // from the end that dials, and to it
	cuts        atomic.Int64

	mu    sync.Mutex
	conns []net.Conn
}

// A valve counts the bytes that may yet pass.
type valve struct{ left atomic.Int64 }

func (v *valve) allow(bytes int64) { v.left.Store(bytes) }

func (v *valve) open() { v.allow(math.MaxInt64) }

func (v *valve) awaitSpent(t testing.TB) {
	t.Helper()
	eventually(t, func() error {
		if left := v.left.Load(); left > 0 {
			return fmt.Errorf("%d bytes have yet to pass", left)
		}
		return nil
	})
}

// relay has a channel that m dials go through a new relay, and waits for it to run.
func (m manager) relay(channel string) *relay {
	m.t.Helper()
	c, err := m.Channel(m.t.Context(), channel)
	require.NoError(m.t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m.t, err)
	r := new(relay)
	r.open()
	m.t.Cleanup(func() {
		require.NoError(m.t, l.Close())
		r.cut()
	})
	go r.serve(l, c.Address.List()[0])
	m.barge("channel", "alter", channel, "--address", l.Addr().String())
	m.awaitChannel(channel, isRunning)
	return r
}

func (r *relay) open() {
	r.forth.open()
	r.back.open()
}

// cut breaks every connection, and loses the bytes that are held up.
func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cuts.Add(1)
	for _, conn := range r.conns {
		_ = conn.Close()
	}
	r.conns = nil
}

func (r *relay) serve(l net.Listener, target string) {
	for {
		near, err := l.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			_ = near.Close()
			continue
		}
		r.mu.Lock()
		r.conns = append(r.conns, near, far)
		go r.pass(far, near, &r.forth, r.cuts.Load())
		go r.pass(near, far, &r.back, r.cuts.Load())
		r.mu.Unlock()
	}
}

func (r *relay) pass(to io.WriteCloser, from io.Reader, v *valve, cuts int64) {
	defer func() { _ = to.Close() }()
	buf := make([]byte, 4<<10)
	for {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		for v.left.Load() <= 0 && r.cuts.Load() == cuts {
			time.Sleep(time.Millisecond)
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
		v.left.Add(int64(-n))
	}
}
