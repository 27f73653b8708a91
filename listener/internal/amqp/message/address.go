// Package message turns an AMQP message into one of Barge's, and back.
//
// What other protocols can use goes in a message's own fields. What they cannot goes in its header, as a form,
// from which an AMQP consumer is given the bytes that were sent.
package message

import (
	"strings"

	"github.com/bargemq/barge/internal/topic"
)

// AddressOf returns the address in Barge for one that a client has given, unchecked.
// A bare name is a queue's, unless the client has said that it is a topic's.
func AddressOf(given string, isTopic bool) string {
	name, isTopicURI := strings.CutPrefix(given, "topic://")
	path, isQueueURI := strings.CutPrefix(given, "queue://")
	_, isTopicAddress := topic.In(given)
	_, isSubscription := topic.SubscriptionIn(given)
	switch {
	case given == "" || isTopicAddress || isSubscription:
		return given
	case isTopicURI && strings.Contains(name, "?"): // IBM's options, which are refused as a queue's are
		return given
	case isQueueURI:
		return queueAt(path)
	case isTopicURI || isTopic:
		return topic.Address(name)
	}
	return given
}

// queueAt reads what follows queue:// for IBM's classes, MANAGER/QUEUE, or for ActiveMQ's, QUEUE.
func queueAt(path string) string {
	manager, queue, found := strings.Cut(path, "/")
	switch {
	case !found:
		return path
	case manager == "":
		return queue
	}
	return queue + "@" + manager
}
