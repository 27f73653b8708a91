package engine

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/qmgr/internal/state"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// Most of the time of a large commit would go on allocating, so that is done beforehand, without the lock.

// A prefab is what a large change leaves the engine with.
type prefab struct {
	state.Prefab
	rights  *config.Rights
	buffers store.Buffers
}

// Prefabricate does what it can of Commit's work. The caller does not hold the lock.
func (p *Plan) Prefabricate() {
	// Commit meets any refusal, and is spared making the files.
	_ = p.ed.e.log.Prepare(len(p.change.Text) + 2*max(p.growth, 0) + 3*len(p.fresh)*state.QueueSize)
	if p.objectsSet()+p.former.Len() <= spell {
		return
	}
	catalog := p.ed.Clone()
	room := len(p.change.Text) + (len(p.fresh)+len(p.terms.Purge))*2*state.QueueSize
	p.prefab = &prefab{Prefab: state.Prefab{Catalog: catalog}, rights: catalog.Rights(), buffers: store.NewBuffers(room)}
	if len(p.fresh) > spell {
		p.prefab.MakeRoomForQueues()
	}
}

// install is Engine.redefine. It first brings in the queues that programs have made or deleted meanwhile.
func (f *prefab) install(e *Engine, change state.Change) {
	for name := range e.unseen {
		if subscription, found := topic.SubscriptionIn(name); found {
			delete(f.Catalog.Subscriptions, subscription)
			if def := e.dynamicObject(name).subscription; def != nil {
				f.Catalog.Put(*def)
			}
			continue
		}
		news, _ := undefinition(f.rights, name)
		if def, exists := e.state.Catalog.Queues[name]; exists {
			news.Queues = config.Delta[config.Queue]{Set: []config.Queue{def}}
		}
		f.rights.Follow(f.Catalog, news)
		f.Catalog.Apply(news)
	}
	e.rights = f.rights
	e.state.UseBuffer(f.buffers.Ops)
	e.state.Redefine(change, &f.Prefab)
}

func (f *prefab) commit(e *Engine) {
	e.log.Use(f.buffers)
	e.queues.Commit()
	e.state.UseBuffer(nil)
}
