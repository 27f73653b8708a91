package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// ErrStale says that programs or channels have overtaken a Plan. The caller undoes its edit, and makes it again.
var ErrStale = errors.New("the queues have changed during the command")

// Terms say how an edit is to be completed. The same Terms serve each attempt at it.
type Terms struct {
	// Purge names the queues that lose their messages in the same commit.
	Purge []string
	// Confined leaves alone the objects that are only kept, which an edit otherwise drops if it can.
	// It also leaves the last of the room for definitions to administrators.
	Confined bool
	// Committing, if set, may add operations to the commit. The catalog has been changed, and no session yet knows.
	Committing func(*Plan)

	// What gained messages during an earlier attempt is kept, so that traffic cannot put the edit off for ever.
	busyQueues, busyChannels []string
}

// A Plan is an edit that is complete and valid, and ready to commit.
type Plan struct {
	config.Review
	Change config.Change
	// Kept describes what has left the definitions and cannot go yet.
	Kept []string
	// Reroutes says that an address may lead elsewhere afterwards.
	Reroutes bool
	// Rebinds says that the definition of a kernel queue changes.
	Rebinds bool
	// Purged is set by Check, to how many messages there are on the queues to purge. It leaves out the empty.
	Purged map[string]int64

	ed            *Editor
	terms         *Terms
	former        *config.Catalog // what the change replaces or removes
	empty         bool
	change        state.Change // Change, with its text
	growth        int          // of the catalog's size
	gate          *config.Gate
	watched       []watchedQueue
	subscriptions []string        // that the edit has touched
	names         map[string]bool // of the queues on which it relies
	audience      audience
	fresh         []*queue // for the definitions that have none yet
	prefab        *prefab  // nil unless the change is large
}

// A watchedQueue holds messages, or could, and is to have another definition or, with nil, none.
type watchedQueue struct {
	*queue
	was  config.Queue // for use without the lock
	next *config.Queue
}

// Prepare completes the edit, keeps it from stranding any message, and checks it. It takes lock in short spells.
func (ed *Editor) Prepare(lock sync.Locker, terms *Terms) (*Plan, error) {
	p := &Plan{ed: ed, terms: terms, names: map[string]bool{}}
	if err := p.complete(lock); err != nil {
		return nil, err
	}
	var err error
	if p.Review, err = ed.Review(); err != nil {
		return nil, err
	}
	p.Change, p.former = ed.Change()
	// Both copies take the change as replay will read it.
	p.change = state.NewChange(p.Change)
	p.Change = p.change.Change
	p.empty = string(p.change.Text) == "{}"
	ed.Undo()
	ed.Apply(p.Change)
	p.gate = ed.Rights().Gate
	p.assess()
	return p, nil
}

func (p *Plan) complete(lock sync.Locker) error {
	ed := p.ed
	if !p.terms.Confined {
		ed.DropKept()
	}
	lock.Lock()
	_, err := ed.e.purgeable(p.terms.Purge)
	var channels []config.Channel
	if err == nil {
		channels, err = p.strandedChannels()
	}
	lock.Unlock()
	if err != nil {
		return err
	}
	for _, def := range channels {
		def.Source = config.Kept
		ed.Put(def)
	}
	ed.Imply()
	purge := map[string]bool{}
	for _, name := range p.terms.Purge {
		purge[name] = true
	}
	for names := range slices.Chunk(ed.TouchedQueues(), spell) {
		if err := p.survey(lock, names, purge); err != nil {
			return err
		}
	}
	if err := p.surveySubscriptions(lock, purge); err != nil {
		return err
	}
	p.keepNeeded(purge)
	for _, def := range channels {
		p.Kept = append(p.Kept, keptChannel(def.Name))
	}
	ed.DropStranded()
	lock.Lock()
	defer lock.Unlock()
	return p.checkName()
}

// strandedChannels returns those that the edit removes, and that have messages in doubt.
func (p *Plan) strandedChannels() (stranded []config.Channel, err error) {
	e := p.ed.e
	doubtful := config.Objects[config.Channel]{}
	for name, def := range e.state.Catalog.Channels {
		if e.channels.InDoubt(def) > 0 || slices.Contains(p.terms.busyChannels, name) {
			doubtful[name] = def
		}
	}
	for _, def := range doubtful.Sorted() {
		now, stays := p.ed.Channels[def.Name]
		switch {
		case !stays:
			stranded = append(stranded, def)
		case e.channels.InDoubt(def) > 0 && (now.Type != def.Type || now.Partner != def.Partner ||
			now.Serves() != def.Serves()):
			return nil, wire.Errorf(wire.InUse, "channel %s has %d messages in doubt: let it reconnect to %s "+
				"before changing its type, partner or transmission queue",
				def.Name, e.channels.InDoubt(def), def.Partner)
		}
	}
	return stranded, nil
}

