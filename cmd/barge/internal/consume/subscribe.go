package consume

import (
	"context"
	"errors"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
)

// A Subscription is what barge subscribe reads in place of a queue.
type Subscription struct {
	Pattern string
	client.SubscribeOptions
}

// subscribe has the getter read its subscription. The handle lasts as long as the connection.
func (g *getter) subscribe() error {
	return g.dog.During(func(ctx context.Context) error {
		handle, err := g.conn.Subscribe(ctx, g.Subscription.Pattern, g.Subscription.SubscribeOptions)
		if err == nil {
			g.Queue = handle.Name()
		}
		return err
	})
}

// subscribeAgain is for a stream that has failed. If its temporary subscription went with a connection, the
// next stream has another, and this one has only met an outage.
func (g *getter) subscribeAgain(failure error) error {
	if g.Subscription == nil || g.Subscription.Durable || !g.Follow || !errors.Is(failure, client.ErrNoSubscription) {
		return failure
	}
	if err := g.subscribe(); err != nil {
		return err
	}
	display.Warnf("the connection broke, so what was published meanwhile is missed: for none to be, use --durable")
	return client.ErrConnectionBroken
}

// source is what the user asked to read.
func (g *getter) source() string {
	if g.Subscription != nil {
		return g.Subscription.Pattern
	}
	return g.Queue
}
