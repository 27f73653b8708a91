package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/topics"
)

// A program subscribes by opening a pattern, and its handle is then to the subscription's queue. As with dynamic
// queues, that takes a path whose cost does not grow with the catalog.

// subscribe makes the subscription that f asks for, unless it exists, and names the handle after it.
func (h *handle) subscribe(f *wire.OpenQueue, pattern string) error {
	s, e := h.session, h.session.e
	def, err := s.subscriptionFor(f, pattern)
	if err != nil {
		return err
	}
	h.name = topic.SubscriptionAddress(def.Name)
	switch sub := e.topics.Named(def.Name); {
	case sub != nil:
		err = s.resume(sub, def)
	case def.Source == config.Temporary:
		if err = e.topics.Admit(def); err == nil {
			e.topics.Add(def)
		}
	default:
		err = e.addDurable(def)
	}
	s.commit()
	s.written = e.queues.Written // since another's commit may have made it
	return err
}

// subscriptionFor authorises f, and returns the definition that it asks for.
func (s *clientSession) subscriptionFor(f *wire.OpenQueue, pattern string) (def config.Subscription, err error) {
	if err := topic.CheckPattern(pattern); err != nil {
		return def, wire.Errorf(wire.BadTopic, "%v", err)
	}
	if _, err := selector.Parse(f.Where); err != nil {
		return def, err
	}
	def = config.Subscription{
		Name: f.As, Topic: pattern, Where: f.Where, Source: config.Temporary, IfFull: config.DropOldest,
	}
	switch address := (config.Address{Queue: f.Queue}); {
	case f.Access&wire.ToDeliver != 0:
		return def, wire.Errorf(wire.BadOption, "a subscription is for reading: put to the topic with no handle")
	case !s.may(config.Fetch, address):
		return def, s.errNoPrivilege(config.Fetch, address)
	case f.As == "" && f.Durable:
		return def, wire.Errorf(wire.BadName, "a durable subscription needs a name: give it one")
	case f.As == "":
		def.Name, err = s.e.dynamicName("TEMP.*")
	}
	if f.Durable {
		def.Source = config.Dynamic
		def.IfFull = ""
	}
	if !s.admin {
		s.confine(&def)
	}
	if problem := config.Check(s.e.state.Catalog, def); problem != nil {
		err = wire.Errorf(wire.BadName, "subscription %v", problem)
	}
	return def, err
}

// confine keeps whoever may only fetch from stopping publishers.
func (s *clientSession) confine(def *config.Subscription) {
	def.User = s.subscriber()
	def.SystemGroups = s.caller.Groups
	def.IfFull = config.DropOldest
}

func (s *Session) subscriber() string { return cmp.Or(s.caller.User, config.Anonymous) }

// resume refuses a subscription that is not the one that was asked for.
func (s *clientSession) resume(sub *topics.Subscription, wanted config.Subscription) error {
	def := sub.Def
	switch {
	case !s.maySubscribeTo(sub):
		return s.Refuse(wire.Errorf(wire.InUse,
			"another user has a subscription named %s: choose another name", def.Name))
	case (def.Source == config.Temporary) != (wanted.Source == config.Temporary):
		return wire.Errorf(wire.AlreadyExists, "subscription %s exists, and only one of the two is durable: "+
			"choose another name", def.Name)
	case def.Topic != wanted.Topic || def.Where != wanted.Where:
		return wire.Errorf(wire.AlreadyExists, "subscription %s exists, with the pattern %.100q "+
			"and the selector %.100q: ask for those, choose another name, or delete it", def.Name, def.Topic, def.Where)
	case def.User != wanted.User || def.Source == config.Temporary:
		return nil
	case slices.Equal(def.SystemGroups, wanted.SystemGroups):
		return nil
	}
	def.SystemGroups = wanted.SystemGroups
	change, err := s.e.redefineSubscription(def, sub.Def)
	if err == nil {
		s.e.topics.Follow(change.Subscriptions, nil)
		s.e.noteChanged(topic.SubscriptionAddress(def.Name))
	}
	return err
}

func (e *Engine) addDurable(def config.Subscription) error {
	if err := e.topics.Admit(def); err != nil {
		return err
	}
	change, err := e.redefineSubscription(def)
	if err != nil {
		return err
	}
	e.topics.Add(change.Subscriptions.Set[0])
	e.noteMade(topic.SubscriptionAddress(def.Name))
	return nil
}

