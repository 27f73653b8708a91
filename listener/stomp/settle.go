package stomp

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// deliveryID names one delivery, and never another: not of the same message, nor on another connection.
func (c *connection) deliveryID(stream, tag uint64) string {
	return c.id + "-" + strconv.FormatUint(stream, 10) + "-" + strconv.FormatUint(tag, 10)
}

func (c *connection) namedDelivery(f *frame) string {
	if c.parser.version == v12 {
		return cmp.Or(f.get("id"), f.get("message-id"))
	}
	return cmp.Or(f.get("message-id"), f.get("id"))
}

// deliveryIn returns the delivery that an ACK names. Its subscription is nil if that is not open here.
func (c *connection) deliveryIn(r *gateway.Request, f *frame) (sub *gateway.Subscription, tag uint64, err error) {
	id := c.namedDelivery(f)
	session, numbers, _ := strings.Cut(id, "-")
	streamText, tagText, _ := strings.Cut(numbers, "-")
	stream, badStream := strconv.ParseUint(streamText, 10, 64)
	tag, badTag := strconv.ParseUint(tagText, 10, 64)
	if badStream != nil || badTag != nil {
		return nil, 0, malformed("the %s names %.64q, which is no delivery: "+
			"give the message's ack header as id, or before 1.2 its message-id", f.command, id)
	}
	if session != c.id {
		return nil, 0, nil
	}
	return r.Subscription(stream), tag, nil
}

// acknowledge is for ACK and NACK.
func (c *connection) acknowledge(r *gateway.Request, f *frame) error {
	sub, tag, badID := c.deliveryIn(r, f)
	tx, badTx := c.transactionOf(f)
	outcome, badOption := outcomeOf(f)
	if err := cmp.Or(badID, badTx, badOption); err != nil {
		return err
	}
	if sub != nil && r.Settle(sub, tag, outcome, tx) {
		return nil
	}
	if sub == nil && c.gaveBack && f.command == "ACK" && strings.HasPrefix(c.namedDelivery(f), c.id) {
		c.ackDropped = true
	}
	return stale(f, sub, tx)
}

func outcomeOf(f *frame) (gateway.Outcome, error) {
	if f.command == "ACK" {
		return gateway.Accepted, nil
	}
	requeue, given, err := f.flag("requeue")
	if given && !requeue {
		return gateway.Rejected, err
	}
	return gateway.Requeued, err
}

// stale answers for a delivery that is not unsettled. That is harmless, unless
// a receipt or a commit would then say that something had been done.
func stale(f *frame, sub *gateway.Subscription, tx *gateway.Transaction) error {
	needless := sub != nil && sub.Mode == gateway.Auto && f.command == "ACK"
	if tx == nil && (f.get("receipt") == "" || needless) {
		return nil
	}
	return wire.Errorf(wire.NoMessage, "the %s is for a delivery that has been settled or given back already, "+
		"or came on another connection: it has changed nothing", f.command)
}

// transactionOf returns nil for a frame that names none.
func (c *connection) transactionOf(f *frame) (*gateway.Transaction, error) {
	name, given := f.lookup("transaction")
	tx := c.transactions[name]
	if given && tx == nil {
		return nil, malformed("this connection has no transaction %.64q: send BEGIN first", name)
	}
	return tx, nil
}

var errNoTransaction = malformed("the frame names no transaction: give it a transaction header")

func (c *connection) begin(r *gateway.Request, f *frame) error {
	name := f.get("transaction")
	if name == "" {
		return errNoTransaction
	}
	if c.transactions[name] != nil {
		return malformed("transaction %.64q has begun already: end it, or choose another name", name)
	}
	tx, err := r.Begin()
	if err != nil {
		return wordLimit(err, "transactions open", "end some")
	}
	c.transactions[strings.Clone(name)] = tx
	return nil
}

// end is for COMMIT and ABORT.
func (c *connection) end(r *gateway.Request, f *frame) error {
	tx, err := c.transactionOf(f)
	if tx == nil {
		return cmp.Or(err, errNoTransaction)
	}
	delete(c.transactions, f.get("transaction"))
	r.End(tx, f.command == "COMMIT")
	return nil
}
