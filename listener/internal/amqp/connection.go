package amqp

import (
	"cmp"
	"io"
	"math"
	"time"

	wirecodec "github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/amqp/message"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// soleConnection is how JMS asks that no other connection have its client id.
const soleConnection = "sole-connection-for-container"

var capabilities = []string{soleConnection, "ANONYMOUS-RELAY", "SHARED-SUBS", "DELAYED_DELIVERY"}

// A connection is all that is known of one client.
type connection struct {
	host           host
	in             frame.Reader
	out            output
	hasCertificate bool
	awaitsHeader   bool // the one that follows SASL
	opened         bool
	container      string // the client's
	isQpidJMS      bool
	beat           time.Duration // how often the client is to send something
	failure        error         // ends the connection

	allowed      allowance
	sessions     map[uint16]*session
	links        int
	unfinished   int // messages on their way in
	held         int // bytes of those on their way out
	transactions map[uint64]*transaction

	// What qmgr has yet to answer, by the number of the request.
	lastRequest uint64
	asked       map[uint64]func(refusal error)
	puts        map[uint64]pendingPut
	consumers   map[uint64]*consumer
	// granted and chunk are the last such answers.
	granted wire.Handle
	chunk   []byte

	// lastNumber is that of the last put, once a subscriber needs to tell this connection's from others.
	lastNumber uint64
	requests   message.Requests
	// Reused for each message, to save allocating.
	reader  message.Reader
	writer  message.Writer
	decoder wirecodec.Codec
	message wire.Message
}

func newConnection(h host) *connection {
	c := &connection{
		host:         h,
		allowed:      strangers,
		beat:         slowestBeat,
		sessions:     map[uint16]*session{},
		transactions: map[uint64]*transaction{},
		asked:        map[uint64]func(error){},
		puts:         map[uint64]pendingPut{},
		consumers:    map[uint64]*consumer{},
	}
	c.in.Limit = frame.MaxGreeting
	c.out.Limit = frame.MinSize
	c.writer.Requests = &c.requests
	return c
}

// Read implements gateway.Machine.
func (c *connection) Read(client io.Reader) error { return c.in.Fill(client) }

// Patience implements gateway.Machine.
func (c *connection) Patience() time.Duration {
	if c.opened || c.in.Partial() {
		return 2 * c.beat
	}
	return 0
}

// Output implements gateway.Machine.
func (c *connection) Output() *[]byte {
	c.out.endRun()
	return &c.out.Bytes
}

// Step implements gateway.Machine.
func (c *connection) Step() error {
	if c.awaitsHeader {
		header := c.in.Header()
		if header == "" {
			return nil
		}
		c.awaitsHeader = false
		c.out.WriteHeader(frame.AMQPHeader)
		if header != frame.AMQPHeader {
			return errOtherVersion(header)
		}
	}
	var f frame.Frame
	for c.failure == nil {
		whole, err := c.in.Next(&f)
		if err != nil {
			return err
		}
		if !whole {
			return c.host.Await(func() bool { return len(c.puts)+len(c.asked) < maxUnanswered })
		}
		c.fail(c.carryOut(&f))
	}
	return c.failure
}

// fail has the connection end, unless there is no cause.
func (c *connection) fail(cause error) { c.failure = cmp.Or(c.failure, cause) }

func (c *connection) write(channel uint16, p frame.Performative) { c.fail(c.out.write(channel, p)) }

// carryOut returns only an error that ends the connection.
func (c *connection) carryOut(f *frame.Frame) error {
	performative := f.Fields.Of
	switch {
	case f.Type != frame.AMQP:
		return frame.Errorf(frame.FramingError, "a frame is of type %d: send only AMQP's, after SASL", f.Type)
	case f.Empty:
		return nil
	case performative < codec.Open || performative > codec.Close:
		return frame.Errorf(frame.DecodeError, "a frame holds %s, which is no performative", performative)
	case performative == codec.Open && !c.opened:
		return c.open(&f.Fields)
	case performative == codec.Open || !c.opened:
		return frame.Errorf(frame.IllegalState, "%s is out of place: send open first, and only once", performative)
	case performative == codec.Close:
		return gateway.ErrDisconnected
	case performative == codec.Begin:
		return c.begin(f)
	}
	s := c.sessions[f.Channel]
	if s == nil {
		return frame.Errorf(frame.IllegalState, "channel %d has no session: begin one first", f.Channel)
	}
	return s.carryOut(f)
}

func (c *connection) open(fields *codec.Fields) error {
	o, err := frame.ReadOpen(fields)
	switch {
	case err != nil:
		return err
	case o.MaxFrameSize < frame.MinSize:
		return frame.Errorf(frame.InvalidField, "max-frame-size is %d: use at least %d", o.MaxFrameSize, frame.MinSize)
	case o.IdleTimeout > 0 && o.IdleTimeout < shortestIdle:
		return frame.Errorf(frame.InvalidField, "idle-time-out is %s: use at least %s", o.IdleTimeout, shortestIdle)
	}
	c.container = o.Container
	c.isQpidJMS = o.Product == "QpidJMS"
	if o.Desired.Has(soleConnection) {
		err = c.claimContainer()
		if err != nil {
			return err
		}
	}
	c.out.Limit = int(min(o.MaxFrameSize, frame.MaxSize))
	if o.IdleTimeout > 0 {
		c.beat = min(max(o.IdleTimeout, quickestBeat), slowestBeat)
		c.beatEvery(min(o.IdleTimeout/2, slowestBeat))
	}
	c.writeOpen(false)
	return nil
}

func (c *connection) claimContainer() error {
	err := c.await(&wire.Claim{Request: c.number(), ClientID: c.container})
	if err == nil || endsConnection(err) {
		return err
	}
	refusal := frame.ErrorOf(err)
	refusal.Condition = frame.InvalidField
	refusal.Field = "container-id"
	return &refusal
}

func (c *connection) writeOpen(failed bool) {
	c.opened = true
	c.write(0, frame.Open{
		Container: cmp.Or(c.writer.Manager, "Barge"), MaxFrameSize: frame.MaxSize, ChannelMax: math.MaxUint16,
		IdleTimeout: c.beat, Offered: capabilities, Failed: failed,
	})
}

func (c *connection) beatEvery(interval time.Duration) {
	c.host.After(interval, func() {
		if len(c.out.Bytes) == 0 {
			c.out.WriteHeartbeat()
		}
		c.beatEvery(interval)
	})
}

// Leave implements gateway.Machine.
func (c *connection) Leave(cause error, died bool) {
	if !died {
		c.host.Excuse()
	}
	for _, s := range c.sessions {
		s.releaseLinks(died)
	}
	// A commit may have been waiting for the answers that come before the first of these. After the second,
	// the client may connect again at once, and find its id free.
	err := c.catchUp()
	if err == nil {
		err = c.await(&wire.Claim{Request: c.number()})
	}
	if c.awaitsHeader || died && cause == nil {
		return
	}
	c.sayGoodbye(cmp.Or(cause, err))
}

func (c *connection) sayGoodbye(cause error) {
	if !c.opened {
		c.writeOpen(true)
	}
	c.write(0, frame.Close{Err: cause})
}
