// Package topics has a manager's subscriptions. It finds those that a publication is for, gives new ones what
// is retained, and says how they are.
//
// A subscription holds its messages on a queue of its own, or feeds an address. From there on they are like any
// others. Package engine decides who may publish and subscribe, and package queues stores each message once.
package topics

import (
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A Host is what a Table needs of the engine.
type Host interface {
	// Routes resolves the address that a subscription feeds. If puts are only inhibited, it returns both.
	Routes(address string) ([]queues.Route, error)
	// NewQueue returns one that is yet to be added to the state.
	NewQueue(def config.Queue) *queues.Live
	// MayFetch reports whether a subscription's user may be given a topic's messages.
	MayFetch(def *config.Subscription, topic string) bool
	// Consumers counts those of a subscription's queue.
	Consumers(q *queues.Live) int
}

// A Table is all the subscriptions, durable or not.
type Table struct {
	host   Host
	state  *state.State
	queues *queues.Set

	byName      map[string]*Subscription
	feeding     map[string]*Subscription // those with a To
	tree        topic.Tree[*Subscription]
	users       map[string]*account
	temporaries int
	// administrators is the allowance of the temporary ones that have no user.
	administrators queues.CreatorAccount
	routing        uint64 // rises when their routes may have become wrong

	attempts, published, unheard int64
	// Heard says whether any subscription took the last publication.
	Heard bool

	// Reused, to save allocating.
	matches []*Subscription
	targets []queues.Target
	codec   codec.Codec
	encoded []byte
	message wire.Message
	subject wire.Message
}

// A Subscription is a definition, with what a restart forgets of it.
type Subscription struct {
	Def config.Subscription

	where   *selector.Selector // nil for none
	account *account           // nil unless it has a user
	queue   *queues.Live       // nil until it is needed, and then perhaps not yet in the state
	matched int64
	drops   queues.Drops

	routes  []queues.Route
	noRoute error
	routed  uint64 // the table's routing, when those were found
}

// New returns the Table for a state that has been replayed, and whose queues have been resumed.
func New(s *state.State, set *queues.Set, host Host) *Table {
	t := &Table{
		host: host, state: s, queues: set, routing: 1,
		byName: map[string]*Subscription{}, feeding: map[string]*Subscription{}, users: map[string]*account{},
	}
	for _, def := range s.Catalog.Subscriptions.Sorted() {
		t.set(def)
	}
	return t
}

// Named returns nil if there is none.
func (t *Table) Named(name string) *Subscription { return t.byName[name] }

// Names returns those of all, in no order.
func (t *Table) Names() []string { return slices.Collect(maps.Keys(t.byName)) }

// Reroute says that the definitions have changed.
func (t *Table) Reroute() { t.routing++ }

// Add makes a subscription that a program has asked for. The catalog has it, unless it is temporary.
func (t *Table) Add(def config.Subscription) *Subscription {
	sub := t.set(def)
	if def.Source == config.Temporary {
		t.temporaries++
		t.state.AddTemporary(t.queueOf(sub).Queue)
	}
	t.giveRetained(sub, nil, new(queues.MaxTargets))
	return sub
}

// set makes a subscription, or changes its definition.
func (t *Table) set(def config.Subscription) *Subscription {
	sub := t.byName[def.Name]
	if sub == nil {
		sub = new(Subscription)
	} else {
		t.Remove(def.Name)
	}
	sub.Def = def
	sub.routed = 0
	sub.where = nil
	if def.Where != "" {
		sub.where, _ = selector.Parse(def.Where) // it has been validated
	}
	t.byName[def.Name] = sub
	t.open(sub)
	if def.Source != config.Kept {
		t.tree.Add(def.Topic, sub)
	}
	if def.To != "" {
		t.feeding[def.Name] = sub
	}
	sub.queue = t.queues.Named(topic.SubscriptionAddress(def.Name))
	if sub.queue != nil {
		t.limit(sub)
	}
	return sub
}

// Remove forgets a subscription. Its queue is the caller's to empty.
func (t *Table) Remove(name string) {
	sub := t.byName[name]
	delete(t.byName, name)
	delete(t.feeding, name)
	t.close(sub)
	if sub.Def.Source != config.Kept {
		t.tree.Remove(sub.Def.Topic, sub)
	}
	if sub.Def.Source == config.Temporary {
		t.temporaries--
	}
	if sub.queue != nil {
		t.queues.Unlimit(sub.queue)
	}
}

func (t *Table) queueOf(sub *Subscription) *queues.Live {
	if sub.queue == nil {
		sub.queue = t.host.NewQueue(sub.Def.Queue())
		t.limit(sub)
	}
	return sub.queue
}

func (t *Table) limit(sub *Subscription) {
	t.queues.Limit(sub.queue, queues.Limits{
		MaxAge: time.Duration(sub.Def.MaxAge), DropsOldest: sub.Def.IfFull == config.DropOldest, Drops: &sub.drops,
		Account: t.allowanceOf(sub),
	})
}

// Queue returns that of a subscription with no To, for a reader. It may make a commit.
func (t *Table) Queue(sub *Subscription) (*queues.Live, error) {
	q := t.queueOf(sub)
	if q.ID != 0 {
		return q, nil
	}
	if err := t.queues.ReserveDisk(int(q.RoomToAdd())); err != nil {
		return nil, err
	}
	t.queues.Add(q)
	t.queues.Commit()
	return q, nil
}

func (t *Table) routesOf(sub *Subscription) ([]queues.Route, error) {
	if sub.routed != t.routing {
		sub.routes, sub.noRoute = t.host.Routes(sub.Def.Address())
		sub.routed = t.routing
	}
	return sub.routes, sub.noRoute
}
