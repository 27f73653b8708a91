// Package client connects Go programs to a Barge queue manager.
//
//	conn, err := client.Dial(ctx, "/var/lib/barge/QM1")
//	id, err := conn.Put(ctx, "ORDERS@HQ", client.Message{Body: order})
//	invoice, err := conn.Get(ctx, "INVOICES", 5*time.Second)
//	price, err := conn.Request(ctx, "PRICES@HQ", client.Message{Body: item})
//
// For volume, use a [Pipeline] to put and a [Receiver] to get. To make several
// puts and gets happen together, use a [Tx]. To make a queue, have one to
// yourself or be told of its arrivals, open a [Handle]. To repeat a put safely
// after a crash of your own, give its [Message] a Key. To publish, put to a
// [Topic], and to read those, [Conn.Subscribe].
//
// When a call that changes a persistent message returns nil, the change is on
// disk. When it returns [ErrOutcomeUnknown] it may or may not have happened. Any
// other error means that it did not.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/ipc/dial"
	"github.com/bargemq/barge/ipc/wire"
)

// A Conn is a connection to a manager. It is safe for concurrent use.
//
// If it breaks, the next call makes it again, waiting up to a minute for the
// manager. A put, get or commit that was under way then happens exactly once. A
// transaction that was open, and a temporary queue, are gone.
type Conn struct {
	target       dial.Target
	link         atomic.Pointer[link]
	reconnecting chan struct{} // locked to replace link
	life         context.Context
	end          context.CancelFunc

	mu      sync.Mutex
	handles map[*Handle]bool
}

// A DialOption says who the caller is, or whom it trusts.
type DialOption struct{ apply func(*dial.Target) }

// WithPassword gives the password of the user in the address. It is sent only over TLS or loopback.
func WithPassword(password string) DialOption {
	return DialOption{func(t *dial.Target) { t.Password = password }}
}

// WithTLS gives the authorities to trust, if not the system's, and the caller's certificate.
func WithTLS(settings *tls.Config) DialOption {
	return DialOption{func(t *dial.Target) { t.TLS = settings }}
}

// Dial connects to a manager. The target is its directory, or one of its listeners:
//
//	barge://[USER@]HOST[:PORT]
//	barges://[USER@]HOST[:PORT][?pin=sha256:…]    with TLS
//
// For a replicated manager, give each machine's HOST[:PORT], between commas. The Conn then
// leaves one that has been silent for 2 s.
//
// Dial waits out the restart of one of the manager's processes, but if the
// manager is not running it returns [ErrUnavailable].
func Dial(ctx context.Context, target string, options ...DialOption) (*Conn, error) {
	c := &Conn{
		target:       dial.Target{Where: target, Via: dial.ConnectorIn(ctx)},
		reconnecting: make(chan struct{}, 1),
		handles:      map[*Handle]bool{},
	}
	c.target.Features = wire.ClientFeatures
	for _, option := range options {
		if option.apply != nil {
			option.apply(&c.target)
		}
	}
	l, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.link.Store(l)
	return c, nil
}

func (c *Conn) connect(ctx context.Context) (*link, error) {
	socket, welcome, err := c.target.Connect(ctx)
	if err != nil {
		return nil, public(err)
	}
	return newLink(socket, welcome), nil
}

// Manager returns the manager's name.
func (c *Conn) Manager() string { return c.link.Load().welcome.Manager }

// Close ends the connection. The manager backs out open transactions and
// messages that were not acknowledged, as for [Receiver.Close]. Acknowledgements that are
// still queued are sent first, but only [Receiver.Flush] and [Receiver.Close] confirm them.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	l := c.link.Load()
	how := endingNow()
	l.closeStreams(how)
	if how != panicked {
		l.writer.Queue(&wire.Forget{Secret: l.welcome.Ticket.Secret})
	}
	return l.close()
}

// Put stores a message at an address, and returns its id. The address is QUEUE, QUEUE@MANAGER or a [Topic].
// MANAGER may be a group of sites, or end in *, and all of those sites then get the message, or none does.
func (c *Conn) Put(ctx context.Context, address string, m Message, options ...PutOption) (ID, error) {
	return c.put(ctx, newPut(address, options), &m)
}

