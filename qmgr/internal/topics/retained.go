package topics

import (
	"errors"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// What is retained goes to a new subscription, and to each site that one newly reaches, in the commit that does that.

// A Reach is where the subscriptions that feed addresses went, before a change to the definitions.
type Reach map[*Subscription][]queues.Route

// Reach returns nil if a change cannot call for retained messages there.
func (t *Table) Reach(change config.Change) Reach {
	q := t.queues.Named(state.RetainedQueue)
	mayReachMore := len(change.Channels.Set)+len(change.Groups.Set)+len(change.Subscriptions.Set) > 0
	if q == nil || q.Depth() == 0 || !mayReachMore {
		return nil
	}
	reach := Reach{}
	for _, sub := range t.feeding {
		routes, _ := t.routesOf(sub)
		reach[sub] = append([]queues.Route{}, routes...) // which is never nil
	}
	return reach
}

// Follow is for a change that the catalog has just had, and whose commit is being built.
func (t *Table) Follow(change config.Delta[config.Subscription], before Reach) {
	t.Reroute()
	for _, name := range change.Removed {
		t.Remove(name)
	}
	budget := queues.MaxTargets
	for _, def := range change.Set {
		old := t.byName[def.Name]
		isNew := old == nil || old.Def.Source == config.Kept
		if sub := t.set(def); isNew && def.Source != config.Kept {
			t.giveRetained(sub, nil, &budget)
			delete(before, sub)
		}
	}
	if before == nil {
		return
	}
	for _, sub := range ordered.Values(t.feeding) {
		if had, existed := before[sub]; existed {
			t.giveRetained(sub, had, &budget)
		}
	}
}

var errTooManyRetained = errors.New("one change called for too many retained messages: publish them again")

// giveRetained leaves out the routes that a subscription had. It never fails: what cannot be given is counted.
func (t *Table) giveRetained(sub *Subscription, had []queues.Route, budget *int) {
	known := map[queues.Route]bool{}
	for _, r := range had {
		known[r] = true
	}
	if had != nil {
		routes, _ := t.routesOf(sub)
		if !slices.ContainsFunc(routes, func(r queues.Route) bool { return !known[r] }) {
			return
		}
	}
	for _, retained := range t.queues.Retained(sub.Def.Topic) {
		if err := t.giveOne(sub, retained, known, budget); err != nil {
			t.queues.Drop(&sub.drops, err)
		}
	}
}

func (t *Table) giveOne(sub *Subscription, retained queues.Retained, known map[queues.Route]bool, budget *int) error {
	if *budget <= 0 || t.state.PendingSize() > store.MaxOps/4*3 {
		return errTooManyRetained
	}
	var message wire.Message
	if err := t.queues.Load(retained.Place, &message); err != nil {
		return err
	}
	t.attempts++
	pub := publication{Publication: message.Publication(), message: &message}
	if err := t.addTargets(&pub, sub); err != nil {
		return err
	}
	targets := slices.DeleteFunc(pub.targets, func(target queues.Target) bool { return known[target.Route] })
	if len(targets) == 0 {
		return nil
	}
	for i := range targets {
		targets[i].Drops = &sub.drops
		targets[i].Subscription = sub.Def.Name
	}
	*budget -= len(targets)
	leader, err := t.queues.StageAgain(retained.Place, topic.Address(retained.Topic), targets, &message)
	if err == nil {
		t.queues.Publish(leader)
		sub.matched++
	}
	return err
}

// ListRetained describes the retained messages that match a pattern.
func (t *Table) ListRetained(pattern string) (all []admin.Retained) {
	for _, retained := range t.queues.Retained(pattern) {
		m := t.state.Entry(retained.Place)
		age := max(t.queues.Now().Unix()-int64(m.Arrived), 0)
		all = append(all, admin.Retained{Topic: retained.Topic, Bytes: t.queues.Weight(m), AgeSeconds: age})
	}
	return all
}

// ClearRetained deletes some of them, and returns how many. That is 0 once there are none.
func (t *Table) ClearRetained(pattern string) int {
	const atOnce = 2048
	all := t.queues.Retained(pattern)
	all = all[:min(len(all), atOnce)]
	for _, retained := range all {
		t.queues.Note(journal.Cleared, retained.Place, "")
		t.state.Remove(retained.Place)
	}
	t.queues.Commit()
	return len(all)
}
