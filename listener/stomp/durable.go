package stomp

import (
	"cmp"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// This file reads how each broker's clients name a subscription to topics, and ask for it to last.

// topicsOf reads a SUBSCRIBE whose destination is a topic.
func topicsOf(f *frame, clientID string) (*gateway.Topics, error) {
	pattern, err := patternOf(f.get("destination"))
	if err != nil {
		return nil, err
	}
	t := &gateway.Topics{Pattern: strings.Clone(pattern), Name: jmsName(f, clientID), Durable: true}
	if t.Name == "" {
		t.Name, t.Durable, err = rabbitName(f, pattern)
	}
	t.Name = strings.Clone(t.Name)
	return t, cmp.Or(err, checkTopicOptions(f, t))
}

// jmsName returns that of ActiveMQ's durable subscription, or "". Its form, and the headers' order, are Artemis's.
func jmsName(f *frame, clientID string) string {
	name := cmp.Or(
		f.get("durable-subscriber-name"), f.get("durable-subscription-name"), f.get("activemq.subscriptionName"))
	if name == "" || clientID == "" {
		return name
	}
	return clientID + "." + name
}

// rabbitDurable reads RabbitMQ's flag, which has two names.
func rabbitDurable(f *frame) (bool, error) {
	durable, _, badDurable := f.flag("durable")
	persistent, _, badPersistent := f.flag("persistent")
	return durable || persistent, cmp.Or(badDurable, badPersistent)
}

// rabbitName returns "" for a subscription that is the connection's alone.
func rabbitName(f *frame, pattern string) (name string, lasts bool, err error) {
	durable, badDurable := rabbitDurable(f)
	deletes, chosen, badDelete := f.flag("auto-delete")
	name = f.get("x-queue-name")
	switch {
	case badDurable != nil || badDelete != nil:
		return "", false, cmp.Or(badDurable, badDelete)
	case !durable && chosen && !deletes:
		return "", false, wire.Errorf(wire.BadOption,
			"only a durable subscription outlasts its consumers: add durable:true, or leave out auto-delete:false")
	case !durable || name != "":
	case f.get("id") == "":
		return "", false, wire.Errorf(wire.BadOption,
			"a durable subscription needs a name: give an id or an x-queue-name")
	default:
		name = f.get("id") + ":" + pattern
	}
	return name, durable && !deletes, nil
}

// unhonoured are the other brokers' limits and settings for a subscription's queue.
var unhonoured = [...]string{
	"x-message-ttl", "x-expires", "x-max-length", "x-max-length-bytes", "x-max-age", "x-max-priority", "x-overflow",
	"x-dead-letter-exchange", "x-dead-letter-routing-key", "x-queue-type", "x-stream-offset", "x-stream-filter",
	"activemq.maximumPendingMessageLimit",
}

func checkTopicOptions(f *frame, t *gateway.Topics) error {
	for _, name := range unhonoured {
		if f.get(name) != "" {
			return wire.Errorf(wire.BadOption, "a subscriber cannot set %s: leave it out; "+
				"an administrator sets limits, with `barge subscription define`", name)
		}
	}
	if strings.EqualFold(f.get("subscription-type"), "ANYCAST") {
		return wire.Errorf(wire.BadOption, "a topic is never ANYCAST: leave out subscription-type, or use /queue/NAME")
	}
	noLocal, err := f.firstSet("no-local", "activemq.noLocal")
	if noLocal != "" {
		return wire.Errorf(wire.BadOption, "a subscriber gets its own publications too: "+
			"leave out %s, and tell them apart by a property and a selector", noLocal)
	}
	alone, badFlag := f.firstSet(exclusiveHeaders...)
	if alone != "" && t.Name != "" {
		return wire.Errorf(wire.BadOption,
			"a subscription that has a name is shared by all who give it: leave out %s", alone)
	}
	return cmp.Or(err, badFlag)
}

// durableToDelete returns the name of the subscription that an UNSUBSCRIBE ends for good, or "".
// The frame is for sub, or for none that is open on this connection.
func durableToDelete(f *frame, clientID string, sub *gateway.Subscription) (string, error) {
	if sub != nil && sub.Topics == nil {
		return "", nil
	}
	if name := jmsName(f, clientID); name != "" {
		return name, nil
	}
	durable, err := rabbitDurable(f)
	switch {
	case !durable || err != nil:
		return "", err
	case sub != nil && sub.Topics.Durable:
		return sub.Topics.Name, nil
	case sub != nil:
		return "", nil
	case !isTopic(f.get("destination")):
		return f.get("x-queue-name"), nil
	}
	pattern, err := patternOf(f.get("destination"))
	if err != nil {
		return "", err
	}
	name, _, err := rabbitName(f, pattern)
	return name, err
}

func (c *connection) deleteDurable(r *gateway.Request, name string) error {
	if len(name) > maxLabel {
		return errLongLabel("subscription's name")
	}
	for _, sub := range c.subscriptions {
		if sub.Topics != nil && sub.Topics.Name == name {
			c.cancel(r, sub)
		}
	}
	r.DeleteDurable(name)
	return nil
}