// redefineSubscription puts def in the catalog, in place of any former one.
func (e *Engine) redefineSubscription(def config.Subscription, former ...config.Subscription) (state.Change, error) {
	change := state.NewChange(settingOf(def))
	growth := state.ShareOf(change.Change) - state.ShareOf(settingOf(former...))
	if e.queues.CatalogSize+growth > maxConfinedCatalog {
		return change, wire.Errorf(wire.TooManyHandles,
			"the definitions are nearly at their limit, and programs may add no more: delete some subscriptions")
	}
	if err := e.queues.ReserveDisk(3 * len(change.Text)); err != nil { // here, and in two checkpoints
		return change, err
	}
	e.redefine(change)
	e.resizeCatalog(growth)
	return change, nil
}

func settingOf(defs ...config.Subscription) config.Change {
	return config.Change{Subscriptions: config.Delta[config.Subscription]{Set: defs}}
}

func (s *Session) maySubscribeTo(sub *topics.Subscription) bool {
	topics := config.Address{Queue: topic.Address(sub.Def.Topic)}
	return s.admin || sub.Def.User == s.subscriber() && s.may(config.Fetch, topics)
}

// subscriptionQueue authorises and resolves a get or a browse.
func (s *Session) subscriptionQueue(name string) (*queue, error) {
	sub := s.e.topics.Named(name)
	switch {
	case sub == nil:
		return nil, s.e.ErrNoSubscription(name)
	case !s.maySubscribeTo(sub):
		return nil, s.Refuse(wire.Errorf(wire.NotAuthorised, "%s may not read subscription %s: "+
			"that takes being its user, and the fetch privilege on its topics", s.caller, name))
	case sub.Def.To != "":
		return nil, errFeeds(sub.Def)
	}
	live, err := s.e.topics.Queue(sub)
	q := queueOf(live)
	if q != nil && q.exclusive != nil && q.exclusive.session.Session != s {
		return nil, q.errExclusive()
	}
	return q, err
}

func errFeeds(def config.Subscription) error {
	return wire.Errorf(wire.WrongQueueType, "subscription %s holds nothing itself: its messages go to %s",
		def.Name, def.To)
}

// ErrNoSubscription is the error for a name that none has.
func (e *Engine) ErrNoSubscription(name string) error {
	return wire.Errorf(wire.NoSubscription, "%s has no subscription %.200q: `barge subscription list` shows them",
		e.state.Catalog.Manager.Name, name)
}

// subscription returns the one whose queue q is, or nil.
func (q *queue) subscription() *topics.Subscription {
	name, found := topic.SubscriptionIn(q.Def.Name)
	if !found || q.deleted || q.e.queueNamed(q.Def.Name) != q {
		return nil
	}
	return q.e.topics.Named(name)
}

// mayUnsubscribe is mayDelete for a subscription, which the handle's session may read.
func (h *handle) mayUnsubscribe(sub *topics.Subscription) error {
	switch q := h.queue; {
	case !q.Def.IsDynamic():
		return wire.Errorf(wire.WrongQueueType, "an administrator defined subscription %s, and deletes it "+
			"with `barge subscription delete %[1]s`", sub.Def.Name)
	case len(q.handles) > 1 || q.Def.Source != config.Temporary && q.Count[index.InFlight] > 0:
		return wire.Errorf(wire.InUse, "subscription %s has other consumers, or messages that are held: "+
			"try again when they have finished", sub.Def.Name)
	}
	return nil
}

// dropUncommitted keeps a publisher's open transaction from holding up the end of a subscription.
func (e *Engine) dropUncommitted(q *queue) {
	if q.Count[index.Uncommitted] == 0 {
		return
	}
	var staged []index.Place
	for p, m := range q.From(0) {
		if m.State == index.Uncommitted {
			staged = append(staged, p)
		}
	}
	for _, p := range staged {
		e.state.Remove(p)
	}
}

// undefineSubscription is undefine for a subscription's queue.
func (e *Engine) undefineSubscription(q *queue, name string) {
	def := e.topics.Named(name).Def
	e.topics.Remove(name)
	if def.Source == config.Temporary {
		e.state.UndefineTemporary(q.Queue, config.Change{})
		return
	}
	e.noteDeleted(q.Def.Name)
	var change config.Change
	change.Subscriptions.Removed = []string{name}
	e.redefine(state.NewChange(change))
	e.resizeCatalog(-state.ShareOf(settingOf(def)))
}

func (q *queue) isTemporarySubscription() bool {
	return q.Def.Source == config.Temporary && q.subscription() != nil
}
