package topics

import (
	"cmp"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/internal/state"
)

const (
	// usualWarnAge is for a subscription with no warn_age.
	usualWarnAge = time.Hour
	// dropNews is how long status tells of a message that was dropped.
	dropNews = 10 * time.Minute
	// maxUnread is how many status names.
	maxUnread = 10
)

// Status describes a subscription.
func (t *Table) Status(sub *Subscription) admin.SubscriptionStatus {
	status := admin.SubscriptionStatus{Subscription: sub.Def, Matched: sub.matched, Dropped: sub.drops.Count}
	if q := sub.queue; q != nil {
		status.Depth = q.Depth()
		status.Held = q.Held()
		status.Bytes = q.Bytes
		status.OldestAgeSeconds = q.OldestAge()
		status.Consumers = t.host.Consumers(q)
		status.Superseded = q.Superseded
		status.Expired = q.Expired
		status.LastGet = t.queues.WallTime(q.LastGet)
	}
	return status
}

// AddHealth adds the subscriptions' messages and troubles to the manager's.
func (t *Table) AddHealth(health *admin.ManagerHealth) {
	sum := &health.Topics
	*sum = admin.TopicHealth{
		Subscriptions: len(t.byName), Published: t.published, Unheard: t.unheard, Dropped: t.queues.Dropped,
	}
	if q := t.queues.Named(state.RetainedQueue); q != nil {
		sum.Retained = q.Depth()
	}
	var notable []*Subscription
	for _, sub := range t.byName {
		if sub.queue != nil && sub.queue.Depth() > 0 || sub.drops.Count > 0 || sub.noRoute != nil {
			notable = append(notable, sub)
		}
	}
	slices.SortFunc(notable, func(a, b *Subscription) int { return cmp.Compare(a.Def.Name, b.Def.Name) })
	for _, sub := range notable {
		status := t.Status(sub)
		health.Messages += status.Depth
		if status.Depth > 0 && status.Consumers == 0 {
			sum.UnreadCount++
			if len(sum.Unread) < maxUnread {
				sum.Unread = append(sum.Unread, sub.Def.Name)
			}
		}
		attention.Add(health, t.troublesOf(sub, status)...)
	}
}

func (t *Table) troublesOf(sub *Subscription, status admin.SubscriptionStatus) (items []admin.AttentionItem) {
	name := sub.Def.Name
	add := func(kind attention.Kind, since time.Time, format string, args ...any) {
		items = append(items, kind.Of("subscription "+name, t.queues.WallTime(since), format, args...))
	}
	now := t.queues.Now()
	if sub.drops.Count > 0 && now.Sub(sub.drops.At) < dropNews {
		add(attention.SubscriptionDropping, attention.Unknown, "subscription %s has dropped %s, the last because %v",
			name, admin.Messages(sub.drops.Count), sub.drops.Cause)
	}
	age := time.Duration(status.OldestAgeSeconds) * time.Second
	patience := cmp.Or(time.Duration(sub.Def.WarnAge), usualWarnAge)
	refuses := sub.Def.IfFull == "" || sub.Def.IfFull == config.RefusePut
	switch {
	case sub.Def.To != "":
		if _, err := t.routesOf(sub); err != nil && refuses {
			add(attention.SubscriptionFull, attention.Unknown, "subscription %s refuses its publishers: %v", name, err)
		}
	case status.Depth == 0:
	case sub.Def.Source == config.Kept: // which is told of as that
	case refuses && sub.queue.TooOld():
		add(attention.SubscriptionFull, attention.Unknown, "publishers are refused: %v", sub.queue.ErrTooOld())
	case refuses && t.queues.IsFull(sub.queue):
		add(attention.SubscriptionFull, sub.queue.LastPut, "publishers are refused: %v", sub.queue.ErrFull())
	case age >= patience && (status.Consumers == 0 || now.Sub(sub.queue.LastGet) >= patience):
		add(attention.SubscriptionUnread, now.Add(patience-age), "nobody reads subscription %s, which holds %s, "+
			"the oldest for %s: start its consumer, or run `barge subscription delete %[1]s --purge`",
			name, admin.Messages(status.Depth), age)
	}
	return items
}
