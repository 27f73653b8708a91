package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/define"
	"github.com/bargemq/barge/qmgr/internal/topics"
)

var subscriptions = kind[config.Subscription]{
	name:     "subscription",
	deleting: call.emptySubscription,
	missing:  call.unknownSubscription,
	fresh: func(name string, source config.Source) config.Subscription {
		return config.Subscription{Name: name, Source: source}
	},
	in:     func(c *config.Catalog) config.Objects[config.Subscription] { return c.Subscriptions },
	source: func(s *config.Subscription) *config.Source { return &s.Source },
}

// topics is for under the lock.
func (h *Handler) topics() *topics.Table { return h.engine.Parts().Topics }

// subscriptionSpell is how many are described under one hold of the lock.
const subscriptionSpell = 512

func (c call) listSubscriptions() (all []admin.SubscriptionStatus, err error) {
	var names []string
	err = c.ifAuthorised(func() error {
		names = c.topics().Names()
		return nil
	})
	if c.Filter != (admin.Filter{}) {
		names = c.filterSubscriptions(names)
	}
	slices.Sort(names)
	c.eachSubscription(names, func(sub *topics.Subscription) { all = append(all, c.topics().Status(sub)) })
	return all, err
}

// eachSubscription calls visit under the lock, for those that still exist.
func (c call) eachSubscription(names []string, visit func(*topics.Subscription)) {
	for some := range slices.Chunk(names, subscriptionSpell) {
		c.Driver.Lock()
		for _, name := range some {
			if sub := c.topics().Named(name); sub != nil {
				visit(sub)
			}
		}
		c.Driver.DispatchAndUnlock()
	}
}

func (c call) filterSubscriptions(names []string) (kept []string) {
	type candidate struct {
		name                    string
		depth, dropped, matched int64
	}
	search := strings.ToLower(c.Filter.Search)
	fits := func(text string) bool { return search == "" || strings.Contains(strings.ToLower(text), search) }
	var found []candidate
	c.eachSubscription(names, func(sub *topics.Subscription) {
		def := &sub.Def
		if (!c.Filter.Durable || def.Source != config.Temporary) && (fits(def.Name) || fits(def.Topic)) {
			status := c.topics().Status(sub)
			found = append(found, candidate{def.Name, status.Depth, status.Dropped, status.Matched})
		}
	})
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.depth, a.depth), cmp.Compare(b.dropped, a.dropped),
			cmp.Compare(b.matched, a.matched), strings.Compare(a.name, b.name))
	})
	for _, each := range firstOf(found, c.Filter.Limit) {
		kept = append(kept, each.name)
	}
	return kept
}

// firstOf returns all for a limit of 0.
func firstOf[T any](all []T, limit int) []T {
	if limit > 0 {
		return all[:min(len(all), limit)]
	}
	return all
}

func (c call) showSubscription() (admin.SubscriptionStatus, error) {
	sub := c.topics().Named(c.Name)
	if sub == nil {
		return admin.SubscriptionStatus{}, c.engine.ErrNoSubscription(c.Name)
	}
	return c.topics().Status(sub), nil
}

// unknownSubscription is for a name that the catalog lacks.
func (c call) unknownSubscription() error {
	if c.topics().Named(c.Name) != nil {
		return wire.Errorf(wire.InUse, "subscription %s is temporary, and goes when its programs close it", c.Name)
	}
	return c.engine.ErrNoSubscription(c.Name)
}

// emptySubscription refuses to delete one that is in use, or has messages and is not to be purged.
func (c call) emptySubscription(d *define.Draft) error {
	err := d.Require(func() error {
		status, _ := c.showSubscription() // one that a script has just defined has none
		switch {
		case status.Consumers > 0 || status.Held > 0:
			return wire.Errorf(wire.InUse,
				"programs are reading subscription %s, or have yet to commit messages for it: "+
					"try again when they have finished", c.Name)
		case status.Depth > 0 && !c.Purge:
			return wire.Errorf(wire.NotEmpty,
				"subscription %s holds %s: read them, or add --purge to delete all it holds",
				c.Name, admin.Messages(status.Depth))
		}
		return nil
	})
	address := topic.SubscriptionAddress(c.Name)
	if err == nil && c.Purge && !slices.Contains(d.Purge, address) { // a script goes on after a refusal
		d.Purge = append(d.Purge, address)
	}
	return err
}

func (c call) clearSubscription() (admin.Changed, error) {
	finished := make(chan int64, 1)
	err := c.ifAuthorised(func() error {
		status, err := c.showSubscription()
		if err != nil || status.Depth == 0 {
			finished <- 0
			return err
		}
		return c.engine.BeginClear(topic.SubscriptionAddress(c.Name), func(cleared int64) { finished <- cleared })
	})
	if err != nil {
		return admin.Changed{}, err
	}
	return define.Changed(fmt.Sprintf("deleted %s from subscription %s", admin.Messages(<-finished), c.Name)), nil
}

func checkPattern(pattern string) error {
	if err := topic.CheckPattern(pattern); err != nil {
		return wire.Errorf(wire.BadTopic, "%v", err)
	}
	return nil
}

func (c call) listRetained() (all []admin.Retained, err error) {
	pattern := cmp.Or(c.Name, "#")
	if err := checkPattern(pattern); err != nil {
		return nil, err
	}
	err = c.ifAuthorised(func() error {
		all = firstOf(c.topics().ListRetained(pattern), c.Filter.Limit)
		return nil
	})
	return all, err
}

func (c call) clearRetained() (admin.Changed, error) {
	err := checkPattern(c.Name)
	total := 0
	for cleared := 1; cleared > 0 && err == nil; total += cleared {
		err = c.ifAuthorised(func() error {
			cleared = c.topics().ClearRetained(c.Name)
			return nil
		})
		err = cmp.Or(err, c.rest())
	}
	return define.Changed("deleted " + english.Plural(total, "retained message", "")), err
}

func (c call) showTopicObject() error {
	c.Driver.Lock()
	record, found := c.catalog().Records[config.RecordKey(config.TopicRecord, c.Name)]
	c.Driver.DispatchAndUnlock()
	if !found {
		return wire.Errorf(wire.UnknownObject, "there is no topic object %.48q: define it with DEFINE TOPIC", c.Name)
	}
	return reply(c, admin.TopicObject{Topic: record.Attributes["TOPICSTR"]})
}
