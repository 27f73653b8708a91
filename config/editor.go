package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/bargemq/barge/config/internal/sets"
)

// An Editor holds a valid catalog, and makes an edit of it cost in proportion to what that changes.
//
// An edit is all that is done between one Keep or Undo and the next. It may assign to Manager, and
// must write all else through Put, Remove and the methods that use them. Declare and CarryOut write
// to the maps themselves, so they are for a Clone, which Replace then takes.
type Editor struct {
	*Catalog

	// The edit so far.
	manager  Manager         // as it was
	before   map[slot]object // nil where there was nothing
	replaced bool

	// Indexes, which every write keeps up.
	rights    *Rights
	staleGate bool
	needs     needs
	referrers sets.Multimap[string, string] // queues, by each queue or manager that they name
	feeders   sets.Multimap[string, string] // subscriptions, by the queue that they feed
	kept      sets.Set[slot]
	kernel    sets.Set[string]
	dynamic   int
	unsettled sets.Set[string] // the queues that Imply or Presume may have to make or drop
}

// NewEditor takes c over.
func NewEditor(c *Catalog) *Editor {
	ed := &Editor{
		Catalog:   c,
		manager:   c.Manager,
		before:    map[slot]object{},
		rights:    c.Rights(),
		needs:     needs{},
		referrers: sets.Multimap[string, string]{},
		feeders:   sets.Multimap[string, string]{},
		kept:      sets.Set[slot]{},
		kernel:    sets.Set[string]{},
		unsettled: sets.Set[string]{},
	}
	for _, q := range c.Queues {
		ed.indexQueue(q, +1)
	}
	for _, channel := range c.Channels {
		ed.indexChannel(channel, +1)
	}
	for _, s := range c.Subscriptions {
		ed.indexSubscription(s, +1)
	}
	c.editor = ed
	return ed
}

func (ed *Editor) note(s slot, old, def object) {
	if _, noted := ed.before[s]; !noted {
		ed.before[s] = old
	}
	ed.index(old, -1)
	ed.index(def, +1)
	ed.rights.replace(old, def)
}

// index counts def in, or with -1 out.
func (ed *Editor) index(def object, sign int) {
	switch def := def.(type) {
	case Queue:
		ed.indexQueue(def, sign)
	case Channel:
		ed.indexChannel(def, sign)
	case Subscription:
		ed.indexSubscription(def, sign)
	case Record:
		ed.staleGate = true
	}
}

func (ed *Editor) indexQueue(q Queue, sign int) {
	ed.unsettled[q.Name] = true
	ed.indexNeeds(q.needs(), sign)
	for _, name := range q.references() {
		if sign > 0 {
			ed.referrers.Add(name, q.Name)
		} else {
			ed.referrers.Remove(name, q.Name)
		}
	}
	ed.kept.Mark(slot{queueKind, q.Name}, sign > 0 && q.Source == Kept)
	ed.kernel.Mark(q.Name, sign > 0 && q.Type == Kernel)
	if q.IsDynamic() {
		ed.dynamic += sign
	}
}

func (ed *Editor) indexChannel(c Channel, sign int) {
	ed.indexNeeds(c.needs(), sign)
	ed.kept.Mark(slot{channelKind, c.Name}, sign > 0 && c.Source == Kept)
}

func (ed *Editor) indexSubscription(s Subscription, sign int) {
	ed.kept.Mark(slot{subscriptionKind, s.Name}, sign > 0 && s.Source == Kept)
	switch queue := s.fedQueue(); {
	case queue == "":
	case sign > 0:
		ed.feeders.Add(queue, s.Name)
	default:
		ed.feeders.Remove(queue, s.Name)
	}
}

func (ed *Editor) indexNeeds(all []need, sign int) {
	ed.needs.count(all, sign)
	for _, n := range all {
		ed.unsettled[n.queue] = true
	}
}

// Rights returns those of the catalog as it is now. They change with it.
func (ed *Editor) Rights() *Rights {
	if ed.staleGate {
		ed.rights.Gate = NewGate(ed.Records.Sorted())
		ed.staleGate = false
	}
	return ed.rights
}

// Replace makes the catalog like next. All of it is then checked, and not only what has changed.
func (ed *Editor) Replace(next *Catalog) {
	ed.Apply(ed.Diff(next))
	ed.replaced = true
}

