package stomp

import (
	"slices"
	"strings"

	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// RabbitMQ and ActiveMQ put dots between a topic's levels, and Barge puts slashes. So the
// levels of a destination are between its slashes if it has any, and otherwise between its dots.

const topicPrefix = "/topic/"

// wildcards are the other brokers', each with Barge's.
var wildcards = map[string]string{"*": "+", ">": "#"}

func isTopic(destination string) bool { return strings.HasPrefix(destination, topicPrefix) }

func isDotted(destination string) bool { return !strings.Contains(destination[len(topicPrefix):], "/") }

func levelsOf(destination string) ([]string, error) {
	name := destination[len(topicPrefix):]
	switch {
	case len(name) > topic.MaxLength:
		return nil, wire.Errorf(wire.BadTopic, "the topic has %d bytes: use at most %d", len(name), topic.MaxLength)
	case strings.Contains(name, ","+topicPrefix) || strings.Contains(name, ","+queuePrefix):
		return nil, wire.Errorf(wire.BadTopic, "%.100q is a list of destinations: give a frame only one", destination)
	case isDotted(destination):
		return strings.Split(name, "."), nil
	}
	return strings.Split(name, "/"), nil
}

// topicOf reads the destination of a SEND.
func topicOf(destination string) (string, error) {
	levels, err := levelsOf(destination)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(levels, func(level string) bool { return wildcards[level] != "" }) {
		return "", wire.Errorf(wire.BadTopic, "%.100q has a wildcard, which is only for SUBSCRIBE: "+
			"send to one topic", destination)
	}
	name := strings.Join(levels, "/")
	if err := topic.Check(name); err != nil {
		return "", wire.Errorf(wire.BadTopic, "%v", err)
	}
	return name, nil
}

// patternOf reads the destination of a SUBSCRIBE.
func patternOf(destination string) (string, error) {
	levels, err := levelsOf(destination)
	if err != nil {
		return "", err
	}
	for i, level := range levels {
		if own, isWildcard := wildcards[level]; isWildcard {
			levels[i] = own
		} else if strings.ContainsAny(level, "*>") { // as text it would match nothing, and nobody would know why
			return "", wire.Errorf(wire.BadTopic, "* and > each stand for whole levels, and %.100q has one in %.64q: "+
				"put only slashes between levels, or only dots", destination, level)
		}
	}
	pattern := strings.Join(levels, "/")
	if err := topic.CheckPattern(pattern); err != nil {
		return "", wire.Errorf(wire.BadTopic, "%v", err)
	}
	return pattern, nil
}

// destinationOf spells a topic as a subscriber has spelt its pattern, unless the topic has dots of its own.
func destinationOf(name, subscribed string) string {
	if isDotted(subscribed) && !strings.Contains(name, ".") {
		name = strings.ReplaceAll(name, "/", ".")
	}
	return topicPrefix + name
}