// survey sees what the edit would do to the messages of some queues, and keeps those that it would strand.
func (p *Plan) survey(lock sync.Locker, names []string, purge map[string]bool) error {
	lock.Lock()
	defer lock.Unlock()
	for _, name := range names {
		p.names[name] = true
		w := watchedQueue{queue: p.ed.e.queueNamed(name)}
		if w.queue == nil {
			continue
		}
		w.was = w.Def
		if def, stays := p.ed.Queues[name]; stays {
			w.next = &def
		}
		stranded, err := p.judge(w, purge[name])
		if err != nil {
			return err
		}
		_, busy := slices.BinarySearch(p.terms.busyQueues, name)
		if stranded || busy && w.next == nil && !purge[name] {
			w.next = new(w.Def)
			w.next.Source = config.Kept
			p.ed.Put(*w.next)
			p.Kept = append(p.Kept, keptQueue(name, w.dependents()))
		}
		p.watched = append(p.watched, w)
	}
	return nil
}

// keepNeeded goes on keeping a queue that has been emptied, while a definition names it.
// Without it, that definition would fail every edit.
func (p *Plan) keepNeeded(purge map[string]bool) {
	for again := true; again; {
		again = false
		for i, w := range p.watched {
			name := w.was.Name
			if w.next != nil || w.was.Source != config.Kept || purge[name] || !p.ed.Needs(name) {
				continue
			}
			p.watched[i].next = &w.was
			p.ed.Put(w.was)
			p.Kept = append(p.Kept, fmt.Sprintf("queue %s is no longer defined, but is kept because a definition "+
				"names it: define it again, or name another", name))
			again = true
		}
	}
}

// judge refuses a definition that a queue's messages or handles rule out, and says whether it needs one.
func (p *Plan) judge(w watchedQueue, purged bool) (stranded bool, err error) {
	q, next := w.queue, w.next
	switch {
	case q.creator != nil && (next == nil || next.Source != config.Temporary):
		err = wire.Errorf(wire.InUse, "a program has a temporary queue named %s: "+
			"try again when it has closed that", q.Def.Name)
	case next == nil:
		return q.dependents() > 0 && !purged, nil
	case next.DeliveryMode != q.Def.DeliveryMode && slices.ContainsFunc(q.handles, (*handle).reads):
		err = wire.Errorf(wire.InUse, "queue %s is open to fetch or browse: "+
			"change its delivery_mode when those handles are closed", q.Def.Name)
	case q.kernel != nil && q.forwardsDifferently(*next):
		err = wire.Errorf(wire.NotEmpty, "queue %s has messages on their way in or out: "+
			"let them pass before changing which types it forwards", q.Def.Name)
	case p.changesKind(w) && q.dependents() > 0 && !purged:
		err = wire.Errorf(wire.NotEmpty, "queue %s holds %d messages: "+
			"empty it before changing its type, usage or key", q.Def.Name, q.dependents())
	}
	return false, err
}

func (p *Plan) changesKind(w watchedQueue) bool {
	if w.next.Type != w.Def.Type || w.next.Usage != w.Def.Usage {
		return true
	}
	return w.Def.Type == config.Kernel &&
		w.next.Locator(p.ed.Manager.Name) != w.Def.Locator(p.ed.e.state.Catalog.Manager.Name)
}

func (p *Plan) checkName() error {
	name, next := p.ed.e.state.Catalog.Manager.Name, p.ed.Manager.Name
	if name == "" || next == name || !p.ed.e.channels.HasPartners() {
		return nil
	}
	return config.Problems{{Text: fmt.Sprintf("this is manager %s, and partners know it by that name: "+
		"keep name = %[1]q, or use another directory for %s", name, next)}}
}

// assess works out all that Commit needs to know of the change.
func (p *Plan) assess() {
	change := p.Change
	undoing := config.NewCatalog().Diff(p.former)
	if change.Manager == nil {
		undoing.Manager = nil
	}
	p.growth = state.ShareOf(change) - state.ShareOf(undoing)
	p.Reroutes = change.Manager != nil
	for _, def := range undoing.Queues.Set {
		p.names[def.Name] = true
		p.Reroutes = p.Reroutes || !isPlain(def)
		p.Rebinds = p.Rebinds || def.Type == config.Kernel
	}
	for _, def := range change.Queues.Set {
		old, existed := p.former.Queues[def.Name]
		if def.Holds() && !old.Holds() {
			p.fresh = append(p.fresh, p.ed.e.watch(state.NewQueue(def)))
		}
		p.Reroutes = p.Reroutes || existed && !isPlain(def) || def.NamesManager() || def.Usage == config.Transmission
		p.Rebinds = p.Rebinds || def.Type == config.Kernel
	}
	p.Rebinds = p.Rebinds || change.Manager != nil && len(p.Kernel.Queues) > 0
	for _, g := range slices.Concat(undoing.Grants.Set, change.Grants.Set) {
		p.names[string(g.Queue)] = true
	}
	p.audience = audienceOf(p)
}

// isPlain reports whether no address leads through a queue, but only to it.
func isPlain(def config.Queue) bool { return def.Type == config.Local && def.Usage == config.Normal }

