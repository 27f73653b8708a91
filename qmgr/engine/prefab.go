package engine

import (
	"maps"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/qmgr/store"
)

// Most of the time of a large commit would go on allocating, so that is done beforehand, without the lock.

// A prefab is what a large change leaves the engine with.
type prefab struct {
	catalog *config.Catalog
	rights  *config.Rights
	buffers store.Buffers
	// These are empty, with room for the new queues too, or nil if those are few.
	queues    map[string]*queue
	queueByID map[queueID]*queue
}

// Prefabricate does what it can of Commit's work. The caller does not hold the lock.
func (p *Plan) Prefabricate() {
	if len(p.text) > smallChange {
		// Commit meets any refusal, and is spared making the files.
		_ = p.ed.e.log.Reserve(len(p.text) + 2*max(p.growth, 0) + 3*len(p.fresh)*queueSnapshotSize)
	}
	if p.objectsSet()+p.former.Len() <= spell {
		return
	}
	catalog := p.ed.Clone()
	room := len(p.text) + (len(p.fresh)+len(p.terms.Purge))*2*queueSnapshotSize
	p.prefab = &prefab{catalog: catalog, rights: catalog.Rights(), buffers: store.NewBuffers(room)}
	if len(p.fresh) > spell {
		p.prefab.queues = make(map[string]*queue, len(catalog.Queues))
		p.prefab.queueByID = make(map[queueID]*queue, len(catalog.Queues))
	}
}

// install does for the catalog and the rights what applyToCatalog would.
func (f *prefab) install(e *Engine) {
	before := e.catalog
	e.catalog, e.rights = f.catalog, f.rights
	e.ops = append(f.buffers.Ops, e.ops...)
	if f.queues != nil {
		maps.Copy(f.queues, e.queues)
		maps.Copy(f.queueByID, e.queueByID)
		e.queues, e.queueByID = f.queues, f.queueByID
	}
	for name := range e.unseen {
		change, _ := e.undefinition(name)
		def, exists := before.Queues[name]
		if exists {
			change.Queues = config.Delta[config.Queue]{Set: []config.Queue{def}}
		}
		e.applyToCatalog(change)
	}
}

func (f *prefab) commit(e *Engine) {
	e.log.Use(f.buffers)
	e.commit()
	e.ops = nil
}
