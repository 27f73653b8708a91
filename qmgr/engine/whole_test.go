package engine

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// CompleteWhole is the plain way to do what Editor.Prepare does to queues: by looking at every one.
func (e *Engine) CompleteWhole(next *config.Catalog) error {
	next.DropKept()
	next.Imply()
	for _, def := range e.state.Catalog.Queues.Sorted() {
		q := e.queueNamed(def.Name)
		now, stays := next.Queues[def.Name]
		switch {
		case q == nil:
		case q.creator != nil && now.Source != config.Temporary:
			return wire.Errorf(wire.InUse, "temporary")
		case stays && now.DeliveryMode != def.DeliveryMode && slices.ContainsFunc(q.handles, (*handle).reads):
			return wire.Errorf(wire.InUse, "open")
		case q.dependents() == 0:
		case !stays:
			def.Source = config.Kept
			next.Queues[def.Name] = def
		case now.Type != def.Type || now.Usage != def.Usage:
			return wire.Errorf(wire.NotEmpty, "holds messages")
		}
	}
	next.Disown(e.state.Catalog)
	for _, key := range next.StrandedGrants() {
		delete(next.Grants, key)
	}
	return next.Validate()
}

// RecheckAll has every session follow the definitions.
func (e *Engine) RecheckAll() {
	e.routing++
	for s := range e.eachSession {
		s.recheck()
	}
}

// CatalogTexts returns the catalog as a checkpoint would have it and as it is, and the size that the engine has for it.
func (e *Engine) CatalogTexts() (checkpointed, whole string, size int) {
	return string(e.state.CatalogVersion().Text()), string(state.WholeCatalog(e.state.Catalog)), e.queues.CatalogSize
}
