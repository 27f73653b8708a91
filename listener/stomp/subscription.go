package stomp

import (
	"cmp"
	"math"
	"strings"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	usualPrefetch = 256
	maxPrefetch   = 16_384
)

// modes are the values of the ack header.
var modes = map[string]gateway.Mode{
	"auto":              gateway.Auto,
	"client":            gateway.Cumulative,
	"client-individual": gateway.Individual,
}

// subscriptionID allows for 1.0, in which a subscription need have none.
func subscriptionID(f *frame) string { return cmp.Or(f.get("id"), f.get("destination")) }

func subscriptionOf(f *frame, clientID string) (*gateway.Subscription, error) {
	id := subscriptionID(f)
	destination := f.get("destination")
	ack := cmp.Or(f.get("ack"), "auto")
	mode, knownMode := modes[ack]
	prefetch, badSize := f.number("activemq.prefetchSize", usualPrefetch, 0, math.MaxInt64)
	prefetch, badCount := f.number("prefetch-count", max(prefetch, 1), 0, math.MaxInt64)
	where := f.get("selector")
	browses, _, badBrowser := f.flag("browser")
	switch {
	case len(f.get("id")) > maxLabel, len(destination) > maxLabel && !isTopic(destination):
		return nil, errLongLabel("subscription's id or destination")
	case !knownMode:
		return nil, wire.Errorf(wire.BadOption, "ack %.32q is not valid: use auto, client or client-individual", ack)
	case browses: // to ignore that would take messages that the client meant to leave
		return nil, wire.Errorf(wire.BadOption, "a subscription cannot browse: use `barge browse`, or HTTP")
	}
	var topics *gateway.Topics
	var badOption error
	if isTopic(destination) {
		topics, badOption = topicsOf(f, clientID)
	} else {
		badOption = checkShared(f)
	}
	if err := cmp.Or(badOption, checkSelector(where), badSize, badCount, badBrowser); err != nil {
		return nil, err
	}
	return &gateway.Subscription{
		ID:          strings.Clone(id),
		Destination: strings.Clone(destination),
		Mode:        mode,
		Prefetch:    uint32(min(cmp.Or(prefetch, maxPrefetch), maxPrefetch)),
		Where:       strings.Clone(where),
		Topics:      topics,
	}, nil
}

// checkSelector does not leave it to qmgr, which sees that of a temporary queue only once the queue is made.
func checkSelector(where string) error {
	switch {
	case where == "":
		return nil
	case strings.HasPrefix(where, "convert_string_expressions:"):
		return wire.Errorf(wire.BadSelector, "Barge never compares text as a number: "+
			"leave out convert_string_expressions, and have the sender give a %s header", typesToSet)
	case strings.HasPrefix(where, "hyphenated_props:"):
		return wire.Errorf(wire.BadSelector, "leave out hyphenated_props, and put such a name in double quotes")
	}
	_, err := selector.Parse(where)
	return err
}

// exclusiveHeaders are each broker's way of asking to be a queue's only consumer.
var exclusiveHeaders = []string{"activemq.exclusive", "exclusive", "x-single-active-consumer"}

func checkShared(f *frame) error {
	alone, err := f.firstSet(exclusiveHeaders...)
	if alone != "" {
		return wire.Errorf(wire.BadOption,
			"a subscription cannot have a queue to itself: leave out %s, and set the queue's one_consumer", alone)
	}
	return err
}

func (c *connection) subscribe(r *gateway.Request, f *frame) error {
	sub, err := subscriptionOf(f, c.clientID)
	if err != nil {
		return err
	}
	if sub.Topics != nil {
		return c.subscribeToTopics(r, sub)
	}
	var queue string // none, for a temporary queue that is yet to be made
	if t, ok := c.temporaries[sub.Destination]; ok {
		queue = t.queue.Name()
		if t.implied != nil && c.subscriptions[t.implied.ID] == t.implied {
			c.cancel(r, t.implied)
		}
	} else if !isTemporary(sub.Destination) {
		queue, err = sourceOf(sub.Destination)
		if err != nil {
			return err
		}
	}
	if err := c.add(r, sub); err != nil {
		return err
	}
	if queue != "" {
		r.Start(sub, queue)
	}
	return nil
}

func (c *connection) subscribeToTopics(r *gateway.Request, sub *gateway.Subscription) error {
	if len(sub.Topics.Name) > maxLabel {
		return errLongLabel("subscription's name")
	}
	if err := c.add(r, sub); err != nil {
		return err
	}
	r.StartTopics(sub)
	return nil
}

func (c *connection) add(r *gateway.Request, sub *gateway.Subscription) error {
	if c.subscriptions[sub.ID] != nil {
		return malformed("this connection has a subscription %.64q already: give each its own id", sub.ID)
	}
	if err := r.Add(sub); err != nil {
		return wordLimit(err, "subscriptions and temporary queues", "unsubscribe from some")
	}
	c.subscriptions[sub.ID] = sub
	return nil
}

func (c *connection) unsubscribe(r *gateway.Request, f *frame) error {
	sub := c.subscriptions[subscriptionID(f)]
	if sub == nil && f.get("id") == "" { // 1.0 may name it by its destination, even if it has an id
		sub = c.subscriptionTo(f.get("destination"))
	}
	durable, err := durableToDelete(f, c.clientID, sub)
	if err != nil {
		return err
	}
	if sub != nil {
		c.cancel(r, sub)
	}
	if durable != "" {
		return c.deleteDurable(r, durable)
	}
	if sub == nil {
		return malformed("this connection has no subscription %.64q: give the id that SUBSCRIBE did", subscriptionID(f))
	}
	if t, ok := c.temporaries[sub.Destination]; ok && c.subscriptionTo(sub.Destination) == nil {
		delete(c.temporaries, sub.Destination)
		r.CloseReplyQueue(t.queue)
	}
	return nil
}

func (c *connection) subscriptionTo(destination string) *gateway.Subscription {
	for _, sub := range c.subscriptions {
		if sub.Destination == destination {
			return sub
		}
	}
	return nil
}

func (c *connection) cancel(r *gateway.Request, sub *gateway.Subscription) {
	delete(c.subscriptions, sub.ID)
	if r.Cancel(sub) {
		c.gaveBack = true
	}
}
