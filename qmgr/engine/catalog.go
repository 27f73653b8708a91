package engine

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	maxCatalogSize = 8 << 20
	// A smallChange that adds no object is let in on a full disk, so that the operator can act.
	smallChange = 4 << 10
	// bulkGroup is how many messages a bulk command handles in one commit.
	bulkGroup = 4096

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
	purged, err := e.purgeable(purge)
	if err == nil {
		err = e.protect(next, purged)
	}
	if err != nil {
		return config.Change{}, err
	}
	if err := next.Validate(); err != nil {
		return config.Change{}, err
	}
	change := e.catalog.Diff(next)
	if len(change.Summary())+len(purged) == 0 {
		return change, nil
	}
	if e.env.CheckKernel != nil {
		if err := e.env.CheckKernel(next); err != nil {
			return config.Change{}, err
		}
	}
	if dryRun {
		return change, nil
	}
	text := encodeChange(change)
	if err := e.makeRoomFor(next, len(text)); err != nil {
		return config.Change{}, err
	}

	for _, q := range inOrder(purged) {
		if q.purged, e.purged = q.purged+q.depth(), e.purged+q.depth(); q.creator != nil {
			_ = (&opPurge{q.id}).apply(e) // the log does not know the queue
		} else {
			e.do(&opPurge{q.id})
		}
	}
	e.do(&opCatalog{text})
	for _, def := range change.Queues.Set {
		if def.Holds() && e.queues[def.Name] == nil {
			e.do(&opQueue{e.lastQueue + 1, def.Name})
		}
	}
	e.dropOrphanedPartials()
	e.commit()
	e.eased = true
	e.watchDemand()
	e.routing++
	for s := range e.eachSession {
		s.recheck()
	}
	return change, nil
}

func (e *Engine) purgeable(names []string) (map[queueID]*queue, error) {
	purged := map[queueID]*queue{}
	for _, name := range names {
		switch q := e.queues[name]; {
		case q == nil:
		case q.kernel != nil:
			return nil, wire.Errorf(wire.WrongQueueType, "%s is a kernel queue, whose messages cannot go together with its definition: delete it first", name)
		case q.depth() > q.count[available]:
			return nil, wire.Errorf(wire.InUse, "programs or a channel are holding messages of queue %s: try again when they have finished", name)
		default:
			purged[q.id] = q
		}
	}
	return purged, nil
}

// protect completes next, and keeps it from stranding any message.
func (e *Engine) protect(next *config.Catalog, purged map[queueID]*queue) error {
	next.DropKept()
	for _, def := range e.catalog.Channels.Sorted() {
		inDoubt := e.inDoubt(def)
		switch now, stays := next.Channels[def.Name]; {
		case inDoubt == 0:
		case !stays:
			def.Source = config.Kept
			next.Channels[def.Name] = def
		case now.Type != def.Type || now.Partner != def.Partner || now.Serves() != def.Serves():
			return wire.Errorf(wire.InUse, "channel %s has %d messages in doubt: let it reconnect to %s before changing its type, partner or transmission queue",
				def.Name, inDoubt, def.Partner)
		}
	}
	next.Imply()
	for _, q := range inOrder(e.queueByID) {
		switch now, stays := next.Queues[q.def.Name]; {
		case q.deleted:
		case q.creator != nil && now.Source != config.Temporary:
			return wire.Errorf(wire.InUse, "a program has a temporary queue named %s: try again when it has closed that", q.def.Name)
		case stays && now.DeliveryMode != q.def.DeliveryMode && slices.ContainsFunc(q.handles, (*handle).reads):
			return wire.Errorf(wire.InUse, "queue %s is open to fetch or browse: change its delivery_mode when those handles are closed", q.def.Name)
		case stays && q.forwardsDifferently(now):
			return wire.Errorf(wire.NotEmpty, "queue %s has messages on their way in or out: let them pass before changing which types it forwards", q.def.Name)
		case q.dependents() == 0 || purged[q.id] != nil:
		case !stays:
			def := q.def
			def.Source = config.Kept
			next.Queues[def.Name] = def
		case now.Type != q.def.Type || now.Usage != q.def.Usage ||
			now.Type == config.Kernel && now.Locator(next.Manager.Name) != q.def.Locator(e.catalog.Manager.Name):
			return wire.Errorf(wire.NotEmpty, "queue %s holds %d messages: empty it before changing its type, usage or key", q.def.Name, q.dependents())
		}
	}
	next.Disown(e.catalog)
	for _, key := range next.StrandedGrants() {
		delete(next.Grants, key)
	}
	if name := e.catalog.Manager.Name; name != "" && next.Manager.Name != name && len(e.sequences) > 0 {
		return config.Problems{{Text: fmt.Sprintf("this is manager %s, and partners know it by that name: keep name = %[1]q, or use another directory for %s",
			name, next.Manager.Name)}}
	}
	return nil
}

func (e *Engine) makeRoomFor(next *config.Catalog, changeSize int) error {
	size := len(wholeCatalog(next))
	if size > maxCatalogSize {
		return config.Problems{{Text: fmt.Sprintf("the definitions take over %d MiB: define fewer objects", maxCatalogSize>>20)}}
	}
	if e.setLimits(next, size); changeSize > smallChange || next.Len() > e.catalog.Len() && next.Manager == e.catalog.Manager {
		if err := e.reserve(changeSize); err != nil {
			e.setLimits(e.catalog, e.catalogSize)
			return err
		}
	}
	e.catalogSize = size
	return nil
}

func encodeChange(change config.Change) []byte {
	text, _ := json.Marshal(change) // no definition can fail to
	return text
}

// wholeCatalog returns the change that makes all that outlives qmgr.
func wholeCatalog(c *config.Catalog) []byte {
	c = c.Clone()
	c.DropTemporary()
	return encodeChange(config.NewCatalog().Diff(c))
}

func (e *Engine) setLimits(c *config.Catalog, size int) {
	e.log.SetLimits(int64(c.Manager.MaxDisk), int64(size+len(c.Queues)*queueSnapshotSize+len(e.sequences)*sequenceSnapshotSize+
		len(e.producers.byNumber)*producerSnapshotSize))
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
		link.stillBlocked = nil
		clear(link.believed)
	case *outbound:
		s.e.stir(link.queue) // gets may be allowed again
	}
}

// Clear deletes the messages on a queue, and returns how many. Those that are
// held, in doubt or uncommitted stay.
func (e *Engine) Clear(name string) (cleared int64, err error) {
	q, err := e.localQueue(name, true)
	if err != nil {
		return 0, err
	}
	if q.kernel != nil {
		cleared, err = q.kernel.Clear()
	}
	if q.outbound != nil {
		q.outbound.clearSidings()
	}
	for q.count[available] > 0 && err == nil {
		for range min(q.count[available], bulkGroup) {
			p, _ := q.next()
			e.remove(p)
			cleared++
			q.purged++
		}
		e.commit()
		err = e.log.Pace()
	}
	return cleared, err
}
