package chanmgr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/ipc/wire"
)

// farewellTime is how long an ending link gets to deliver its last frames.
const farewellTime = time.Second

// A partner is a connection whose other end has been admitted.
type partner struct {
	protocol.Terms
	raw   *watched
	conn  net.Conn // raw, or TLS over it
	shown proof
}

// A link does the I/O for one protocol.Link. Each has its own connection to
// qmgr, and when either connection fails both end.
type link struct {
	terms             protocol.Terms
	status            *status
	toQmgr, toPartner *wire.Writer
	end               context.CancelCauseFunc

	mu      sync.Mutex
	machine *protocol.Link
	ran     bool
	paused  string
}

// runLink carries frames between a partner and qmgr until something fails, and
// reports whether the link got as far as running.
func (c *channel) runLink(ctx context.Context, p partner) (ran bool, err error) {
	partner, terms := p.conn, p.Terms
	p.raw.silence.Store(int64(terms.Silence()))
	qmgr, _, err := c.child.ConnectToQmgr(ctx)
	if err != nil {
		return false, err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	l := &link{terms: terms, status: c.status, toQmgr: wire.NewWriter(), toPartner: wire.NewWriter(), end: end}
	var first protocol.Effects
	l.machine, first = c.Start(terms)
	l.step(func() protocol.Effects { return first })

	var readers, writers sync.WaitGroup
	// A failed write is left for the reader to report: the peer's own account
	// of why it hung up may still be there to read.
	writers.Go(func() { _ = l.toQmgr.Run(qmgr) })
	writers.Go(func() { _ = l.toPartner.Run(partner) })
	readers.Go(func() { l.pump(ctx, protocol.Qmgr, qmgr, l.toPartner) })
	readers.Go(func() { l.pump(ctx, protocol.Partner, partner, l.toQmgr) })
	l.beat(ctx, func() error { return c.verify(p.shown, p.Partner) })
	p.raw.silence.Store(0)

	deadline := time.Now().Add(farewellTime)
	_, _ = qmgr.SetWriteDeadline(deadline), partner.SetWriteDeadline(deadline)
	l.toQmgr.Close()
	l.toPartner.Close()
	writers.Wait()
	_ = qmgr.Close()
	if errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) {
		_ = p.raw.Close()
	} else {
		wire.Hangup(partner)
	}
	readers.Wait()
	c.status.forget(l)
	return l.ran, context.Cause(ctx)
}

// beat also sees that the partner's certificate has not expired or been revoked.
func (l *link) beat(ctx context.Context, verify func() error) {
	tick := time.NewTicker(l.terms.Heartbeat)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if err := verify(); err != nil {
				l.step(func() protocol.Effects { return l.machine.Fail(err) })
			} else {
				l.step(l.machine.Tick)
			}
		}
	}
}

// pump steps through the frames from one side, no faster than the other takes them.
func (l *link) pump(ctx context.Context, from protocol.Side, src io.Reader, onward *wire.Writer) {
	for reader := wire.NewReader(src); ctx.Err() == nil && onward.AwaitRoom(ctx) == nil; {
		f, err := reader.Next()
		l.step(func() protocol.Effects {
			switch {
			case err == nil:
				return l.machine.Step(from, f)
			case from == protocol.Qmgr:
				return l.machine.Fail(wire.Errorf(wire.Unavailable, "qmgr went away"))
			case wire.ReasonOf(err) == wire.ProtocolError:
				return l.machine.Fail(err)
			}
			return protocol.Effects{Err: l.explain(err)}
		})
	}
}

func (l *link) explain(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("nothing has come from %s for %s: %w", l.terms.Partner, l.terms.Silence(), bare(err))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closed the connection", l.terms.Partner)
	}
	return fmt.Errorf("the connection with %s broke: %w", l.terms.Partner, bare(err))
}

func (l *link) step(next func() protocol.Effects) {
	l.mu.Lock()
	defer l.mu.Unlock()
	effects := next()
	if effects.ToQmgr != nil {
		l.toQmgr.Send(effects.ToQmgr)
	}
	if effects.ToPartner != nil {
		l.toPartner.Send(effects.ToPartner)
	}
	if effects.Err != nil {
		l.end(effects.Err)
	} else if running, paused := l.machine.Status(); running != l.ran || paused != l.paused {
		l.ran, l.paused = running, paused
		l.status.running(l, l.terms.Partner, paused)
	}
}

// A watched connection fails when no byte comes for a time. It counts bytes, not
// frames, so a long message on a slow link is not taken for silence.
type watched struct {
	net.Conn
	silence atomic.Int64 // a time.Duration; 0 leaves the deadline to others
}

func (w *watched) Read(p []byte) (int, error) {
	if silence := time.Duration(w.silence.Load()); silence > 0 {
		if err := w.SetReadDeadline(time.Now().Add(silence)); err != nil {
			return 0, err
		}
	}
	return w.Conn.Read(p)
}

func (w *watched) CloseWrite() error { return w.Conn.(*net.TCPConn).CloseWrite() }
