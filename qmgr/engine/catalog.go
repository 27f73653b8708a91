package engine

import (
	"fmt"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxCatalogSize     = 8 << 20
	maxConfinedCatalog = maxCatalogSize / 10 * 9
	// A smallChange that adds no object is let in on a full disk, so that the operator can act.
	smallChange = 4 << 10

	// Shares of a checkpoint, at most.
	queueSnapshotSize    = 64
	sequenceSnapshotSize = 192
)

// Catalog returns the definitions, which the caller must not change.
func (e *Engine) Catalog() *config.Catalog { return e.catalog }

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
	e.easeAll()
	if p.Processes || p.Reroutes {
		e.watchDemand()
		e.watchChannels()
	}
	e.routing++
	e.aliases = nil
	for s := range e.eachSession {
		if p.audience.has(s) {
			s.recheck()
		}
	}
}

// followChange has the history and the queues follow a change that the catalog has had.
func (e *Engine) followChange(change config.Change, text []byte) error {
	if e.history != nil {
		e.history = &catalogVersion{earlier: e.history, change: text}
	}
	for _, name := range change.Queues.Removed {
		if err := e.followQueue(name, &config.Queue{}); err != nil {
			return err
		}
	}
	for i := range change.Queues.Set {
		def := &change.Queues.Set[i]
		if err := e.followQueue(def.Name, def); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) applyToCatalog(change config.Change) {
	if e.rights != nil {
		e.rights.Follow(e.catalog, change)
	}
	e.catalog.Apply(change)
}

// followQueue gives a queue its new definition. One that no longer holds messages goes, and must be empty.
func (e *Engine) followQueue(name string, def *config.Queue) error {
	q := e.queues[name]
	if q == nil {
		return nil
	}
	q.def = *def
	if def.Holds() {
		return nil
	}
	if q.depth() > 0 {
		return errInconsistent
	}
	delete(e.queues, name)
	delete(e.queueByID, q.id)
	return nil
}

func (e *Engine) addQueue(q *queue) {
	e.queues[q.def.Name] = q
	e.queueByID[q.id] = q
	e.lastQueue = max(e.lastQueue, q.id)
}

// Idle reports whether a queue is local and has neither messages nor handles, or holds nothing at all.
func (e *Engine) Idle(name string) bool {
	q := e.queues[name]
	return q == nil || q.kernel == nil && q.depth() == 0 && len(q.handles) == 0
}

func (e *Engine) purgeWithDefinition(q *queue) {
	q.purged += q.depth()
	e.purged += q.depth()
	if q.creator != nil {
		_ = (&opPurge{q.id}).apply(e) // the log does not know the queue
	} else {
		e.do(&opPurge{q.id})
	}
}

// KeptObjects describes what has left the definitions and cannot go yet.
func (e *Engine) KeptObjects() []string {
	queues := map[queueID]*queue{}
	for id, q := range e.queueByID {
		if q.def.Source == config.Kept && q.dependents() > 0 {
			queues[id] = q
		}
	}
	kept := []string{}
	for _, q := range inOrder(queues) {
		kept = append(kept, keptQueue(q.def.Name, q.dependents()))
	}
	for _, def := range e.catalog.Channels.Sorted() {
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
func (e *Engine) purgeable(names []string) (map[queueID]*queue, error) {
	purged := map[queueID]*queue{}
	for _, name := range names {
		switch q := e.queues[name]; {
		case q == nil:
		case q.kernel != nil:
			return nil, wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, whose messages cannot go together with its definition: delete it first", name)
		case q.depth() > q.count[available]:
			return nil, wire.Errorf(wire.InUse, "programs or a channel are holding messages of queue %s: try again when they have finished", name)
		case q.depth() > 0:
			purged[q.id] = q
		}
	}
	return purged, nil
}

func (e *Engine) setLimits(c *config.Catalog, size int) {
	e.log.SetLimits(int64(c.Manager.MaxDisk), int64(size+len(c.Queues)*queueSnapshotSize+len(e.sequences)*sequenceSnapshotSize+
		len(e.producers.byNumber)*producerSnapshotSize+e.invitations.snapshotSize()))
}

// recheck ends whatever the new definitions no longer allow.
func (s *Session) recheck() {
	if s.endIfLapsed(); s.member == nil {
		return
	}
	s.assess()
	for _, h := range inOrder(s.handles) {
		h.recheck()
	}
	for _, st := range s.sortedStreams() {
		if q, err := s.source(st.name, config.Fetch, st.selection); err != nil {
			st.end(err)
		} else if q != st.queue || st.fromKernel != (q.def.Type == config.Kernel) {
			st.end(wire.Errorf(wire.Replaced, "queue %s has been redefined: receive from it again", st.name))
		}
		st.enlist()
	}
	if s.channel != nil {
		s.followDefinition()
	}
	switch link := s.link.(type) {
	case *inbound:
		link.recheckRoom()
		clear(link.believed)
	case *outbound:
		s.e.stir(link.queue) // gets may be allowed again
	}
}
