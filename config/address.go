package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bargemq/barge/internal/wildcard"
)

// MaxName is the longest name of a manager, collection, queue, channel or listener.
const MaxName = 48

// CheckName refuses a name that no object can have.
func CheckName(name string) error {
	if name == "" {
		return errors.New("a name is missing")
	}
	for _, r := range name {
		alphanumeric := 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
		if !alphanumeric && !strings.ContainsRune("._/%-", r) {
			return fmt.Errorf("the name %.64q has %q: use only A-Z a-z 0-9 . _ / %% and -", name, r)
		}
	}
	if len(name) > MaxName {
		return fmt.Errorf("the name %.64q has %d characters: use at most %d", name, len(name), MaxName)
	}
	return nil
}

// An Address is [COLLECTION:]QUEUE[@MANAGER].
type Address struct {
	Queue   string // with its collection, if it has one
	Manager string // empty for the local manager
}

// ParseAddress parses and checks text.
func ParseAddress(text string) (Address, error) {
	queue, manager, remote := strings.Cut(text, "@")
	err := CheckQueueName(queue)
	if err == nil && remote {
		err = CheckName(manager)
	}
	if err != nil {
		return Address{}, fmt.Errorf("%.160q is not of the form QUEUE or QUEUE@MANAGER: %w", text, err)
	}
	return Address{queue, manager}, nil
}

// CheckQueueName refuses what is not of the form [COLLECTION:]QUEUE.
func CheckQueueName(name string) error {
	if collection, queue, ok := strings.Cut(name, ":"); ok {
		if err := CheckName(collection); err != nil {
			return err
		}
		name = queue
	}
	return CheckName(name)
}

func (a Address) String() string {
	if a.Manager == "" {
		return a.Queue
	}
	return a.Queue + "@" + a.Manager
}

// A Pattern is an address whose queue and manager may each end in *. One with no
// manager covers only local names, so a wildcard never opens a route by accident.
type Pattern string

// Covers reports whether p covers a.
func (p Pattern) Covers(a Address) bool {
	queue, manager, remote := strings.Cut(string(p), "@")
	return remote == (a.Manager != "") && wildcard.Match(queue, a.Queue) && wildcard.Match(manager, a.Manager)
}

func (p Pattern) check() error {
	parts := strings.Split(string(p), "@")
	for i, part := range parts {
		if prefix, wild := strings.CutSuffix(part, "*"); wild {
			parts[i] = prefix + "x"
		}
	}
	if _, err := ParseAddress(strings.Join(parts, "@")); err != nil {
		return fmt.Errorf("%.160q is not an address such as ORDERS, ORDERS@HQ or SHOP.*", string(p))
	}
	return nil
}
