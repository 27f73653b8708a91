package chanmgr

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/bargemq/barge/chanmgr/internal/delta"
	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// farewellTime is how long an ending link gets to deliver its last frames.
const farewellTime = time.Second

// A partner is a connection whose other end has been admitted.
type partner struct {
	protocol.Terms
	raw    *watched
	conn   net.Conn // raw, or TLS over it
	shown  proof
	deltas bool // see wire.Deltas
	// One that we have dialled has an address, and may have told us of others.
	address, replicas string
}

// streams returns the two directions after the Welcome. Only the one that carries messages is compressed.
func (p partner) streams(direction config.ChannelType) (io.Reader, io.Writer) {
	switch {
	case !p.Compress:
		return p.conn, p.conn
	case direction == config.Sender:
		return p.conn, compress(p.conn)
	}
	return decompress(p.conn), p.conn
}

// A link does the I/O for one protocol.Link. Each has its own connection to
// qmgr, and when either connection fails both end.
type link struct {
	partner
	status            *status
	toQmgr, toPartner *wire.Writer
	life              context.Context
	end               context.CancelCauseFunc
	started           time.Time

	mu      sync.Mutex
	machine *protocol.Link
	ran     bool
	paused  string
	pings   []ping
}

// runLink carries frames between a partner and qmgr until something fails, and
// reports whether the link got as far as running.
func (c *channel) runLink(ctx context.Context, p partner) (ran bool, err error) {
	qmgr, err := c.connectToQmgr(ctx)
	if err != nil {
		return false, err
	}
	process := ctx
	ctx, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	p.raw.stream = quick{wire.NewSocket(p.raw.Conn)}
	p.raw.silence.Store(int64(p.Silence()))
	if p.raw.counts, p.raw.moved = c.status.countsFor(p.Partner), c.status.moved; c.Channel.Type == config.Sender {
		p.raw.capAt(ctx, p.MaxBandwidth)
	}
	l := &link{partner: p, status: c.status, toQmgr: wire.NewLeanWriter(), toPartner: wire.NewLeanWriter(), life: ctx, end: end, started: time.Now()}
	l.step(func() (first protocol.Effects) {
		l.machine, first = c.Start(p.Terms)
		return first
	})
	l.step(func() protocol.Effects { return l.machine.Probe(l.clock()) })

	defer context.AfterFunc(process, l.endWithProcess)()

	var readers, writers sync.WaitGroup
	fromPartner, toPartner := p.streams(c.Channel.Type)
	quickQmgr := quick{wire.NewSocket(qmgr)}
	// A failed write is left for the reader to report: the peer's own account
	// of why it hung up may still be there to read.
	writers.Go(func() { _ = l.toQmgr.Run(quickQmgr) })
	writers.Go(func() { _ = l.toPartner.Run(toPartner) })
	readers.Go(func() { l.pump(protocol.Qmgr, quickQmgr, l.toPartner) })
	readers.Go(func() { l.pump(protocol.Partner, fromPartner, l.toQmgr) })
	l.beat(c.reverifier(p))
	c.status.ended(l, context.Cause(ctx))

	p.raw.silence.Store(0)
	deadline := time.Now().Add(farewellTime)
	_, _ = qmgr.SetWriteDeadline(deadline), p.conn.SetWriteDeadline(deadline)
	l.toQmgr.Close()
	l.toPartner.Close()
	writers.Wait()
	if _ = qmgr.Close(); !errors.Is(context.Cause(ctx), os.ErrDeadlineExceeded) {
		// So that the last frames arrive, the partner closes first. The pump discards what comes meanwhile.
		_, _ = p.conn.(interface{ CloseWrite() error }).CloseWrite(), p.conn.SetReadDeadline(time.Now().Add(farewellTime))
		readers.Wait()
		wire.Hangup(p.raw)
	}
	_ = p.raw.Close()
	readers.Wait()
	return l.ran, context.Cause(ctx)
}

// endWithProcess lets a link that has finished its batches pass on its last word.
func (l *link) endWithProcess() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.machine.Finished() {
		time.AfterFunc(farewellTime, func() { l.end(context.Canceled) })
	} else {
		l.end(context.Canceled)
	}
}

// clock is never 0, which means no time in a Heartbeat.
func (l *link) clock() time.Duration { return time.Since(l.started) + 1 }

// beat also sees that the partner's certificate has not expired or been revoked.
func (l *link) beat(verify func() error) {
	tick := time.NewTimer(control.UntilBeat(l.Heartbeat))
	defer tick.Stop()
	for {
		select {
		case <-l.life.Done():
			return
		case <-tick.C:
			tick.Reset(control.UntilBeat(l.Heartbeat))
			err := verify()
			l.step(func() protocol.Effects {
				if err != nil {
					return l.machine.Fail(err)
				}
				return l.machine.Tick(l.clock())
			})
		}
	}
}

// pump steps through the frames from one side, no faster than the other takes them.
func (l *link) pump(from protocol.Side, src io.Reader, onward *wire.Writer) {
	var coder delta.Coder
	for reader := wire.NewLeanReader(src); l.life.Err() == nil && onward.AwaitRoom(l.life) == nil; {
		f, err := reader.Next()
		if err == nil && l.deltas && from == protocol.Partner {
			err = coder.Restore(f)
		}
		l.step(func() protocol.Effects {
			switch beat, isBeat := f.(*wire.Heartbeat); {
			case isBeat && from == protocol.Partner:
				return l.heard(beat)
			case err == nil:
				l.status.moved()
				effects := l.machine.Step(from, f)
				if l.deltas && from == protocol.Qmgr {
					coder.Shorten(effects.ToPartner)
				}
				return effects
			case from == protocol.Qmgr:
				return l.machine.Fail(wire.Errorf(wire.Unavailable, "qmgr went away"))
			case wire.ReasonOf(err) == wire.ProtocolError:
				return l.machine.Fail(err)
			}
			return protocol.Effects{Err: l.explain(err)}
		})
		coder.Release()
	}
}

func (l *link) explain(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("nothing has come from %s for %s: %w", l.Partner, l.Silence(), bare(err))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s closed the connection", l.Partner)
	}
	return fmt.Errorf("the connection with %s broke: %w", l.Partner, bare(err))
}

func (l *link) step(next func() protocol.Effects) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return
	}
	effects := next()
	if effects.ToQmgr != nil {
		l.toQmgr.Send(effects.ToQmgr)
	}
	// A partner that asks for heartbeats and reads none is sent no more.
	if _, isBeat := effects.ToPartner.(*wire.Heartbeat); effects.ToPartner != nil && (!isBeat || !l.toPartner.Overrun()) {
		l.toPartner.Send(effects.ToPartner)
	}
	if effects.Err != nil {
		l.end(effects.Err)
	} else if running, paused := l.machine.Status(); running && (!l.ran || paused != l.paused) {
		l.ran, l.paused = true, paused
		l.status.running(l, paused)
	}
}
