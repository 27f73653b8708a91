package engine

import (
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/ordered"
	"github.com/bargemq/barge/qmgr/internal/state"
)

const (
	maxCatalogSize     = 8 << 20
	maxConfinedCatalog = maxCatalogSize / 10 * 9
	// A smallChange that adds no object is let in on a full disk, so that the operator can act.
	smallChange = 4 << 10
)

// Catalog returns the definitions, which the caller must not change.
func (e *Engine) Catalog() *config.Catalog { return e.state.Catalog }

// Redefine changes the catalog to next, and deletes the messages of some queues,
// whole or not at all. Any other queue with messages is kept, whatever next says,
// and so is a channel in doubt. A dry run stops short of changing anything.
func (e *Engine) Redefine(next *config.Catalog, purge []string, dryRun bool) (config.Change, error) {
	ed := e.editor
	ed.CatchUp(Held{})
	ed.Replace(next)
	p, err := ed.Prepare(Held{}, &Terms{Purge: purge})
	if err != nil {
		ed.Undo()
		return config.Change{}, err
	}
	next.Apply(next.Diff(ed.Catalog))
	finish, end := p.Commit, ed.Keep
	if dryRun {
		finish, end = p.Check, ed.Undo
	}
	if err := finish(); err != nil {
		ed.Undo()
		return config.Change{}, err
	}
	end()
	return p.Change, nil
}

// followDefinitions runs after every change to them, but for a program's making or deleting a queue.
func (e *Engine) followDefinitions(p *Plan) {
	e.queues.WakeAllLines()
	if p.Processes || p.Reroutes {
		e.channels.WatchDemand()
		e.channels.ReviewArchives()
		e.queues.WatchChannels()
	}
	e.routing++
	e.topics.Reroute()
	e.aliases = nil
	e.followTriggers(p)
	for s := range e.eachSession {
		if p.audience.has(s) {
			s.recheck()
		}
	}
}

// Idle reports whether a queue is local and has no messages, handles or receivers, or holds nothing at all.
func (e *Engine) Idle(name string) bool {
	q := e.queueNamed(name)
	return q == nil || q.kernel == nil && q.Depth() == 0 && len(q.handles) == 0 && q.streams.Len() == 0
}

func (e *Engine) purgeWithDefinition(q *queue) {
	q.Cleared += q.Depth()
	e.queues.Purged += q.Depth()
	e.state.Purge(q.Queue)
}

// KeptObjects describes what has left the definitions and cannot go yet.
func (e *Engine) KeptObjects() []string {
	queues := map[index.QueueID]*queue{}
	for q := range e.eachQueue {
		if q.Def.Source == config.Kept && q.dependents() > 0 {
			queues[q.ID] = q
		}
	}
	kept := []string{}
	for _, q := range ordered.Values(queues) {
		if name, found := topic.SubscriptionIn(q.Def.Name); found {
			kept = append(kept, keptSubscription(name, q.Depth()))
		} else {
			kept = append(kept, keptQueue(q.Def.Name, q.dependents()))
		}
	}
	for _, def := range e.state.Catalog.Channels.Sorted() {
		if def.Source == config.Kept {
			kept = append(kept, keptChannel(def.Name))
		}
	}
	return kept
}

func keptQueue(name string, messages int64) string {
	return fmt.Sprintf("queue %s is no longer defined, but is kept for its %s: "+
		"empty it, or run `barge queue delete %[1]s --purge`", name, admin.Messages(messages))
}

func keptChannel(name string) string {
	return fmt.Sprintf("channel %s is no longer defined, but was kept for messages in doubt: "+
		"once it has none, run `barge channel delete %[1]s`", name)
}

// purgeable leaves out the queues that are empty.
func (e *Engine) purgeable(names []string) (map[index.QueueID]*queue, error) {
	purged := map[index.QueueID]*queue{}
	for _, name := range names {
		switch q := e.queueNamed(name); {
		case q == nil:
		case q.kernel != nil:
			return nil, wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, whose messages cannot go together with its definition: delete it first", name)
		case q.Held() > 0:
			return nil, wire.Errorf(wire.InUse, "programs or a channel are holding messages of queue %s: "+
				"try again when they have finished, or stop the channel first", name)
		case q.Depth() > 0:
			purged[q.ID] = q
		}
	}
	return purged, nil
}

// redefine makes a change that is small enough to need no prefab.
func (e *Engine) redefine(change state.Change) {
	e.rights.Follow(e.state.Catalog, change.Change)
	e.state.Redefine(change, nil)
}

// recheck ends whatever the new definitions no longer allow.
func (s *Session) recheck() {
	if s.endIfLapsed(); s.member == nil {
		return
	}
	s.assess()
	if s.channel != nil {
		s.channel.Recheck()
		return
	}
	s.client.recheckOpen()
}

func (s *clientSession) recheckOpen() {
	for _, h := range ordered.Values(s.handles) {
		h.recheck()
	}
	for _, st := range s.sortedStreams() {
		if q, err := s.source(st.name, config.Fetch, st.selection); err != nil {
			st.end(err)
		} else if q != st.queue || st.fromKernel != (q.Def.Type == config.Kernel) {
			st.end(wire.Errorf(wire.Replaced, "queue %s has been redefined: receive from it again", st.name))
		} else if q.Def.OneConsumer && st.consumes() && q.firstStream() != st {
			st.end(q.errOneConsumer())
		}
		st.enlist()
	}
}
