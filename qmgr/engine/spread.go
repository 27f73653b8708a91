package engine

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// These are the routes that lead to any number of queues. Each is a queues.Spread.

// newStandIn returns the queue of every such route. Room is reserved on it while a message's cargo arrives.
func (e *Engine) newStandIn() *queue {
	def := config.NewQueue("(many)", config.Implied)
	def.MaxLength = config.MaxLength
	return e.watch(state.NewQueue(def))
}

// A fanOut is the route to one queue at many sites.
type fanOut struct {
	e       *Engine
	address string
	sites   []queues.Route
}

func (f *fanOut) Stage(m *wire.Message, by queues.Claimant) (index.Place, error) {
	targets := make([]queues.Target, len(f.sites))
	for i, r := range f.sites {
		targets[i].Route = r
	}
	return f.e.queues.StageMany(f.address, targets, m, by)
}

// resolveSites returns a route even with an error, which may be only that some puts are inhibited.
func (e *Engine) resolveSites(address config.Address) (r route, err error) {
	f := &fanOut{e: e, address: address.String()}
	for _, site := range e.state.Catalog.Sites(address.Manager, e.rights) {
		one, refusal := e.resolveOne(config.Address{Queue: address.Queue, Manager: site}, false)
		err = cmp.Or(err, refusal)
		if one.queue != nil {
			f.sites = append(f.sites, one.forQueues())
		}
	}
	return route{queue: e.standIn, destination: f.address, spread: f}, err
}

// errNoSites is the refusal of a put that would go nowhere.
func (e *Engine) errNoSites(r *route) error {
	if f, isFanOut := r.spread.(*fanOut); isFanOut && len(f.sites) == 0 {
		return wire.Errorf(wire.UnknownManager, "%s sends to no site that fits %s: see `barge site list` and "+
			"`barge channel list`; a head office that it has joined must be named",
			e.state.Catalog.Manager.Name, f.address)
	}
	return nil
}

// mayDeliverToAll does not say which site is closed to the session, since that would tell what exists.
func (s *Session) mayDeliverToAll(address config.Address) bool {
	sites := s.e.state.Catalog.Sites(address.Manager, s.e.rights)
	if len(sites) == 0 {
		return s.may(config.Deliver, address)
	}
	return !slices.ContainsFunc(sites, func(site string) bool {
		return !s.may(config.Deliver, config.Address{Queue: address.Queue, Manager: site})
	})
}

// A publisher is the route to a topic.
type publisher struct {
	e     *Engine
	topic string
}

func (p *publisher) Stage(m *wire.Message, by queues.Claimant) (index.Place, error) {
	publication := m.Publication()
	publication.Topic = p.topic
	if by.Waiter == nil || by.Waiter.Link == nil { // one that a channel brings to an alias could be going round
		publication.Via = nil
	}
	return p.e.topics.Publish(publication, m, by)
}

// A relay is the route of messages that another manager's subscription has sent to be published here.
// Only the message says to which topic, so that is authorised as it is staged.
type relay struct{ s *Session }

func (r relay) Stage(m *wire.Message, by queues.Claimant) (index.Place, error) {
	p := m.Publication()
	if p.Topic == "" {
		return index.Place{}, wire.Errorf(wire.BadName, "the message is to be published, and has no topic: "+
			"if it has passed through the first release of Barge, upgrade that")
	}
	if err := r.s.Authorise(topic.Address(p.Topic), config.Deliver); err != nil {
		return index.Place{}, err
	}
	return r.s.e.topics.Publish(p, m, by)
}

// isRelay is false if a queue has the name, as one could in the first release.
func (e *Engine) isRelay(address config.Address) bool {
	return address == config.Address{Queue: topic.Relay} && e.state.Catalog.Queues[topic.Relay].Name == ""
}

func (s *Session) mayPublishAnywhere() bool {
	return s.admin || s.e.rights.Any(s.caller.User, s.caller.Groups, func(g config.Grant) bool {
		return g.IsOnTopics() && slices.Contains(g.Privileges, config.Deliver)
	})
}

// A topicHost is the engine as the topics.Host.
type topicHost struct{ e *Engine }

func (h topicHost) Routes(text string) ([]queues.Route, error) {
	address, _ := config.ParseDestination(text) // it has been validated
	r, err := h.e.resolve(h.e.withoutOwnName(address), false)
	switch spread := r.spread.(type) {
	case *fanOut:
		return spread.sites, err
	case *publisher:
		return nil, wire.Errorf(wire.WouldLoop, "%s is an alias for a topic: feed a queue", text)
	}
	switch {
	case r.queue == nil:
		return nil, err
	case r.queue.Def.IsDynamic():
		return nil, errDynamicTarget(text, r.queue.Def.Name)
	}
	return []queues.Route{r.forQueues()}, err
}

func (h topicHost) NewQueue(def config.Queue) *queues.Live {
	return h.e.watch(state.NewQueue(def)).Live
}

func (h topicHost) MayFetch(def *config.Subscription, name string) bool {
	return h.e.rights.Allows(def.User, def.SystemGroups, config.Fetch, config.Address{Queue: topic.Address(name)})
}

func (h topicHost) Consumers(q *queues.Live) int { return queueOf(q).consumers() }
