package engine

import (
	"fmt"
	"slices"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// surveySubscriptions is survey for those that the edit has touched.
func (p *Plan) surveySubscriptions(lock sync.Locker, purge map[string]bool) (err error) {
	p.subscriptions = p.ed.TouchedSubscriptions()
	for names := range slices.Chunk(p.subscriptions, spell) {
		lock.Lock()
		for _, name := range names {
			if err == nil {
				err = p.surveySubscription(name, purge)
			}
		}
		lock.Unlock()
	}
	return err
}

func (p *Plan) surveySubscription(name string, purge map[string]bool) error {
	e := p.ed.e
	address := topic.SubscriptionAddress(name)
	p.names[address] = true
	stranded, err := p.judgeSubscription(name, purge[address])
	_, stays := p.ed.Subscriptions[name]
	_, busy := slices.BinarySearch(p.terms.busyQueues, address)
	def, existed := e.state.Catalog.Subscriptions[name]
	if err != nil || stays || !existed || !stranded && (!busy || purge[address]) {
		return err
	}
	def.Source = config.Kept
	if _, was := e.state.Catalog.Users[def.User]; was && p.ed.Users[def.User].Name == "" {
		def.User = ""
	}
	p.ed.Put(def)
	p.Kept = append(p.Kept, keptSubscription(name, e.topics.Status(e.topics.Named(name)).Depth))
	return nil
}

// judgeSubscription is judge for a subscription.
func (p *Plan) judgeSubscription(name string, purged bool) (stranded bool, err error) {
	q := p.ed.e.queueNamed(topic.SubscriptionAddress(name))
	next, stays := p.ed.Subscriptions[name]
	switch {
	case q == nil:
	case q.Def.Source == config.Temporary && stays:
		err = wire.Errorf(wire.InUse, "a program has a temporary subscription named %s: "+
			"try again when it has closed that", name)
	case q.Def.Source == config.Temporary || q.Depth() == 0 || purged:
	case !stays:
		return true, nil
	case next.To != "":
		err = wire.Errorf(wire.NotEmpty, "subscription %s holds %s: read or clear them before giving it a to",
			name, admin.Messages(q.Depth()))
	}
	return false, err
}

// strandedSubscriptions returns the addresses of those that have gained messages since the survey.
func (p *Plan) strandedSubscriptions() (addresses []string, err error) {
	for _, name := range p.subscriptions {
		address := topic.SubscriptionAddress(name)
		stranded, err := p.judgeSubscription(name, p.Purged[address] > 0)
		if err != nil {
			return nil, err
		}
		if stranded {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

func keptSubscription(name string, messages int64) string {
	return fmt.Sprintf("subscription %s is no longer defined, but is kept for its %s: "+
		"read them, or run `barge subscription delete %[1]s --purge`", name, admin.Messages(messages))
}
