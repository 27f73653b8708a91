package topics

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A publication is a message whose targets are being found.
type publication struct {
	wire.Publication
	message *wire.Message
	decoded bool            // its properties have been
	relays  map[string]bool // where it is to be published again
	targets []queues.Target
}

// Publish stages a message for each subscription that it matches, and returns their leader. It goes to no
// manager that p has been via, so there are no loops.
func (t *Table) Publish(p wire.Publication, original *wire.Message, by queues.Claimant) (index.Place, error) {
	here := t.state.Catalog.Manager.Name
	if slices.Contains(p.Via, here) {
		return index.Place{}, wire.Errorf(wire.TooManyHops, "the message has been published at %s already: "+
			"have the subscription that sent it use that name", here)
	}
	p.Via = append(p.Via, here)
	message := &t.message
	*message = *original
	defer func() { *message = wire.Message{} }() // which would keep its body
	message.Destination = ""
	message.SetPublication(p)
	if len(message.Header) > wire.MaxHeader {
		return index.Place{}, wire.Errorf(wire.TooLong, "with its topic and the managers that have published it, "+
			"the message's header would be over %d bytes: shorten its fields", wire.MaxHeader)
	}
	t.attempts++
	pub := publication{Publication: p, message: message, targets: t.targets[:0]}
	t.matches = t.tree.AppendMatches(t.matches[:0], p.Topic)
	takers := t.matches[:0]
	for _, sub := range t.matches {
		before := len(pub.targets)
		if err := t.addTargets(&pub, sub); err != nil {
			return index.Place{}, err
		}
		for i := before; i < len(pub.targets); i++ {
			pub.targets[i].Subscription = sub.Def.Name
		}
		if len(pub.targets) > before {
			takers = append(takers, sub)
		}
	}
	if p.Retain {
		pub.targets = append(pub.targets, queues.Target{Route: queues.Route{Queue: t.retainedQueue()}})
	}
	t.targets = pub.targets
	leader, err := t.queues.StageMany(topic.Address(p.Topic), pub.targets, message, by)
	if err == nil {
		t.count(takers)
	}
	return leader, err
}

func (t *Table) count(takers []*Subscription) {
	t.published++
	t.Heard = len(takers) > 0
	if !t.Heard {
		t.unheard++
	}
	for _, sub := range takers {
		sub.matched++
	}
}

var errSlowSelectors = errors.New("the selectors of its user took too long over one message: simplify them")

// addTargets adds the queues, if any, that a message goes to for a subscription whose pattern it matches.
func (t *Table) addTargets(pub *publication, sub *Subscription) error {
	if sub.account != nil && !t.host.MayFetch(&sub.Def, pub.Topic) {
		return nil
	}
	if sub.where != nil {
		passes, err := t.passes(pub, sub)
		if err != nil {
			pub.targets = append(pub.targets, queues.Target{Drops: &sub.drops, Refusal: err})
		}
		if !passes {
			return nil
		}
	}
	var drops *queues.Drops
	if sub.Def.IfFull == config.SkipCopy || sub.Def.IfFull == config.DropOldest {
		drops = &sub.drops
	}
	if sub.Def.To == "" {
		pub.targets = append(pub.targets, queues.Target{Route: queues.Route{Queue: t.queueOf(sub)}, Drops: drops})
		return nil
	}
	routes, err := t.routesOf(sub)
	switch {
	case err == nil:
		pub.addRoutes(routes, drops)
	case drops == nil:
		return fmt.Errorf("subscription %s must feed %s: %w", sub.Def.Name, sub.Def.To, err)
	default:
		pub.targets = append(pub.targets, queues.Target{Drops: drops, Refusal: err})
	}
	return nil
}

// addRoutes sends the message to be published at a site once, however many subscriptions would.
func (pub *publication) addRoutes(routes []queues.Route, drops *queues.Drops) {
	for _, r := range routes {
		if topic.IsRelay(r.Destination) {
			_, site, _ := strings.Cut(r.Destination, "@")
			if pub.relays[site] || slices.Contains(pub.Via, site) {
				continue
			}
			if pub.relays == nil {
				pub.relays = map[string]bool{}
			}
			pub.relays[site] = true
		}
		pub.targets = append(pub.targets, queues.Target{Route: r, Drops: drops})
	}
}

func (t *Table) passes(pub *publication, sub *Subscription) (bool, error) {
	work := new(int)
	if sub.account != nil {
		work = sub.account.workFor(t.attempts)
	}
	if *work > maxWork {
		return false, errSlowSelectors
	}
	if !pub.decoded { // a channel leaves the properties packed
		t.encoded = t.codec.Append(t.encoded[:0], pub.message)
		_ = t.codec.Decode(t.encoded, &t.subject) // it has just been encoded
		pub.decoded = true
	}
	subject := selector.Subject{Message: &t.subject}
	if t.subject.Expiry != 0 {
		subject.Expiry = t.queues.WallTime(time.UnixMicro(t.subject.Expiry))
	}
	passes, done := sub.where.Matches(subject)
	*work += done
	return passes, nil
}

// retainedQueue returns one that is yet to be added to the state, if nothing has ever been retained.
func (t *Table) retainedQueue() *queues.Live {
	if q := t.queues.Named(state.RetainedQueue); q != nil {
		return q
	}
	return t.host.NewQueue(t.state.Definition(state.RetainedQueue))
}
