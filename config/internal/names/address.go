package names

import (
	"fmt"
	"strings"

	"github.com/bargemq/barge/internal/topic"
)

// An Address is [COLLECTION:]QUEUE[@MANAGER].
type Address struct {
	Queue   string // with its collection, if it has one
	Manager string // empty for the local manager
}

// ParseAddress parses and checks text.
func ParseAddress(text string) (Address, error) {
	queue, manager, remote := strings.Cut(text, "@")
	err := CheckQueue(queue)
	if err == nil && remote {
		err = Check(manager)
	}
	if err != nil {
		return Address{}, fmt.Errorf("%.160q is not of the form QUEUE or QUEUE@MANAGER: %w", text, err)
	}
	return Address{queue, manager}, nil
}

func (a Address) String() string {
	if a.Manager == "" {
		return a.Queue
	}
	return a.Queue + "@" + a.Manager
}

// ParseDestination is ParseAddress, and also takes a topic's address, and a manager that ends in *.
func ParseDestination(text string) (Address, error) {
	if name, isTopic := topic.In(text); isTopic {
		return Address{Queue: text}, topic.Check(name)
	}
	queue, manager, _ := strings.Cut(text, "@")
	prefix, isPattern := strings.CutSuffix(manager, "*")
	if isPattern && CheckQueue(queue) == nil && (prefix == "" || Check(prefix) == nil) {
		return Address{queue, manager}, nil
	}
	return ParseAddress(text)
}