// Follow records that a program has made a dynamic queue or, with nil, deleted one. It is for between edits.
func (ed *Editor) Follow(name string, now *Queue) {
	for _, g := range ed.rights.GrantsOn(name) {
		if g.GoesWithQueue() {
			ed.Remove(g)
		}
	}
	if now == nil {
		ed.Remove(Queue{Name: name})
	} else {
		ed.Put(*now)
	}
	clear(ed.before)
}

// FollowSubscription is Follow for a subscription.
func (ed *Editor) FollowSubscription(name string, now *Subscription) {
	if now == nil {
		ed.Remove(Subscription{Name: name})
	} else {
		ed.Put(*now)
	}
	clear(ed.before)
}

// DropKept removes what was kept only for the sake of messages.
func (ed *Editor) DropKept() {
	for s := range ed.kept {
		ed.write(s, nil)
	}
}

// DropStranded takes from dynamic queues the creators, and from the catalog the grants, that the edit has stranded.
func (ed *Editor) DropStranded() {
	goneUsers := Objects[User]{}
	queues := sets.Set[string]{}
	for s, old := range ed.before {
		switch s.kind {
		case userKind:
			if old != nil && ed.at(s) == nil {
				goneUsers[s.key] = old.(User)
			}
		case queueKind:
			queues[s.key] = true
		case grantKind:
			queues[string(ed.Grants[s.key].Queue)] = true
		}
	}
	if len(goneUsers) > 0 {
		ed.Disown(&Catalog{Users: goneUsers})
	}
	for name := range queues {
		for _, g := range ed.rights.GrantsOn(name) {
			if ed.strands(g) {
				ed.Remove(g)
			}
		}
	}
}

// changed returns in order the slots whose objects the edit has changed.
func (ed *Editor) changed() (slots []slot) {
	for s, old := range ed.before {
		if !reflect.DeepEqual(old, ed.at(s)) {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.key, b.key) })
	return slots
}

// Change returns what the edit has changed, and a catalog of the objects that it has thereby replaced or removed.
func (ed *Editor) Change() (change Change, former *Catalog) {
	former, now := NewCatalog(), NewCatalog()
	former.Manager, now.Manager = ed.manager, ed.Manager
	for s, old := range ed.before {
		def := ed.at(s)
		if !reflect.DeepEqual(old, def) {
			former.write(s, old)
			now.write(s, def)
		}
	}
	return former.Diff(now), former
}

// HasKernelQueues reports whether any queue is one.
func (ed *Editor) HasKernelQueues() bool { return len(ed.kernel) > 0 }

// TouchedQueues returns in order the names that the edit has written to, and those
// of the kernel queues if it has renamed the manager, from whose name their keys derive.
func (ed *Editor) TouchedQueues() []string {
	names := sets.Set[string]{}
	for s := range ed.before {
		if s.kind == queueKind {
			names[s.key] = true
		}
	}
	if ed.Manager.Name != ed.manager.Name {
		maps.Copy(names, ed.kernel)
	}
	return slices.Sorted(maps.Keys(names))
}

// TouchedSubscriptions returns in order the names that the edit has written to. It first removes
// the subscriptions of the users that the edit has removed, so that none waits for the next to have that name.
func (ed *Editor) TouchedSubscriptions() []string {
	names, goneUsers := sets.Set[string]{}, sets.Set[string]{}
	for s, old := range ed.before {
		names.Mark(s.key, names[s.key] || s.kind == subscriptionKind)
		goneUsers.Mark(s.key, goneUsers[s.key] || s.kind == userKind && old != nil && ed.at(s) == nil)
	}
	if len(goneUsers) > 0 {
		for name, s := range ed.Subscriptions {
			if goneUsers[s.User] && s.Source != FromFile {
				ed.Remove(s)
				names[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Keep ends the edit, which must have called Imply.
func (ed *Editor) Keep() {
	ed.unsettled = sets.Set[string]{}
	ed.end()
}

// Undo ends the edit, and leaves the catalog as it was.
func (ed *Editor) Undo() {
	for s, old := range ed.before {
		ed.write(s, old)
	}
	ed.Manager = ed.manager
	ed.end()
}

func (ed *Editor) end() {
	ed.manager = ed.Manager
	ed.before = map[slot]object{} // since a map that was once large stays slow to go through
	ed.replaced = false
}

// Needs reports whether the manager or a queue names a queue as one that it cannot do without.
func (ed *Editor) Needs(name string) bool { return ed.usageNeeded(ed.needs, name) != "" }
