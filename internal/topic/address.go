package topic

import "strings"

// No queue's name can have a =, so these addresses never meant anything else.
const (
	topicPrefix        = "topic="
	subscriptionPrefix = "subscription="
	objectPrefix       = "topicobj="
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

// ObjectAddress returns what a grant is on, if it is on the MQSC topic objects that fit a profile.
func ObjectAddress(profile string) string { return objectPrefix + profile }

// ObjectIn undoes ObjectAddress.
func ObjectIn(address string) (profile string, found bool) {
	return strings.CutPrefix(address, objectPrefix)
}

// IsRelay reports whether an address is one at which another manager publishes.
func IsRelay(address string) bool { return strings.HasPrefix(address, Relay+"@") }
