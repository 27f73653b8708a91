package stomp

import (
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

func (c *connection) send(f *frame, receipt string) error {
	if err := describe(&c.put, f); err != nil {
		return err
	}
	address := func(r *gateway.Request) error { return c.address(r, &c.put, f) }
	return c.session.Put(receipt, &c.put, c.parser, c.parser.left, address)
}

// address says where a put goes, where its replies do, and in which transaction.
func (c *connection) address(r *gateway.Request, put *wire.Put, f *frame) (err error) {
	put.Address, err = c.addressToSendTo(f.get("destination"))
	if err != nil {
		return err
	}
	tx, err := c.transactionOf(f)
	if err != nil {
		return err
	}
	if tx != nil {
		r.Enlist(put, tx)
	}
	replyTo := f.get("reply-to")
	if isTemporary(replyTo) {
		put.Message.ReplyTo, err = c.replyQueue(r, replyTo, put.Address)
	} else if replyTo != "" {
		put.Message.ReplyTo, err = replyAddressOf(replyTo)
	}
	return err
}

func (c *connection) addressToSendTo(destination string) (string, error) {
	if t, ok := c.temporaries[destination]; ok {
		return t.queue.Name(), nil
	}
	if isTemporary(destination) {
		return "", wire.Errorf(wire.UnknownObject,
			"this connection has no %.64q: answer a request at the reply-to that came with it", destination)
	}
	return targetOf(destination)
}

// A temporary is a queue for replies, which the client knows by a name of its own.
type temporary struct {
	queue   *gateway.ReplyQueue
	implied *gateway.Subscription // by the reply-to, if the client had none
}

func isTemporary(destination string) bool { return strings.HasPrefix(destination, temporaryPrefix) }

// replyQueue makes a temporary queue at its first use. The right to do so comes
// with the right to send to the address, so it cannot be made at SUBSCRIBE.
func (c *connection) replyQueue(r *gateway.Request, name, address string) (string, error) {
	if t, ok := c.temporaries[name]; ok {
		return t.queue.Name(), nil
	}
	if len(name) > maxLabel {
		return "", errLongLabel("name of the temporary queue")
	}
	queue, err := r.OpenReplyQueue(address)
	if err != nil {
		return "", err
	}
	name = strings.Clone(name)
	t := &temporary{queue: queue}
	c.temporaries[name] = t
	// ActiveMQ's users have subscribed already, and RabbitMQ's expect not to have to.
	if c.subscriptionTo(name) == nil {
		t.implied = &gateway.Subscription{ID: name, Destination: name, Mode: gateway.Auto, Prefetch: usualPrefetch}
		if err := c.add(r, t.implied); err != nil {
			return "", err
		}
	}
	for _, sub := range c.subscriptions {
		if sub.Destination == name {
			r.StartReplies(sub, queue)
		}
	}
	return queue.Name(), nil
}
