package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/ipc/admin"
)

// maxSubscriptions is how many have series of their own. If there are more, they are the deepest.
const maxSubscriptions = 500

// takeSubscriptions leaves out the temporary ones, whose names would pile up in Prometheus.
func (s *scrape) takeSubscriptions(ctx context.Context, conn *admin.Conn) (err error) {
	if s.health.Topics.Subscriptions == 0 {
		return nil
	}
	filter := admin.Filter{Limit: maxSubscriptions, Durable: true}
	request := admin.Request{Verb: admin.ListSubscriptions, Filter: filter}
	s.subscriptions, err = admin.Call[admin.SubscriptionStatus](ctx, conn, request)
	return err
}

var subscriptionTroubles = []attention.Kind{
	attention.SubscriptionFull, attention.SubscriptionUnread, attention.SubscriptionDropping,
}

func (s *scrape) collectTopics(out chan<- prometheus.Metric) {
	sum := s.health.Topics
	manager := subject{out, "barge_", nil}
	manager.gauge("subscriptions", "Subscriptions, the temporary included.")(float64(sum.Subscriptions))
	manager.gauge("subscriptions_unread", "Those that have messages and no consumer.")(float64(sum.UnreadCount))
	manager.counter("subscriptions_dropped", "Messages that any of them has dropped.")(float64(sum.Dropped))
	manager.gauge("retained", "Topics that have a retained message.")(float64(sum.Retained))
	manager.counter("published", "Messages that have been published.")(float64(sum.Published))
	manager.counter("unheard", "Those that no subscription took.")(float64(sum.Unheard))

	troubles := manager.gauge("subscriptions_attention_items", "Those that barge status lists, by code.", "code")
	listed := map[string]int{}
	for _, item := range s.health.AttentionItems {
		listed[item.Code]++
	}
	for _, kind := range subscriptionTroubles {
		troubles(float64(listed[kind.Code()]), kind.Code())
	}
}

func (s *scrape) collectSubscriptions(out chan<- prometheus.Metric) {
	subscription := subject{out, "barge_subscription_", []string{"subscription"}}
	matched := subscription.counter("matched", "Publications that were for it.")
	dropped := subscription.counter("dropped", "Messages that it has dropped or skipped.")
	superseded := subscription.counter("superseded", "Messages that later ones have replaced.")
	expired := subscription.counter("expired", "Messages that have expired.")
	depth := subscription.gauge("depth", "Messages that it holds.")
	bytes := subscription.gauge("bytes", "What they take, attachments included.")
	age := subscription.gauge("oldest_age_seconds", "How long it has held the oldest.")
	consumers := subscription.gauge("consumers", "Programs that are reading it.")
	maxDepth := subscription.gauge("max_depth", "The most that it holds, if it has a limit.")
	maxBytes := subscription.gauge("max_bytes", "The most that they may take, if it has a limit.")
	for _, each := range s.subscriptions {
		matched(float64(each.Matched), each.Name)
		dropped(float64(each.Dropped), each.Name)
		if each.To != "" {
			continue
		}
		superseded(float64(each.Superseded), each.Name)
		expired(float64(each.Expired), each.Name)
		depth(float64(each.Depth), each.Name)
		bytes(float64(each.Bytes), each.Name)
		age(float64(each.OldestAgeSeconds), each.Name)
		consumers(float64(each.Consumers), each.Name)
		if each.MaxDepth > 0 {
			maxDepth(float64(each.MaxDepth), each.Name)
		}
		if each.MaxBytes > 0 {
			maxBytes(float64(each.MaxBytes), each.Name)
		}
	}
}
