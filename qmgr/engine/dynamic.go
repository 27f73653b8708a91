package engine

import (
	"cmp"
	"encoding/base32"
	"io"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// Programs make and delete dynamic queues far more often than anyone edits the
// catalog, so these take a path whose cost does not grow with it. A temporary
// queue is in the catalog, and never in the log.

const (
	// maxDynamicCatalog leaves administrators room for definitions of their own.
	maxDynamicCatalog = maxCatalogSize * 3 / 4
	replyPrefix       = "REPLY."
	uniqueBytes       = 10 // which make 16 characters
)

// defaultModel needs no definition, since IBM MQ's programs count on it.
const defaultModel = "SYSTEM.DEFAULT.MODEL.QUEUE"

// makeDynamic makes the queue that f asks for, if it asks for one that is not there.
func (h *handle) makeDynamic(f *wire.OpenQueue) (made bool, err error) {
	s, e := h.session, h.session.e
	def, err := s.template(f)
	if def.Type == "" || err != nil {
		return false, err
	}
	pattern := cmp.Or(f.As, "DYNAMIC.*")
	if f.ForReplies {
		pattern = replyPrefix + "*"
	}
	if h.name, err = e.dynamicName(pattern); err != nil {
		return false, err
	}
	if existing, exists := e.state.Catalog.Queues[h.name]; exists {
		if existing.Source != config.Dynamic || def.Source != config.Dynamic || existing.Model != def.Model {
			err = wire.Errorf(wire.AlreadyExists, "queue %s exists already: open it by its own name, or choose another", h.name)
		}
		return false, err
	}
	if e.Rights().Names(h.name) && !s.may(config.Fetch, config.Address{Queue: h.name}) {
		return false, s.Refuse(wire.Errorf(wire.NotAuthorised, "the name %s is reserved, since a grant has it: choose another", h.name))
	}
	def.Name, def.Creator = h.name, s.caller.User
	if def.Source == config.Temporary {
		err = e.addTemporary(def, h)
	} else {
		err = e.addPermanent(def)
	}
	h.queue, h.made = e.queueNamed(h.name), err == nil
	return err == nil, err
}

// template returns the definition that f's dynamic queue is to have, or the zero one.
func (s *clientSession) template(f *wire.OpenQueue) (def config.Queue, err error) {
	if f.ForReplies && f.Queue == "" {
		return config.ReplyQueue(), s.mayRequest()
	}
	if f.ForReplies {
		_, err := s.route(f.Queue)
		return config.ReplyQueue(), err
	}
	var address config.Address
	for _, privilege := range privileges(f.Access) {
		if address, err = s.permitted(f.Queue, privilege); err != nil {
			return def, err
		}
	}
	if model := s.e.state.Catalog.Queues[address.Queue]; model.Type == config.Model && address.Manager == "" {
		return model.Instance(), nil
	}
	_, defined := s.e.state.Catalog.Queues[defaultModel]
	if f.As != "" && f.Queue == defaultModel && !defined {
		return config.ReplyQueue(), nil
	}
	if f.As != "" {
		err = wire.Errorf(wire.WrongQueueType, "%s is not a model, so no queue can be made from it: define one with `barge queue define NAME --type model`", address)
	}
	return def, err
}

// mayRequest refuses a caller who could have no use for replies.
func (s *Session) mayRequest() error {
	if s.caller.AnyQueue || s.deliversAnywhere() {
		return nil
	}
	return s.Refuse(wire.Errorf(wire.NotAuthorised, "%s has no deliver privilege on anything at %s, which a "+
		"temporary queue takes: an administrator there can run `barge grant %s QUEUE deliver`",
		s.caller, s.e.state.Catalog.Manager.Name, cmp.Or(s.caller.User, config.Anonymous)))
}

func (e *Engine) dynamicName(pattern string) (string, error) {
	name := pattern
	if prefix, generated := strings.CutSuffix(pattern, "*"); generated {
		var unique [uniqueBytes]byte
		if _, err := io.ReadFull(e.env.Random, unique[:]); err != nil {
			return "", err
		}
		name = prefix + base32.StdEncoding.EncodeToString(unique[:])
	}
	if err := config.CheckQueueName(name); err != nil {
		return "", wire.Errorf(wire.BadName, "%v", err)
	}
	if strings.HasPrefix(name, "SYSTEM.") {
		return "", wire.Errorf(wire.BadName, "names that begin SYSTEM. are the manager's own: choose another than %s", name)
	}
	return name, nil
}

func (e *Engine) addTemporary(def config.Queue, creator *handle) error {
	q := e.watch(state.NewQueue(def))
	q.creator = creator
	if err := e.countTemporary(q); err != nil {
		return err
	}
	e.state.AddTemporary(q.Queue)
	e.noteMade(def.Name)
	return nil
}

func (e *Engine) addPermanent(def config.Queue) error {
	change := state.NewChange(config.Change{Queues: config.Delta[config.Queue]{Set: []config.Queue{def}}})
	if e.queues.CatalogSize+len(change.Text) > maxDynamicCatalog {
		return wire.Errorf(wire.TooManyHandles, "the definitions take %d MiB, and programs may add no more: delete some dynamic queues", maxDynamicCatalog>>20)
	}
	if err := e.queues.ReserveDisk(3 * len(change.Text)); err != nil { // here, and in two checkpoints
		return err
	}
	e.redefine(change)
	e.state.AddQueue(e.watch(state.NewQueue(change.Queues.Set[0])).Queue)
	e.resizeCatalog(state.ShareOf(change.Change))
	e.noteMade(def.Name)
	return nil
}

func (e *Engine) resizeCatalog(growth int) {
	e.queues.CatalogSize += growth
	e.queues.UpdateLimits()
}

// undefine takes a dynamic queue out of the catalog, with the grants that go with it.
func (e *Engine) undefine(q *queue) {
	def := q.Def
	if name, found := topic.SubscriptionIn(def.Name); found {
		e.undefineSubscription(q, name)
		return
	}
	e.noteDeleted(def.Name)
	change, grants := undefinition(e.rights, def.Name)
	if def.Source == config.Temporary {
		e.rights.Follow(e.state.Catalog, change)
		e.state.UndefineTemporary(q.Queue, change)
		return
	}
	e.redefine(state.NewChange(change))
	var removed config.Change
	removed.Queues.Set = []config.Queue{def}
	removed.Grants.Set = grants
	e.resizeCatalog(-state.ShareOf(removed))
}

// undefinition returns the change that removes a dynamic queue, and the grants that go with it.
func undefinition(rights *config.Rights, name string) (change config.Change, grants []config.Grant) {
	change.Queues.Removed = []string{name}
	for _, g := range rights.GrantsOn(name) {
		if g.GoesWithQueue() {
			change.Grants.Removed = append(change.Grants.Removed, g.Key())
			grants = append(grants, g)
		}
	}
	return change, grants
}

func (h *handle) mayDelete(disposal wire.Disposal) error {
	q, caller := h.queue, h.session.caller
	switch {
	case disposal > wire.PurgeAndDelete:
		return wire.Errorf(wire.BadOption, "close option %d is unknown", disposal)
	case q != nil && q.subscription() != nil:
		if err := h.mayUnsubscribe(q.subscription()); err != nil {
			return err
		}
	case q == nil || !q.Def.IsDynamic():
		return wire.Errorf(wire.WrongQueueType, "queue %s is predefined: an administrator deletes it, with `barge queue delete %[1]s`", h.name)
	case q.creator == h:
	case q.creator != nil:
		return wire.Errorf(wire.InUse, "queue %s is temporary, and goes when its creator closes it", q.Def.Name)
	case !h.session.admin && !h.made && (caller.User == "" || caller.User != q.Def.Creator):
		return h.session.Refuse(wire.Errorf(wire.NotAuthorised, "only its creator or an administrator may delete queue %s", q.Def.Name))
	case len(q.handles) > 1 || q.Held() > 0:
		return wire.Errorf(wire.InUse, "queue %s has other handles, or messages that are held or uncommitted: try again when they have gone", q.Def.Name)
	}
	if disposal == wire.DeleteIfEmpty && q.Depth() > 0 {
		return wire.Errorf(wire.NotEmpty, "queue %s is not empty: empty it, or purge it in closing", q.Def.Name)
	}
	return nil
}

// deleteDynamic deletes a queue and its messages. A temporary one whose messages
// others still hold lingers, nameless, until they let go.
func (e *Engine) deleteDynamic(q *queue) {
	def := q.Def
	q.deleted = true
	q.dropProducers()
	e.routing++
	for q.Line.Len() > 0 {
		e.queues.TryAgain(q.Line.First())
	}
	gone := wire.Errorf(wire.UnknownObject, "queue %s has been deleted", def.Name)
	for _, h := range slices.Clone(q.handles) {
		h.end(gone)
	}
	for at := q.streams.Front(); at != nil; at = at.Next() {
		at.Value.(*stream).end(gone)
	}
	if def.Source == config.Temporary {
		e.purgeTemporary(q)
	} else { // on which nothing else is held
		e.dropUncommitted(q)
		e.queues.CountPurged(q.Live, q.Depth())
		e.state.Purge(q.Queue)
	}
	e.undefine(q)
	if def.Source == config.Temporary {
		e.lingering = append(e.lingering, q)
	}
}

func (e *Engine) sweepLingering() {
	e.lingering = slices.DeleteFunc(e.lingering, func(q *queue) bool {
		e.purgeTemporary(q)
		if q.Depth() > 0 {
			return false
		}
		e.state.DropTemporary(q.Queue)
		e.uncountTemporary(q)
		return true
	})
}

func (e *Engine) purgeTemporary(q *queue) {
	if q.Free() > 0 && len(q.Purges) == 0 {
		e.queues.BeginPurge(q.Live, &queues.Purge{Finished: func(n int64) { e.queues.CountPurged(q.Live, n) }})
	}
}
