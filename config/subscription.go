package config

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
)

// DropOldest is the choice, for a subscription that holds its own messages, to make room for the new one.
const DropOldest IfFull = "drop-oldest"

// maxSubscriptionName has room for a JMS client's id and its name for the subscription.
const maxSubscriptionName = 200

// Subscription defines who gets what is published. It holds the messages itself, unless it has a To.
type Subscription struct {
	Name        string `json:"name" help:"the subscription's name"`
	Topic       string `json:"topic" help:"the pattern of its topics, in which + is one level and # is all the rest"`
	Where       string `json:"where,omitempty" help:"a selector that its messages must pass"`
	To          string `json:"to,omitempty" help:"the address that it feeds, or @SITES to publish again there"`
	Description string `json:"description,omitempty" help:"a note for people"`
	User        string `json:"user,omitempty" help:"who may read it; it then gets only what they may fetch"`

	MaxDepth int64    `json:"max_depth,omitempty" help:"the most messages that it holds; 0 for no limit"`
	MaxBytes Size     `json:"max_bytes,omitempty" help:"the most that its messages may take in all; 0 for no limit"`
	MaxAge   Duration `json:"max_age,omitempty" help:"the longest that a message may wait; 0 for no limit"`
	IfFull   IfFull   `json:"if_full,omitempty" help:"refuse the publisher, or drop-oldest; with to, refuse or skip"`
	WarnAge  Duration `json:"warn_age,omitempty" help:"how long it may go unread before status warns, if not 1h"`

	BackoutThreshold int64 `json:"backout_threshold,omitempty" help:"the backouts at which a message is dead-lettered"`

	// SystemGroups are those that User was in when they last subscribed.
	SystemGroups []string   `json:"system_groups,omitempty"`
	MQSC         Attributes `json:"mqsc,omitempty"` // those that have no key
	Source       Source     `json:"source"`
}

func (Subscription) kind() string     { return subscriptionKind }
func (s Subscription) key() string    { return s.Name }
func (s Subscription) source() Source { return s.Source }

// Queue returns the definition of the queue that holds its messages, which is in no catalog.
// That is the zero one if it has a To.
func (s Subscription) Queue() Queue {
	if s.Name == "" || s.To != "" {
		return Queue{}
	}
	q := NewQueue(topic.SubscriptionAddress(s.Name), s.Source)
	q.MaxLength = MaxLength
	q.MaxBytes = s.MaxBytes
	q.MemoryOnly = s.Source == Temporary
	q.BackoutThreshold = s.BackoutThreshold
	if s.MaxDepth > 0 {
		q.MaxDepth = s.MaxDepth
	}
	return q
}

// keepGroups lets what its user's programs have shown outlive a file that cannot hold that.
func (s *Subscription) keepGroups(old Subscription) {
	if old.User == s.User {
		s.SystemGroups = old.SystemGroups
	}
}

// Address returns the one that it feeds, or "" if it holds its own messages.
func (s Subscription) Address() string {
	if strings.HasPrefix(s.To, "@") {
		return topic.Relay + s.To
	}
	return s.To
}

func (v *validator) subscription(s Subscription) {
	v.check("name", checkSubscriptionName(s.Name))
	v.refuse(s.Topic == "", "topic", "is missing: give a pattern such as prices/#")
	v.optional("topic", s.Topic, topic.CheckPattern)
	_, err := selector.Parse(s.Where)
	v.check("where", err)
	v.optional("description", s.Description, names.CheckText)
	v.optional("user", s.User, names.CheckText)
	if s.To == "" {
		v.holdingSubscription(s)
	} else {
		v.feedingSubscription(s)
	}
}

func checkSubscriptionName(name string) error {
	switch {
	case name == "":
		return errors.New("a name is missing")
	case len(name) > maxSubscriptionName || names.CheckText(name) != nil || strings.TrimSpace(name) != name:
		return fmt.Errorf("must be one line of at most %d bytes, with no space at either end", maxSubscriptionName)
	}
	return names.CheckUTF8(name)
}

func (v *validator) holdingSubscription(s Subscription) {
	v.refuse(s.MaxDepth < NoLimit, "max_depth", "must be 1 or more, or 0 for no limit")
	v.refuse(s.BackoutThreshold < 0 || s.BackoutThreshold > math.MaxUint16, "backout_threshold",
		"must be from 1 to 65535, or 0 for none")
	if s.IfFull != "" {
		v.check("if_full", suggest.OneOf(s.IfFull, RefusePut, DropOldest))
	}
}

func (v *validator) feedingSubscription(s Subscription) {
	_, isTopic := topic.In(s.To)
	if isTopic {
		v.refuse(true, "to", "cannot be a topic, which could make a loop: name a queue, or @SITES")
	} else {
		v.check("to", checkDestination(s.Address()))
	}
	if s.IfFull != "" {
		v.check("if_full", suggest.OneOf(s.IfFull, RefusePut, SkipCopy))
	}
	const unfit = "is for a subscription that holds its own messages: limit the queue that this one feeds"
	v.refuse(s.MaxDepth > 0, "max_depth", unfit)
	v.refuse(s.MaxBytes > 0, "max_bytes", unfit)
	v.refuse(s.MaxAge > 0, "max_age", unfit)
	v.refuse(s.WarnAge > 0, "warn_age", unfit)
	v.refuse(s.BackoutThreshold != 0, "backout_threshold", unfit)
}

// fedQueue returns the name of the queue that it feeds, if it names no manager. Otherwise it returns "".
func (s Subscription) fedQueue() string {
	if CheckQueueName(s.To) != nil {
		return ""
	}
	return s.To
}

// subscriptionReferences keeps a subscription from refusing every publisher for want of its queue.
func (v *validator) subscriptionReferences(s Subscription) {
	v.refuse(s.To == "@"+v.catalog.Manager.Name, "to", "is this manager, which has published it already: name others")
	if s.fedQueue() == "" {
		return
	}
	q, defined := v.catalog.Queues[s.To]
	_, isTopic := topic.In(q.Target)
	switch {
	case !defined || q.Source == Kept || q.IsDynamic():
		v.check("to", fmt.Errorf("queue %s would not be defined: define or keep it, or name its manager as in %[1]s@HQ",
			s.To))
	case q.Type == Model || q.NamesManager() || q.Usage == Transmission || isTopic:
		v.check("to", fmt.Errorf("%s is a model, a topic's alias, or the way to another manager: name a queue", s.To))
	}
}

func (c *Catalog) subscriptionWarnings(warnings *notes, s Subscription, rights *Rights) {
	if s.User != "" && !rights.Allows(s.User, s.SystemGroups, Fetch, Address{Queue: topic.Address(s.Topic)}) {
		warnings.add("user %s has no grant to fetch any topic of subscription %s, so it gets nothing: grant that; "+
			"one to a group of the system's counts once they have subscribed", s.User, s.Name)
	}
	to, _ := ParseDestination(s.Address())
	if !c.isHere(to) && !c.reaches(to.Manager) && s.IfFull != SkipCopy {
		warnings.add("subscription %s has no way to reach %s, so what it matches will be refused: "+
			"invite that site, or add a sender [[channel]] with that partner", s.Name, to.Manager)
	}
}
