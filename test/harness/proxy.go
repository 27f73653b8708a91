package harness

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Proxy is a bad link. Its settings may be changed while it is in use.
type Proxy struct {
	Address string

	Delay    atomic.Int64 // each way, as a time.Duration
	Rate     atomic.Int64 // bytes a second each way, if not 0
	Era      atomic.Int64 // connections of an earlier era pass nothing, and do not close
	Down     atomic.Bool  // new connections are closed at once
	Cutting  atomic.Bool  // the next bytes to pass break their connection
	CutEvery atomic.Int64 // if not 0, so does each of these many bytes
	Budget   atomic.Int64 // if not 0, a connection breaks when it has carried this much, both ways together

	Carried     atomic.Int64
	Connections atomic.Int64
	Returned    atomic.Int64 // writes from the far end
}

// NewProxy listens on loopback until the test ends, and passes each connection on to target.
func NewProxy(t testing.TB, target string) *Proxy {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	p := &Proxy{Address: l.Addr().String()}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			p.Connections.Add(1)
			if p.Down.Load() {
				_ = near.Close()
				continue
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				_ = near.Close()
				continue
			}
			c := &connection{era: p.Era.Load()}
			go p.pass(far, near, c, new(atomic.Int64))
			go p.pass(near, far, c, &p.Returned)
		}
	}()
	return p
}

// A connection is what the two directions of one call through the proxy share.
type connection struct {
	era     int64
	carried atomic.Int64
}

type packet struct {
	data []byte
	due  time.Time
}

// pass takes whatever it is given at once, as a link with deep buffers does.
func (p *Proxy) pass(to, from net.Conn, c *connection, count *atomic.Int64) {
	onTheWay := make(chan packet, 8192)
	defer close(onTheWay)
	go p.deliver(to, from, c, onTheWay)
	var free time.Time // when the line will have sent all so far
	for buf := make([]byte, 32<<10); ; count.Add(1) {
		n, err := from.Read(buf)
		for data := buf[:n]; len(data) > 0; {
			size := len(data)
			rate := p.Rate.Load()
			now := time.Now()
			if free.Before(now) {
				free = now
			}
			if rate > 0 {
				size = min(size, int(rate/100)+1)
				free = free.Add(time.Duration(int64(size) * int64(time.Second) / rate))
			}
			onTheWay <- packet{bytes.Clone(data[:size]), free.Add(time.Duration(p.Delay.Load()))}
			data = data[size:]
		}
		if err != nil {
			return
		}
	}
}

func (p *Proxy) deliver(to, from net.Conn, c *connection, onTheWay <-chan packet) {
	cut := false
	for next := range onTheWay {
		if cut || p.Era.Load() != c.era {
			continue
		}
		time.Sleep(time.Until(next.due))
		n := int64(len(next.data))
		over := c.carried.Add(n) - p.Budget.Load()
		if over > 0 && p.Budget.Load() > 0 {
			_, _ = to.Write(next.data[:max(n-over, 0)])
			_ = to.Close()
			_ = from.Close()
			cut = true
			continue
		}
		total := p.Carried.Add(n)
		every := p.CutEvery.Load()
		cut = p.Cutting.Swap(false) || every > 0 && total%every < n
		if cut { // in the middle of whatever this is
			_, _ = to.Write(next.data[:n/2])
			_ = to.Close()
			_ = from.Close()
		} else {
			_, _ = to.Write(next.data)
		}
	}
	_ = from.Close()
	if p.Era.Load() == c.era {
		_ = to.Close()
	}
}