func (c *Conn) put(ctx context.Context, request *putRequest, m *Message) (id ID, err error) {
	put := &request.Put
	if err := m.encodeInto(put); err != nil {
		return id, err
	}
	// A put with a key is simply made again, which tells its id. A refusal then says nothing of an earlier try.
	var unanswered *link
	mayBeStored := false
	err = c.retry(ctx, func(l *link) error {
		if unanswered != nil {
			mayBeStored = mayBeStored || !unanswered.cutOff(unanswered.fate(put.Number))
			unanswered = nil
		}
		call := l.open()
		defer call.forget()
		if err := call.sendPut(ctx, put, m); err != nil {
			return err
		}
		a, err := call.next(ctx)
		if err == nil {
			id = a.id
			a.countIn(request.counters)
			return a.err
		}
		if put.Key != "" && l.cutOff(err) {
			unanswered = l
			return err
		}
		if put.Wait > 0 && !l.cutOff(err) {
			call.abandon() // which ends the wait
		}
		if err = c.settle(ctx, l, put.Number, err); err == nil {
			id = ID(l.welcome.Ticket.IDOf(put.Number))
		} else if l.cutOff(err) && l.recalled.Restarted {
			put.Again = true
		}
		return err
	})
	if err != nil && (mayBeStored || unanswered != nil) {
		return id, outcomeUnknown(err)
	}
	return id, err
}

// sendPut sends m's cargo, and then put. After an error nothing will be stored.
func (call *call) sendPut(ctx context.Context, put *wire.Put, m *Message) error {
	err := call.queuePut(ctx, put, m)
	if err == nil {
		call.link.push()
	}
	return err
}

func (call *call) queuePut(ctx context.Context, put *wire.Put, m *Message) error {
	l := call.link
	if err := cmp.Or(l.checkPut(put), l.awaitRoom(ctx)); err != nil {
		return err
	}
	if m.hasCargo() {
		if err := l.upload(ctx, put, m); err != nil {
			return err
		}
	}
	put.Request = call.request
	l.queueNumbered(put, &put.Number)
	return nil
}

// Get takes the next message off a queue. If none comes within wait it returns
// [ErrNoMessage]. With [ErrOutcomeUnknown] it returns the message too, which may
// then be delivered again.
//
// Attachments go when their message does, so Get leaves a message that has any,
// and returns [ErrHasAttachments]. Take it with a [Receiver] or a [Tx].
func (c *Conn) Get(ctx context.Context, queue string, wait time.Duration, selectors ...Selector) (got *Message, err error) {
	request, deadline := newReceive(queue, selectors), time.Now().Add(wait)
	request.NoAttachments = true
	err = c.retry(ctx, func(l *link) error {
		s, m, err := c.first(ctx, l, request, time.Until(deadline))
		if err != nil {
			return err
		}
		removal := wire.Settle{Stream: s.call.request, Tag: m.tag}
		m.holder = nil
		l.queueNumbered(&removal, &removal.Number) // which leaves with the Close
		if err = s.close(ctx, stopped); err != nil {
			err = c.settleKnowing(ctx, l, removal.Number, err, m.Persistence == Persistent)
		}
		if !l.cutOff(err) {
			got = m
		}
		return err
	})
	return got, err
}

// first returns a queue's next message, held by a stream of its own.
func (c *Conn) first(ctx context.Context, l *link, request wire.Receive, wait time.Duration) (*stream, *Message, error) {
	request.Limit, request.NoWait = 1, wait <= 0
	s := c.openStream(l, request, 1)
	waiting, cancel := ctx, func() {}
	if wait > 0 {
		waiting, cancel = context.WithTimeout(ctx, wait)
	}
	defer cancel()
	m, err := s.next(waiting)
	if err == nil {
		return s, m, nil
	}
	s.call.abandon()
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		// A short wait can end before the manager has even looked.
		return c.first(ctx, l, request, 0)
	}
	return nil, nil, err
}