// Check is the part of Commit that changes nothing. The caller holds the lock.
func (p *Plan) Check() error {
	e := p.ed.e
	if !p.ed.trial && p.overtaken() {
		return ErrStale
	}
	purged, err := e.purgeable(p.terms.Purge)
	if err != nil {
		return err
	}
	p.Purged = make(map[string]int64, len(purged))
	for _, q := range purged {
		p.Purged[q.Def.Name] = q.Depth()
	}
	if err := p.checkMessages(purged); err != nil {
		return err
	}
	if err := p.checkName(); err != nil {
		return err
	}
	if p.Rebinds && e.env.CheckKernel != nil {
		return e.env.CheckKernel(p.Kernel)
	}
	return nil
}

// overtaken reports whether programs have made or deleted a queue on which the plan bears.
func (p *Plan) overtaken() bool {
	e := p.ed.e
	for name := range e.unseen {
		if p.names[name] {
			return true
		}
		if sub := e.dynamicObject(name).subscription; sub != nil && slices.Contains(p.Change.Users.Removed, sub.User) {
			return true
		}
		q := e.queueNamed(name)
		if q == nil {
			continue
		}
		_, lostBackouts := p.former.Queues[q.Def.BackoutQueue]
		_, lostCreator := slices.BinarySearch(p.Change.Users.Removed, q.Def.Creator)
		if lostBackouts || lostCreator {
			return true
		}
	}
	return false
}

func (p *Plan) checkMessages(purged map[index.QueueID]*queue) error {
	channels, err := p.strandedChannels()
	if err != nil {
		return err
	}
	queues, err := p.strandedSubscriptions()
	if err != nil {
		return err
	}
	for _, w := range p.watched {
		stranded, err := p.judge(w, purged[w.ID] != nil)
		if err != nil {
			return err
		}
		if stranded {
			queues = append(queues, w.Def.Name)
		}
	}
	if len(channels)+len(queues) == 0 {
		return nil
	}
	for _, def := range channels {
		p.terms.busyChannels = append(p.terms.busyChannels, def.Name)
	}
	p.terms.busyQueues = append(p.terms.busyQueues, queues...)
	slices.Sort(p.terms.busyQueues)
	return ErrStale
}

// Commit makes the change, whole or not at all. The caller holds the lock, and then has the editor Keep or Undo.
func (p *Plan) Commit() error {
	e := p.ed.e
	if err := p.Check(); err != nil {
		return err
	}
	if p.empty && len(p.Purged) == 0 {
		return nil
	}
	if err := p.makeRoom(); err != nil {
		return err
	}
	p.audience.addUsersOf(p.watched)
	reach := e.topics.Reach(p.Change)
	for _, name := range slices.Sorted(maps.Keys(p.Purged)) {
		e.purgeWithDefinition(e.queueNamed(name))
	}
	if p.prefab != nil {
		p.prefab.install(e, p.change)
	} else {
		e.redefine(p.change)
	}
	e.rights.Gate = p.gate
	for _, q := range p.fresh {
		e.state.AddQueue(q.Queue)
	}
	e.routing++
	e.topics.Follow(p.Change.Subscriptions, reach)
	if len(p.Change.Channels.Removed)+len(p.Change.Channels.Set) > 0 {
		e.channels.DropOrphanedPartials()
	}
	if p.terms.Committing != nil {
		p.terms.Committing(p)
	}
	if p.prefab != nil {
		p.prefab.commit(e)
	} else {
		e.queues.Commit()
	}
	e.followDefinitions(p)
	return nil
}

// Reversal returns the change that would undo the plan's.
func (p *Plan) Reversal() config.Change {
	changed := config.NewCatalog()
	changed.Manager = p.former.Manager
	changed.Apply(p.Change)
	return changed.Diff(p.former)
}

func (p *Plan) objectsSet() int {
	c := &p.Change
	return len(c.Queues.Set) + len(c.Channels.Set) + len(c.Listeners.Set) + len(c.Users.Set) + len(c.Groups.Set) +
		len(c.Grants.Set) + len(c.Records.Set) + len(c.Subscriptions.Set) + len(c.Processes.Set)
}

func (p *Plan) makeRoom() error {
	e := p.ed.e
	size := e.queues.CatalogSize + p.growth
	if size > maxCatalogSize {
		text := fmt.Sprintf("the definitions take over %d MiB: define fewer objects", maxCatalogSize>>20)
		return config.Problems{{Text: text}}
	}
	if p.terms.Confined && p.objectsSet() > p.former.Len() && (size > maxConfinedCatalog || p.ed.NearlyFull()) {
		return wire.Errorf(wire.TooManyHandles, "the definitions are nearly at their limit, "+
			"and only an administrator may add to them: revoke some grants")
	}
	e.queues.SetLimits(p.ed.Catalog, size)
	if len(p.change.Text) > smallChange || p.objectsSet() > p.former.Len() && p.Change.Manager == nil {
		if err := e.queues.ReserveDisk(len(p.change.Text)); err != nil {
			e.queues.UpdateLimits()
			return err
		}
	}
	e.queues.CatalogSize = size
	return nil
}
