package stomp

import (
	"errors"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// stallTime bounds a silence within a frame.
const stallTime = time.Minute

// A connection translates one client's frames for a session of the gateway.
type connection struct {
	output
	session *gateway.Session
	id      string

	// The rest belongs to the goroutine that reads.
	parser        *parser
	clientID      string        // ActiveMQ's, which begins the names of durable subscriptions
	greetingDue   time.Time     // zero once the client has connected
	hears         time.Duration // between the client's heartbeats, or 0
	put           wire.Put
	subscriptions map[string]*gateway.Subscription // by id
	temporaries   map[string]*temporary            // by destination
	transactions  map[string]*gateway.Transaction
	gaveBack      bool // UNSUBSCRIBE has returned messages that the client had
	ackDropped    bool // and an ACK has come too late
}

func newConnection(session *gateway.Session, t transport) *connection {
	c := &connection{
		output:        output{transport: t},
		session:       session,
		subscriptions: map[string]*gateway.Subscription{},
		temporaries:   map[string]*temporary{},
		transactions:  map[string]*gateway.Transaction{},
	}
	c.parser = newParser(session.Input(t, c.readDeadline))
	return c
}

// ReadRequests implements gateway.Translator.
func (c *connection) ReadRequests() (receipt string, err error) {
	for {
		f, err := c.parser.next()
		if err == nil {
			err = c.carryOut(f)
		}
		if err != nil {
			return f.get("receipt"), err
		}
	}
}

// commands are those with no body.
var commands = map[string]func(*connection, *gateway.Request, *frame) error{
	"SUBSCRIBE":   (*connection).subscribe,
	"UNSUBSCRIBE": (*connection).unsubscribe,
	"ACK":         (*connection).acknowledge,
	"NACK":        (*connection).acknowledge,
	"BEGIN":       (*connection).begin,
	"COMMIT":      (*connection).end,
	"ABORT":       (*connection).end,
	"DISCONNECT":  (*connection).disconnect,
}

func (c *connection) carryOut(f *frame) error {
	receipt := f.get("receipt")
	if len(receipt) > maxLabel {
		return errLongLabel("receipt")
	}
	if len(f.get("transaction")) > maxLabel {
		return errLongLabel("transaction")
	}
	if err := c.session.AwaitRoom(); err != nil {
		return err
	}
	if f.command == "SEND" {
		return c.send(f, receipt)
	}
	command, known := commands[f.command]
	if !known {
		return malformed("%.32q is not a command that a connected client may send", f.command)
	}
	if err := c.parser.noBody(); err != nil {
		return err
	}
	work := func(r *gateway.Request) error { return command(c, r, f) }
	if mayCancel(f) {
		return c.session.DoBetweenDeliveries(receipt, work)
	}
	return c.session.Do(receipt, work)
}

// mayCancel allows for a SUBSCRIBE that replaces the subscription that a reply-to implied.
func mayCancel(f *frame) bool {
	return f.command == "UNSUBSCRIBE" || f.command == "SUBSCRIBE" && isTemporary(f.get("destination"))
}

func (c *connection) disconnect(_ *gateway.Request, f *frame) error {
	if c.ackDropped && f.get("receipt") != "" {
		return wire.Errorf(wire.NoMessage, "an ACK came after its UNSUBSCRIBE, which had given the message back, "+
			"so that will be delivered again: acknowledge first")
	}
	return gateway.ErrDisconnected
}

// patience is how long the client may now be silent, or 0 for ever.
func (c *connection) patience() (wait time.Duration) {
	if c.hears > 0 {
		wait = 2*c.hears + time.Second
	}
	if c.parser.midFrame && (wait == 0 || wait > stallTime) {
		wait = stallTime
	}
	return wait
}

func (c *connection) readDeadline() time.Time {
	if !c.greetingDue.IsZero() {
		return c.greetingDue
	}
	wait := c.patience()
	if wait == 0 {
		return time.Time{}
	}
	return time.Now().Add(wait)
}

// Silence implements gateway.Translator.
func (c *connection) Silence() error {
	return wire.Errorf(wire.ConnectionBroken, "nothing has come for %s: "+
		"send heartbeats as often as CONNECT offered, and end each frame with a NUL", c.patience())
}

func errLongLabel(what string) error {
	return malformed("the %s is over %d bytes: use a shorter one", what, maxLabel)
}

// wordLimit puts a gateway.LimitError in STOMP's terms.
func wordLimit(err error, what, fix string) error {
	limit, isLimit := errors.AsType[*gateway.LimitError](err)
	if !isLimit {
		return err
	}
	if limit.Rises {
		fix = "that rises once a SEND, or a SUBSCRIBE to a queue, has been accepted"
	}
	if limit.OfSelectors {
		return wire.Errorf(wire.TooManyHandles,
			"this connection's selectors would pass %d KiB in all, which is the limit: %s", limit.Limit>>10, fix)
	}
	return wire.Errorf(wire.TooManyHandles, "this connection has %d %s, which is the limit: %s", limit.Limit, what, fix)
}
