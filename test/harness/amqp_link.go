package harness

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
)

// The descriptors of outcomes, termini and filters.
const (
	amqpAccepted = 0x24
	amqpRejected = 0x25
	amqpSource   = 0x28
	amqpTarget   = 0x29
	jmsSelector  = 0x0000468c00000004
)

// transferOverhead is more than a transfer frame needs besides its payload.
const transferOverhead = 128

var errDetached = errors.New("the link is detached")

// An AMQPTerminus is the listener's end of a link.
type AMQPTerminus struct {
	Address    string
	Capability AMQPSymbol // such as topic
	Dynamic    bool

	// These are for a source alone.
	Durable, Browse bool
	Selector        string
}

func (n AMQPTerminus) asTarget() amqpDescribed {
	return composite(amqpTarget, orNull(n.Address), nil, nil, nil, n.Dynamic, nil, orNull(n.Capability))
}

func (n AMQPTerminus) asSource() amqpDescribed {
	fields := amqpList{0: orNull(n.Address), 4: n.Dynamic, 10: orNull(n.Capability)}
	if n.Durable {
		fields[1] = uint32(2)
		fields[2] = AMQPSymbol("never")
	}
	if n.Browse {
		fields[6] = AMQPSymbol("copy")
	}
	if n.Selector != "" {
		fields[7] = AMQPMap{AMQPSymbol("jms-selector"): amqpDescribed{jmsSelector, n.Selector}}
	}
	return amqpDescribed{amqpSource, fields}
}

// An AMQPLink sends messages, or receives them.
type AMQPLink struct {
	// Address is the one that the listener gave, which names a dynamic terminus.
	Address string

	c        *AMQPClient
	name     string
	handle   uint32
	receives bool
	granted  bool
	ended    error

	// The link's sender may go on until its count of deliveries reaches limit.
	count, limit uint32
	partial      *AMQPDelivery
	arrived      []AMQPDelivery
}

// AttachSender makes a link to a target, or returns the refusal.
func (c *AMQPClient) AttachSender(target AMQPTerminus) (*AMQPLink, error) {
	return c.attach(false, composite(amqpSource), target.asTarget())
}

// AttachReceiver makes a link from a source, or returns the refusal. It gives no credit yet.
func (c *AMQPClient) AttachReceiver(source AMQPTerminus) (*AMQPLink, error) {
	return c.attach(true, source.asSource(), composite(amqpTarget))
}

// Sender attaches to an address. With an empty one, each message goes to its To.
func (c *AMQPClient) Sender(address string) *AMQPLink {
	c.t.Helper()
	l, err := c.AttachSender(AMQPTerminus{Address: address})
	require.NoError(c.t, err)
	return l
}

// Receiver attaches to an address.
func (c *AMQPClient) Receiver(address string) *AMQPLink {
	c.t.Helper()
	l, err := c.AttachReceiver(AMQPTerminus{Address: address})
	require.NoError(c.t, err)
	return l
}

// BeginToAttach asks for a link to send on, and reads nothing.
func (c *AMQPClient) BeginToAttach(address string) {
	c.sendAttach(false, AMQPTerminus{}.asSource(), AMQPTerminus{Address: address}.asTarget())
}

func (c *AMQPClient) sendAttach(receives bool, source, target amqpDescribed) *AMQPLink {
	if !slices.Contains(c.links, nil) {
		c.links = append(c.links, nil)
	}
	l := &AMQPLink{c: c, name: rand.Text(), handle: uint32(slices.Index(c.links, nil)), receives: receives}
	c.links[l.handle] = l
	fields := amqpList{l.name, l.handle, receives, nil, nil, source, target, nil, nil, uint32(0)}
	if receives {
		fields[4] = uint8(1) // the listener settles first, so that Accept can wait for that
	}
	c.send(amqpDescribed{amqpAttach, fields}, nil)
	return l
}

func (c *AMQPClient) attach(receives bool, source, target amqpDescribed) (*AMQPLink, error) {
	l := c.sendAttach(receives, source, target)
	err := l.await(func() bool { return l.granted })
	if err != nil {
		l.sendDetach()
		return nil, err
	}
	return l, nil
}

func (c *AMQPClient) linkNamed(name string) *AMQPLink {
	at := slices.IndexFunc(c.links, func(l *AMQPLink) bool { return l != nil && l.name == name })
	require.GreaterOrEqual(c.t, at, 0, "the listener attached a link that nobody asked for")
	return c.links[at]
}

// linkIn returns the link whose handle is a field of a frame.
func (c *AMQPClient) linkIn(f amqpDescribed, i int) *AMQPLink {
	l := c.attached[field[uint32](f, i)]
	require.NotNil(c.t, l, "the frame %v is for a link that is not attached", f)
	return l
}

// Detach closes the link, and returns the error with which the listener did, if it gave one.
func (l *AMQPLink) Detach() error {
	l.sendDetach()
	err := l.await(func() bool { return false })
	if errors.Is(err, errDetached) {
		return nil
	}
	return err
}

func (l *AMQPLink) sendDetach() {
	l.c.send(composite(amqpDetach, l.handle, true), nil)
	l.c.links[l.handle] = nil
}

