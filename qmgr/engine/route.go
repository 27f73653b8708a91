package engine

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
)

const (
	maxCachedRoutes = 64
	// maxCachedFanOuts is lower, since each has a route for every site.
	maxCachedFanOuts = 8
	// maxSuggestions is the most names that are searched for a likely one, which is done under the lock.
	maxSuggestions = 2000
)

// A route is where a put to some address goes.
type route struct {
	queue       *queue
	destination string        // set if the queue is a transmission queue
	address     string        // as it was given, less this manager's name
	spread      queues.Spread // set if the queue only stands in for many
	// These are for a put that does not say.
	persistent bool
	priority   uint8
}

// forQueues is what packages queues and transfer need of it.
func (r *route) forQueues() queues.Route {
	if r.queue == nil {
		return queues.Route{}
	}
	return queues.Route{Queue: r.queue.Live, Destination: r.destination, Spread: r.spread}
}

// routeOwn is for the manager's own messages, which need no grant.
func (e *Engine) routeOwn(address string) (queues.Route, error) {
	r, err := e.itself.route(address)
	if r.spread != nil {
		return queues.Route{}, wire.Errorf(wire.WrongQueueType,
			"%s leads to a topic or to many sites, and a copy or a report goes to one queue: name that", address)
	}
	return r.forQueues(), err
}

// route authorises and resolves a put. The result is never nil, and must not be changed.
func (s *Session) route(text string) (*route, error) {
	if s.routing != s.e.routing {
		clear(s.routes)
		s.routing = s.e.routing
	}
	if r, ok := s.routes[text]; ok {
		return r, nil
	}
	return s.findRoute(text)
}

func (s *Session) findRoute(text string) (*route, error) {
	if name, found := topic.SubscriptionIn(text); found && s.admin { // which is where its dead letters were going
		q, err := s.subscriptionQueue(name)
		return &route{queue: q, address: text, persistent: true}, err
	}
	address, err := s.permitted(text, config.Deliver)
	if err != nil {
		return new(route), err
	}
	r := route{queue: s.e.standIn, spread: relay{s}, persistent: true}
	if !s.e.isRelay(address) {
		r, err = s.e.resolve(address, s.admin && s != s.e.itself)
	}
	if err = cmp.Or(err, s.e.errNoSites(&r)); err != nil {
		return &r, err
	}
	if len(s.routes) == maxCachedRoutes || r.destination != "" && r.spread != nil && len(s.routes) >= maxCachedFanOuts {
		clear(s.routes)
	}
	r.address = address.String()
	s.routes[text] = &r
	s.countAsProducer(r.queue)
	return &r, nil
}

func (e *Engine) resolve(address config.Address, admin bool) (r route, err error) {
	named, to, way := e.follow(address)
	name, isTopic := topic.In(to.Queue)
	switch {
	case isTopic:
		r = route{queue: e.standIn, spread: &publisher{e, name}}
	case to.Queue != "" && way == to.Manager && e.state.Catalog.MeansMany(way):
		r, err = e.resolveSites(to)
	default:
		return e.resolveOne(address, admin)
	}
	err = cmp.Or(r.takeDefaults(named), err)
	return r, err
}

func (e *Engine) resolveOne(address config.Address, admin bool) (r route, err error) {
	named, address, way := e.follow(address)
	if len(named) > 0 && address.Queue == "" {
		return r, wire.Errorf(wire.WrongQueueType, "%s is an alias for manager %s: put to QUEUE@%[1]s", named[len(named)-1].Name, address.Manager)
	}
	if way == "" || way == e.state.Catalog.Manager.Name {
		if r.queue, err = e.localQueue(address.Queue, admin); err != nil {
			return r, err
		}
		if len(named) > 0 && !named[0].NamesManager() && r.queue.Def.IsDynamic() {
			return route{}, errDynamicTarget(named[0].Name, address.Queue)
		}
		if r.queue.Def.Usage == config.Transmission {
			return r, wire.Errorf(wire.WrongQueueType, "%s is a transmission queue: put to QUEUE@MANAGER, or to a remote queue, instead", address.Queue)
		}
	} else if r.queue, r.destination = e.transmissionQueue(way), address.String(); r.queue == nil {
		return r, wire.Errorf(wire.UnknownManager, "%s has no way to reach manager %s: give it one with "+
			"`barge channel define NAME --type sender --partner %[2]s --address HOST:PORT`, or a default_transmission_queue", e.state.Catalog.Manager.Name, address.Manager)
	}

	err = r.takeDefaults(named)
	return r, err
}

// takeDefaults is given the definitions that an address has led through, and refuses it if any is inhibited.
func (r *route) takeDefaults(named []config.Queue) (err error) {
	named = append(named, r.queue.Def)
	decider := &named[0]
	if decider.NamesManager() && r.destination == "" {
		decider = &r.queue.Def
	}
	r.persistent = decider.Persistent
	r.priority = uint8(decider.DefaultPriority)
	for _, def := range named {
		err = cmp.Or(err, queues.PutAllowed(def))
	}
	return err
}

// follow passes through the definitions that an address leads to: an alias, a
// remote queue and a manager's alias. The way is a transmission queue's name, or a manager's.
func (e *Engine) follow(address config.Address) (named []config.Queue, to config.Address, way string) {
	if alias, target, ok := e.aliasAt(address); ok {
		named, address = append(named, alias), target
	}
	if def := e.state.Catalog.Queues[address.Queue]; def.Type == config.Remote && e.isHere(address) {
		named, address, way = append(named, def), config.Address{Queue: def.RemoteQueue, Manager: def.RemoteManager}, def.TransmissionQueue
	}
	if def := e.state.Catalog.Queues[address.Manager]; def.NamesManager() && way == "" && address.Queue != "" {
		if address.Manager, way = def.RemoteManager, def.TransmissionQueue; len(named) == 0 && way == "" && e.isHere(address) {
			// This manager goes by that name too, so the queue may be anything. No alias has our own name.
			named, to, way = e.follow(address)
			return append(named, def), to, way
		}
		named = append(named, def)
	}
	return named, address, cmp.Or(way, address.Manager)
}

