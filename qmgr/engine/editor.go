package engine

import (
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
)

// The definitions are edited in a second copy, without the engine's lock. Only the result is
// applied under it, by Plan.Commit, once that has seen that nothing it relied on has changed.
// Programs make and delete dynamic queues in the engine's own copy, and the editor catches up.

// spell is how many queues are dealt with under one hold of the lock.
const spell = 512

// An Editor is the copy of the catalog in which definitions are edited. It is for one goroutine at a time.
type Editor struct {
	*config.Editor
	e     *Engine
	trial bool
}

// definitions is what the engine keeps beside its catalog.
type definitions struct {
	editor *Editor
	// unseen has the addresses of the queues and subscriptions that programs have made or deleted since the
	// editor caught up. It is true for those that the editor has never had.
	unseen map[string]bool
	// aliases has those of each queue. It is nil until it is needed.
	aliases map[string][]string
}

// openDefinitions is for when replay has ended.
func (e *Engine) openDefinitions() {
	e.rights = e.state.Catalog.Rights()
	e.definitions = definitions{
		editor: &Editor{Editor: config.NewEditor(e.state.Catalog.Clone()), e: e},
		unseen: map[string]bool{},
	}
}

// Editor returns the engine's one Editor. The caller need not hold the lock.
func (e *Engine) Editor() *Editor { return e.editor }

// Trial returns a copy whose plans can be checked, but not committed.
func (ed *Editor) Trial() *Editor {
	return &Editor{Editor: config.NewEditor(ed.Clone()), e: ed.e, trial: true}
}

func (e *Engine) noteMade(name string) {
	if _, noted := e.unseen[name]; !noted {
		e.unseen[name] = true
	}
}

func (e *Engine) noteChanged(name string) {
	if _, noted := e.unseen[name]; !noted {
		e.unseen[name] = false
	}
}

func (e *Engine) noteDeleted(name string) {
	if e.unseen[name] {
		delete(e.unseen, name)
	} else {
		e.unseen[name] = false
	}
}

// CatchUp brings in what programs have done. It is for between edits, and takes lock in short spells.
func (ed *Editor) CatchUp(lock sync.Locker) {
	for more := !ed.trial; more; {
		lock.Lock()
		news := ed.e.takeUnseen()
		lock.Unlock()
		for name, now := range news {
			if subscription, found := topic.SubscriptionIn(name); found {
				ed.FollowSubscription(subscription, now.subscription)
			} else {
				ed.Follow(name, now.queue)
			}
		}
		more = len(news) == spell
	}
}

// A dynamicObject is a queue, a subscription, or with neither one that has gone.
type dynamicObject struct {
	queue        *config.Queue
	subscription *config.Subscription
}

func (e *Engine) dynamicObject(name string) (now dynamicObject) {
	if subscription, found := topic.SubscriptionIn(name); found {
		if def, exists := e.state.Catalog.Subscriptions[subscription]; exists {
			now.subscription = &def
		}
	} else if q := e.queueNamed(name); q != nil {
		now.queue = new(q.Def)
	}
	return now
}

func (e *Engine) takeUnseen() map[string]dynamicObject {
	news := map[string]dynamicObject{}
	for name := range e.unseen {
		if len(news) == spell {
			return news
		}
		delete(e.unseen, name)
		news[name] = e.dynamicObject(name)
	}
	if len(news) > 0 {
		e.unseen = map[string]bool{} // since a map that was once large stays slow to go through
	}
	return news
}

// Held is the Locker to give for a lock that the caller holds already.
type Held struct{}

// Lock implements sync.Locker.
func (Held) Lock() {}

// Unlock implements sync.Locker.
func (Held) Unlock() {}
