package chanmgr

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// dialTimeout bounds one address's answer, handshake included.
	dialTimeout = 30 * time.Second
	// connectTimeout is shorter, so that an address that swallows packets does not hide the next for long.
	connectTimeout = 10 * time.Second
	firstRetry     = 50 * time.Millisecond
)

// keepDialling never gives up. Its pause doubles up to the channel's max_retry_pause.
func (c *channel) keepDialling(ctx context.Context) {
	longest := c.Channel.LongestRetry()
	pause := backoff.Pause{First: firstRetry, Longest: longest}
	book := openAddressBook(c.child.Dir, c.Channel)
	for {
		if c.Channel.OnDemand && !c.awaitWork(ctx) {
			return
		}
		start, ran := time.Now(), false
		p, _, err := c.dialAny(ctx, book, false)
		if err == nil {
			if err := book.answered(p.address, p.replicas); err != nil {
				c.child.Log.Warn().Err(err).Msg("cannot record the addresses of the partner's replicas")
			}
			ran, err = c.runLink(ctx, p)
			_ = p.raw.Close()
		}
		if ctx.Err() != nil {
			return
		}
		// A link that is refused soon after it starts would be refused again as soon.
		if reason := wire.ReasonOf(err); ran && (reason != wire.Replaced && reason != wire.ProtocolError || time.Since(start) > longest) {
			pause.Reset()
		}
		wait := pause.NextJittered()
		c.status.failed(err, ran, time.Now().Add(wait))
		if !backoff.Sleep(ctx, wait) {
			return
		}
	}
}

// awaitWork keeps a process that outlasts its channel's work, or is there for a ping, from dialling.
func (c *channel) awaitWork(ctx context.Context) bool {
	for wire.ReasonOf(c.ask(ctx, admin.Request{Verb: admin.HasWork})) == wire.ChannelEnded {
		if !backoff.Sleep(ctx, firstRetry) {
			return false
		}
	}
	return ctx.Err() == nil
}

func (c *channel) ask(ctx context.Context, request admin.Request) error {
	conn, welcome, err := c.child.ConnectAs(ctx, c.Channel.Name)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = admin.Call[struct{}](ctx, admin.NewConn(conn, welcome), request)
	return err
}

// dialAny tries the addresses in order, resolving each afresh.
func (c *channel) dialAny(
	ctx context.Context, book *addressBook, ping bool,
) (p partner, roundTrip time.Duration, err error) {
	var failures []string
	reason := wire.Failed
	patience := book.nextPatience()
	for _, address := range book.list() {
		if p, roundTrip, err = c.dial(ctx, address, ping, patience); err == nil {
			return p, roundTrip, nil
		}
		if failures = append(failures, err.Error()); reason == wire.Failed {
			reason = wire.ReasonOf(err)
		}
	}
	return p, 0, wire.Errorf(reason, "%s", strings.Join(failures, "; and "))
}

func (c *channel) dial(
	ctx context.Context, address string, ping bool, patience time.Duration,
) (p partner, roundTrip time.Duration, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer in %s", patience))
	defer cancel()
	tcp, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return p, 0, fmt.Errorf("cannot reach %s at %s: %w: check that it is running and listens there", c.Channel.PartnerName(), address, bare(err))
	}
	p.raw = watch(tcp)
	var welcome wire.Welcome
	if p.conn, p.shown, err = c.secureDialled(ctx, p.raw); err == nil {
		hello, start := c.Hello(), time.Now()
		hello.Ping = ping
		hello.Features |= wire.Deltas
		welcome, err = wire.Greet(ctx, p.conn, hello)
		roundTrip = time.Since(start)
		p.deltas = welcome.Features&wire.Deltas != 0
		p.address = address
		p.replicas = welcome.Replicas
	}
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		err = wire.Errorf(refusal.Reason, "cannot connect to %s at %s: %.1024s", c.Channel.PartnerName(), address, err.Error())
	} else if err != nil {
		err = fmt.Errorf("%s at %s did not answer: %w", c.Channel.PartnerName(), address, bare(err))
	} else if p.Terms, err = c.Welcomed(welcome); err != nil {
		_, toPartner := p.streams(c.Channel.Type)
		_ = tcp.SetWriteDeadline(time.Now().Add(farewellTime))
		_, _ = toPartner.Write(wire.Append(nil, wire.Outcome(0, err)))
		wire.Hangup(p.conn)
	}
	if err != nil {
		_ = tcp.Close()
	}
	return p, roundTrip, err
}

// bare drops the addresses from a network error. They hold a port that differs
// each time, and would make one lasting fault look like many.
func bare(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
		return errors.New("there is no such host")
	} else if ok {
		return errors.New("its name cannot be looked up just now")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