func (e *Engine) transmissionQueue(way string) *queue {
	if q := e.queueNamed(way); q != nil && q.Def.Usage == config.Transmission {
		return q
	}
	return e.queueNamed(e.state.Catalog.Manager.DefaultTransmissionQueue)
}

// errDynamicTarget keeps a program from catching a definition's messages by taking the name that it leads to.
func errDynamicTarget(from, to string) error {
	return wire.Errorf(wire.UnknownObject, "queue %s leads to %s, which a program made: delete that, and define it with `barge queue define %[2]s`", from, to)
}

func (e *Engine) isHere(a config.Address) bool {
	return a.Manager == "" || a.Manager == e.state.Catalog.Manager.Name
}

func (e *Engine) aliasAt(a config.Address) (alias config.Queue, target config.Address, ok bool) {
	alias = e.state.Catalog.Queues[a.Queue]
	if alias.Type != config.Alias || !e.isHere(a) {
		return alias, target, false
	}
	target, _ = config.ParseDestination(alias.Target) // it has been validated
	return alias, target, true
}

// source authorises and resolves a get or a browse.
func (s *Session) source(text string, privilege config.Privilege, selection wire.Selection) (*queue, error) {
	if name, found := topic.SubscriptionIn(text); found {
		return s.subscriptionQueue(name)
	}
	if _, found := topic.In(text); found {
		return nil, errTopicHoldsNothing(text)
	}
	address, err := s.permitted(text, privilege)
	if err != nil {
		return nil, err
	}
	named, target, isAlias := s.e.aliasAt(address)
	if isAlias {
		address = target
	}
	if _, found := topic.In(address.Queue); found {
		return nil, errTopicHoldsNothing(address.Queue)
	}
	if !s.e.isHere(address) {
		return nil, wire.Errorf(wire.WrongQueueType, "%s is at another manager: read it there", address)
	}
	q, err := s.e.localQueue(address.Queue, s.admin)
	switch {
	case err != nil:
		return nil, err
	case isAlias && q.Def.IsDynamic():
		return nil, errDynamicTarget(named.Name, address.Queue)
	case q.Def.Usage == config.Transmission && !s.admin:
		return nil, s.Refuse(wire.Errorf(wire.NotAuthorised, "%s is a transmission queue, which only an administrator may read", address))
	case q.Def.Type == config.Kernel && (selection.ID != "" || selection.CorrelID != ""):
		return nil, wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, whose messages have no ids: select by type", address)
	case q.Def.Type == config.Kernel && selection.Where != "":
		return nil, errKernelWhere(q)
	case privilege != config.Fetch:
		return q, nil
	case q.exclusive != nil && q.exclusive.session.Session != s:
		return nil, q.errExclusive()
	case q.Def.ForwardsAnyOf(selection.Type):
		return nil, wire.Errorf(wire.InUse, "queue %s forwards those messages to %s, and Barge must be their only reader: get them there, or select another type",
			q.Def.Name, q.Def.Forward)
	}
	return q, cmp.Or(getAllowed(named), getAllowed(q.Def))
}

func errTopicHoldsNothing(address string) error {
	return wire.Errorf(wire.WrongQueueType, "%.200s is a topic, and holds nothing itself: subscribe to it", address)
}

func getAllowed(def config.Queue) error {
	if def.InhibitGet {
		return wire.Errorf(wire.GetInhibited, "gets from queue %s are inhibited: allow them with `barge queue alter %[1]s --inhibit-get=false`", def.Name)
	}
	return nil
}

func (e *Engine) localQueue(name string, admin bool) (*queue, error) {
	if q := e.queueNamed(name); q != nil {
		return q, nil
	}
	if def, ok := e.state.Catalog.Queues[name]; def.Type == config.Model {
		return nil, wire.Errorf(wire.WrongQueueType, "queue %s is a model, and holds nothing itself: a program opens it to make a queue", name)
	} else if ok {
		return nil, wire.Errorf(wire.WrongQueueType, "queue %s holds nothing itself: its messages go to %s", name, def.GoesTo())
	}
	if !admin {
		return nil, Unknown(e, "queue", name, config.Objects[config.Queue]{})
	}
	return nil, Unknown(e, "queue", name, e.state.Catalog.Queues)
}

// Unknown returns the error for a name that is not among the known.
func Unknown[T config.Named](e *Engine, kind, name string, known map[string]T) error {
	if err := config.CheckQueueName(name); err != nil && kind != "user" && kind != "group" {
		return wire.Errorf(wire.UnknownObject, "%s has no such %s: %v", e.state.Catalog.Manager.Name, kind, err)
	}
	advice := fmt.Sprintf("define it with `barge %s define %s`", kind, name)
	if len(known) > maxSuggestions {
		known = nil
	}
	if nearest := config.Nearest(name, maps.Keys(known)); nearest != "" {
		advice = "did you mean " + nearest + "? If not, " + advice
	}
	return wire.Errorf(wire.UnknownObject, "%s has no %s %s: %s", e.state.Catalog.Manager.Name, kind, name, advice)
}
