package client

import (
	"context"

	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// Topic returns the address of a topic, which is a path such as "prices/fruit". To publish, put a message
// there, by a [Conn], a [Pipeline] or a [Tx]. Each subscription that it matches gets it, in one commit.
func Topic(name string) string { return topic.Address(name) }

// CountUnheard adds 1 to n for each message that is published, and that no subscription takes.
// A message whose confirm was lost with the connection is not counted.
func CountUnheard(n *int) PutOption {
	return PutOption{func(put *putRequest) { put.unheard = n }}
}

// SubscribeOptions describe a subscription. The zero value is a temporary one with a name of its own.
type SubscribeOptions struct {
	// Name lets a program come back to a durable subscription, and several share one of either kind.
	// Each message then goes to one of them.
	Name string
	// Durable has it gather messages while nobody has it open, and through restarts. It needs a Name.
	Durable bool
	// Where is a selector, as for [Where]. The subscription takes only the messages that pass.
	Where string
}

// Subscribe makes or resumes a subscription. In the pattern, a level may be + for any one level, and the last
// may be # for all the rest. A new subscription starts with the retained messages that match.
//
// Read it as a queue: by the handle, or by a [Receiver] or a [Tx] with the handle's Name. A temporary
// subscription ends with its last handle, or its connection. [Handle.CloseAndPurge] ends a durable one.
func (c *Conn) Subscribe(ctx context.Context, pattern string, options SubscribeOptions) (*Handle, error) {
	if l := c.link.Load(); l.lacks(wire.Topics) {
		return nil, l.errTooOld("a subscription")
	}
	return c.open(ctx, wire.OpenQueue{
		Queue: clipAddress(topic.Address(pattern)), Access: wire.ToFetch | wire.ToBrowse,
		As: clipAddress(options.Name), Durable: options.Durable,
		Where: options.Where[:min(len(options.Where), selector.MaxLength+1)], // which is enough to be refused
	})
}
