package state

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
)

// A subscription's queue, and that of the retained messages, are in no catalog. Each is added when it is first needed.

// RetainedQueue is the name of the one that has the latest of each topic. No definition can have it.
const RetainedQueue = "(retained)"

// MaxRetained is how many topics may have a retained message.
const MaxRetained = 100_000

// Definition returns that of the queue with a name, of whichever kind, or the zero one.
func (s *State) Definition(name string) config.Queue {
	if subscription, found := topic.SubscriptionIn(name); found {
		return s.Catalog.Subscriptions[subscription].Queue()
	}
	if name != RetainedQueue {
		return s.Catalog.Queues[name]
	}
	def := config.NewQueue(name, config.Implied)
	def.MaxLength = config.MaxLength
	def.MaxDepth = MaxRetained
	return def
}

func (s *State) followSubscriptions(delta config.Delta[config.Subscription]) error {
	for _, name := range delta.Removed {
		if err := s.followQueue(topic.SubscriptionAddress(name), &config.Queue{}); err != nil {
			return err
		}
	}
	for _, def := range delta.Set {
		if err := s.followQueue(topic.SubscriptionAddress(def.Name), new(def.Queue())); err != nil {
			return err
		}
	}
	return nil
}

// countUndefined keeps up what such queues take in a checkpoint, as one is added or, with a sign of -1, goes.
func (s *State) countUndefined(name string, sign int) {
	if _, found := topic.SubscriptionIn(name); found || name == RetainedQueue {
		s.undefinedSize += sign * (QueueSize + len(name))
	}
}
