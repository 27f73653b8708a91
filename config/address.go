package config

import (
	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/internal/wildcard"
)

// MaxName is the longest name of a manager, collection, queue, channel or listener.
const MaxName = names.Max

// CheckName refuses a name that no object can have.
func CheckName(name string) error { return names.Check(name) }

// CheckQueueName refuses what is not of the form [COLLECTION:]QUEUE.
func CheckQueueName(name string) error { return names.CheckQueue(name) }

// Generic reports whether an MQSC name, in which * stands for any text, fits name.
func Generic(pattern, name string) bool { return wildcard.Match(pattern, name) }

// An Address is [COLLECTION:]QUEUE[@MANAGER].
type Address struct {
	Queue   string // with its collection, if it has one
	Manager string // empty for the local manager
}

// ParseAddress parses and checks text.
func ParseAddress(text string) (Address, error) {
	a, err := names.ParseAddress(text)
	return Address(a), err
}

// ParseDestination is ParseAddress for where a message is put, which may also be QUEUE@PREFIX* or topic=TOPIC.
// A topic's address is all in the Queue.
func ParseDestination(text string) (Address, error) {
	a, err := names.ParseDestination(text)
	return Address(a), err
}

func (a Address) String() string { return names.Address(a).String() }

// A Pattern is an address whose queue and manager may each end in *. One with no
// manager covers only local names, so a wildcard never opens a route by accident.
// One of the form topic=PATTERN covers topics, and no other does.
type Pattern string

// Covers reports whether p covers a.
func (p Pattern) Covers(a Address) bool {
	scope := authority.PatternScope(string(p))
	return scope.Covers(names.Address(a))
}
