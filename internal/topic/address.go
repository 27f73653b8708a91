package topic

import "strings"

// No queue's name can have a =, so these addresses never meant anything else.
const (
	topicPrefix        = "topic="
	subscriptionPrefix = "subscription="
)

// Relay is the queue's part of an address at which another manager publishes a message again.
const Relay = "SYSTEM.PUBLISH"

// Address returns that of a topic, or of a pattern.
func Address(name string) string { return topicPrefix + name }

// In returns the topic or the pattern that an address names, if it names one.
func In(address string) (name string, found bool) { return strings.CutPrefix(address, topicPrefix) }

// SubscriptionAddress returns that at which a subscription's messages are read.
func SubscriptionAddress(name string) string { return subscriptionPrefix + name }

// SubscriptionIn returns the subscription that an address names, if it names one.
func SubscriptionIn(address string) (name string, found bool) {
	return strings.CutPrefix(address, subscriptionPrefix)
}

// IsRelay reports whether an address is one at which another manager publishes.
func IsRelay(address string) bool { return strings.HasPrefix(address, Relay+"@") }