// await waits for a condition, or else returns why the link or its connection has ended.
func (l *AMQPLink) await(done func() bool) error {
	err := l.c.await(func() bool { return done() || l.ended != nil })
	if done() {
		return nil
	}
	return cmp.Or(err, l.ended)
}

func (l *AMQPLink) takeAttach(f amqpDescribed) {
	l.c.attached[field[uint32](f, 1)] = l
	terminus := field[amqpDescribed](f, 6)
	if l.receives {
		terminus = field[amqpDescribed](f, 5)
		l.count = field[uint32](f, 9)
		l.limit = l.count
	}
	l.granted = terminus.value != nil
	l.Address = field[string](terminus, 0)
}

func (l *AMQPLink) takeFlow(f amqpDescribed) {
	if l.receives {
		l.count = field[uint32](f, 5)
	} else {
		l.limit = field[uint32](f, 5) + field[uint32](f, 6)
	}
}

func (l *AMQPLink) takeTransfer(f amqpDescribed, payload []byte) {
	if l.partial == nil {
		require.NotEqual(l.c.t, l.limit, l.count, "a delivery came with no credit")
		l.partial = &AMQPDelivery{id: field[uint32](f, 1)}
	}
	l.partial.payload = append(l.partial.payload, payload...)
	if field[bool](f, 5) {
		return
	}
	l.partial.decode()
	l.arrived = append(l.arrived, *l.partial)
	l.partial = nil
	l.count++
}

// Put sends a message, which must be accepted.
func (l *AMQPLink) Put(m AMQPMessage) {
	l.c.t.Helper()
	require.NoError(l.c.t, l.Send(m))
}

// Send returns nil once a message is accepted.
func (l *AMQPLink) Send(m AMQPMessage) error { return l.Start(m)() }

// Start sends a message as flow control allows, and returns a function that waits for its outcome.
func (l *AMQPLink) Start(m AMQPMessage) (outcome func() error) {
	c := l.c
	id := c.sent
	err := l.transfer(m.encode())
	return func() error {
		if err != nil {
			return err
		}
		return l.awaitAccepted(id)
	}
}

func (l *AMQPLink) transfer(payload []byte) error {
	c := l.c
	err := l.await(func() bool { return int32(l.limit-l.count) > 0 })
	if err != nil {
		return err
	}
	id := c.sent
	c.sent++
	l.count++
	for piece := range slices.Chunk(payload, c.maxFrame-transferOverhead) {
		err := l.await(func() bool { return int32(c.windowEnd-c.nextOutgoing) > 0 })
		if err != nil {
			return err
		}
		payload = payload[len(piece):]
		c.send(composite(amqpTransfer, l.handle, id, fmt.Append(nil, id), uint32(0), false, len(payload) > 0), piece)
		c.nextOutgoing++
	}
	return nil
}

func (l *AMQPLink) awaitAccepted(id uint32) error {
	key := amqpDeliveryKey{!l.receives, id}
	err := l.await(func() bool {
		_, settled := l.c.settled[key]
		return settled
	})
	outcome := l.c.settled[key]
	switch {
	case err != nil || outcome.code == amqpAccepted:
		return err
	case outcome.code == amqpRejected:
		return errorIn(outcome, 0, errors.New("it was rejected with no reason"))
	}
	return fmt.Errorf("its outcome is %#x", outcome.code)
}

// Grant gives credit, and reads nothing.
func (l *AMQPLink) Grant(credit uint32) { l.grant(credit, false) }

func (l *AMQPLink) grant(credit uint32, drain bool) {
	c := l.c
	l.limit = l.count + credit
	c.send(composite(amqpFlow, c.nextIncoming, amqpWindow, c.nextOutgoing, amqpWindow, l.handle, l.count, credit, nil,
		drain), nil)
}

// Drain returns up to that many of the messages that are there now, and leaves them unsettled.
func (l *AMQPLink) Drain(most uint32) ([]AMQPDelivery, error) { return l.receive(most, true) }

func (l *AMQPLink) receive(credit uint32, drain bool) ([]AMQPDelivery, error) {
	l.grant(credit, drain)
	err := l.await(func() bool { return l.count == l.limit })
	arrived := l.arrived
	l.arrived = nil
	return arrived, err
}

// Next waits for one message, and leaves it unsettled.
func (l *AMQPLink) Next() (AMQPDelivery, error) {
	arrived, err := l.receive(1, false)
	if err != nil {
		return AMQPDelivery{}, err
	}
	require.Len(l.c.t, arrived, 1)
	return arrived[0], nil
}

// Accept returns nil once the listener has removed a message.
func (l *AMQPLink) Accept(d AMQPDelivery) error {
	l.c.send(composite(amqpDisposition, true, d.id, nil, false, composite(amqpAccepted)), nil)
	return l.awaitAccepted(d.id)
}

// Take waits for one message, and accepts it.
func (l *AMQPLink) Take() AMQPDelivery {
	l.c.t.Helper()
	d, err := l.Next()
	require.NoError(l.c.t, err)
	require.NoError(l.c.t, l.Accept(d))
	return d
}
