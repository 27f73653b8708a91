package amqp

import (
	"strings"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
)

// JMS marks a subscription that several may share, and one that is not its client id's alone.
const (
	shared = "shared"
	global = "global"
)

// nameEscaper keeps the colon and the percent sign for subscriptionName's own use.
var nameEscaper = strings.NewReplacer("%", "%25", ":", "%3A")

// subscriptionName returns the manager's name for a link's subscription. No two that JMS tells apart may have the
// same, or one would replace the other. JMS numbers the links that share one after a bar.
func (c *connection) subscriptionName(link string, marks codec.Value, durable bool) string {
	name := link
	if marks.Has(shared) {
		name, _, _ = strings.Cut(link, "|")
	}
	name = nameEscaper.Replace(name)
	if !marks.Has(global) {
		name = c.container + ":" + name
	}
	if !durable { // JMS lets a durable one have the same name
		name += "%temporary"
	}
	return name
}

// subscribe makes or resumes the link's subscription, and returns the address of its messages.
func (l *link) subscribe(linkName string, t frame.Terminus, pattern, where string) (string, error) {
	c := l.c
	f := wire.OpenQueue{Queue: pattern, Access: wire.ToFetch, Durable: t.Durable, Where: where}
	if t.Durable || t.Capabilities.Has(shared) {
		f.As = c.subscriptionName(linkName, t.Capabilities, t.Durable)
	}
	if t.Durable && !t.Capabilities.Has(shared) {
		f.Access = wire.ToFetchAlone
	}
	h, err := c.openQueue(f)
	if wire.ReasonOf(err) == wire.AlreadyExists && t.Durable { // JMS has another topic or selector replace it
		h, err = c.replaceSubscription(f)
	}
	if err != nil {
		return "", err
	}
	l.keeps = h.Request
	l.durable = t.Durable
	return h.Queue, nil
}

func (c *connection) replaceSubscription(f wire.OpenQueue) (wire.Handle, error) {
	old, err := c.openQueue(wire.OpenQueue{Queue: topic.SubscriptionAddress(f.As), Access: wire.ToFetch})
	if err != nil {
		return wire.Handle{}, err
	}
	err = c.deleteSubscription(old.Request)
	if err != nil {
		return wire.Handle{}, err
	}
	return c.openQueue(f)
}

// deleteSubscription gives up the handle, even if it fails.
func (c *connection) deleteSubscription(handle uint64) error {
	err := c.await(&wire.Close{Request: c.number(), Stream: handle, Disposal: wire.PurgeAndDelete})
	if err != nil {
		c.closeHandle(handle)
	}
	return err
}

// resumeSubscription is attachConsumer for a link with no source, which is how JMS begins to unsubscribe.
func (l *link) resumeSubscription(a frame.Attach) (codec.Value, error) {
	name := l.c.subscriptionName(a.Name, a.Desired, true)
	t := frame.Terminus{Kind: codec.Source, Address: topic.SubscriptionAddress(name), Durable: true}
	h, err := l.c.openQueue(wire.OpenQueue{Queue: t.Address, Access: wire.ToFetch})
	if err != nil {
		return nil, err
	}
	l.keeps = h.Request
	l.durable = true
	err = l.consume(a, t)
	if err != nil {
		return nil, err
	}
	return t.Encode(), nil
}

func (l *link) unsubscribe() error {
	handle := l.keeps
	l.keeps = 0
	l.release(false)
	return l.c.deleteSubscription(handle)
}
