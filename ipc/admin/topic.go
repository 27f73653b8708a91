package admin

import (
	"time"

	"github.com/bargemq/barge/config"
)

// Commands about subscriptions and topics.
const (
	ListSubscriptions  Verb = "subscription.list"   // SubscriptionStatus
	ShowSubscription   Verb = "subscription.show"   // SubscriptionStatus
	DefineSubscription Verb = "subscription.define" // Changed
	AlterSubscription  Verb = "subscription.alter"  // Changed
	DeleteSubscription Verb = "subscription.delete" // Changed
	ClearSubscription  Verb = "subscription.clear"  // Changed
	ListRetained       Verb = "topic.list"          // Retained, for the pattern in Name
	ClearRetained      Verb = "topic.clear"         // Changed, likewise
	ShowTopicObject    Verb = "topic.object"        // TopicObject
)

// A TopicObject is MQSC's name for a topic, which anyone may look up.
type TopicObject struct {
	Topic string `json:"topic"`
}

// A Filter shortens a list of subscriptions. Its Limit also shortens one of retained messages.
type Filter struct {
	// Limit, if not 0, keeps that many: the deepest subscriptions, then those that have dropped or matched most.
	Limit int `json:"limit,omitempty"`
	// Search keeps those that have it in their name or their pattern, in either case.
	Search string `json:"search,omitempty"`
	// Durable leaves out the temporary ones.
	Durable bool `json:"durable,omitempty"`
}

// SubscriptionStatus is a subscription's definition and state. One with a To holds nothing.
type SubscriptionStatus struct {
	config.Subscription
	Depth            int64 `json:"depth"`
	Held             int64 `json:"held"`
	Bytes            int64 `json:"bytes"`
	OldestAgeSeconds int64 `json:"oldest_age_seconds"`
	Consumers        int   `json:"consumers"`

	// These go back to when qmgr started. Matched counts the publications that were for it.
	Matched    int64     `json:"matched"`
	Dropped    int64     `json:"dropped"`
	Superseded int64     `json:"superseded"`
	Expired    int64     `json:"expired"`
	LastGet    time.Time `json:"last_get,omitzero"`
}

// Retained describes the latest message of a topic.
type Retained struct {
	Topic      string `json:"topic"`
	Bytes      int64  `json:"bytes"`
	AgeSeconds int64  `json:"age_seconds"`
}

// TopicHealth sums up the subscriptions and the retained messages.
type TopicHealth struct {
	Subscriptions int   `json:"subscriptions"`
	Retained      int64 `json:"retained"`
	// Unread names a few of the UnreadCount subscriptions that have messages and no consumer.
	Unread      []string `json:"unread,omitempty"`
	UnreadCount int      `json:"unread_count"`

	// These go back to when qmgr started. Unheard counts the publications that no subscription took.
	Published int64 `json:"published"`
	Unheard   int64 `json:"unheard"`
	Dropped   int64 `json:"dropped"`
}
