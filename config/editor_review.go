package config

import (
	"cmp"
	"slices"

	"github.com/bargemq/barge/config/internal/sets"
)

// A Review is what an Editor has found of a valid edit.
type Review struct {
	// Warnings are those of the catalog that it did not have before.
	Warnings []string
	// Kernel has every kernel queue if the edit bears on any, and is otherwise nil.
	Kernel *Catalog
	// Processes says that a channel or a listener may have to run otherwise.
	Processes bool
}

// Review finds what Validate and Warnings would, by having them look only at the objects on which the edit bears.
func (ed *Editor) Review() (review Review, err error) {
	changed := ed.changed()
	scope := ed.scopeOf(changed)
	part := ed.excerpt(scope)
	if err := ed.validate(part, len(ed.Queues)-ed.dynamic); err != nil {
		return review, err
	}
	review.Processes = scope == nil || len(part.Channels)+len(part.Listeners) > 0 ||
		slices.ContainsFunc(changed, ed.bearsOnProcesses)
	if scope == nil || slices.ContainsFunc(changed, ed.wasKernel) || len(part.KernelQueues()) > 0 {
		review.Kernel = &Catalog{Manager: ed.Manager, Queues: part.KernelQueues()}
	}
	review.Warnings = ed.warnings(part, ed.Rights())
	if len(review.Warnings) > 0 {
		known := ed.formerWarnings(scope)
		review.Warnings = slices.DeleteFunc(review.Warnings, func(warning string) bool { return known[warning] })
	}
	return review, nil
}

// NearlyFull reports whether the catalog has nine tenths of the objects that it may.
func (ed *Editor) NearlyFull() bool { return ed.counted(len(ed.Queues)-ed.dynamic) > maxObjects/10*9 }

// KernelQueues returns the queues of that type.
func (c *Catalog) KernelQueues() Objects[Queue] {
	queues := Objects[Queue]{}
	for name, q := range c.Queues {
		if q.Type == Kernel {
			queues[name] = q
		}
	}
	return queues
}

func (ed *Editor) wasKernel(s slot) bool {
	q, _ := ed.before[s].(Queue)
	return q.Type == Kernel
}

// bearsOnProcesses covers what Gate.Channel reads, besides whether a user may put anywhere.
func (ed *Editor) bearsOnProcesses(s slot) bool {
	if s.kind == grantKind {
		return len(ed.Channels) > 0 && len(ed.Rights().Gate.policy.Rules) > 0
	}
	return s.kind != queueKind && s.kind != userKind && s.kind != subscriptionKind && s.kind != processKind
}

func (ed *Editor) formerWarnings(scope sets.Set[slot]) sets.Set[string] {
	change, _ := ed.Change()
	replaced := ed.replaced
	ed.Undo()
	known := sets.Set[string]{}
	for _, warning := range ed.warnings(ed.excerpt(scope), ed.Rights()) {
		known[warning] = true
	}
	ed.Apply(change)
	ed.replaced = replaced
	return known
}

// excerpt takes nil for everything.
func (ed *Editor) excerpt(scope sets.Set[slot]) *Catalog {
	if scope == nil {
		return ed.Catalog
	}
	part := NewCatalog()
	for s := range scope {
		part.write(s, ed.at(s))
	}
	return part
}

// scopeOf returns the objects whose problems or warnings may differ after a change, or nil for all. It
// must follow every reference that the validator and the warnings do, the other way.
func (ed *Editor) scopeOf(changed []slot) sets.Set[slot] {
	if ed.replaced || ed.Manager != ed.manager {
		return nil
	}
	scope := sets.Set[slot]{}
	chained, upstream := sets.Set[string]{}, sets.Set[string]{}
	var allChannels, allListeners bool
	for _, s := range changed {
		scope[s] = true
		switch s.kind {
		case queueKind:
			ed.addReferrers(scope, s.key)
			ed.addBackoutChain(scope, chained, s.key)
			ed.addCopiers(scope, upstream, s.key)
			addAll(scope, subscriptionKind, ed.feeders[s.key])
			allChannels = allChannels || ed.needs[need{s.key, bySender}] > 0
		case subscriptionKind:
		case processKind:
			ed.addReferrers(scope, s.key)
		case userKind:
			scope[slot{groupKind, s.key}] = true
		case groupKind:
			for group := range ed.rights.index.GroupsOf(s.key) {
				scope[slot{groupKind, group}] = true
			}
			allChannels = true
		case grantKind:
			allChannels = allChannels || ed.mayTurnDelivery(s, len(changed))
		case listenerKind:
			allChannels, allListeners = true, true
		default:
			allChannels = true
		}
	}
	if len(upstream) > 0 { // a loop through the dead-letter queue need not name it, so referrers would miss that
		ed.addCopiersAfter(scope, sets.Set[string]{}, ed.Queues[ed.Manager.DeadLetterQueue])
	}
	if allChannels {
		addAll(scope, channelKind, ed.Channels)
	}
	if allListeners {
		addAll(scope, listenerKind, ed.Listeners)
	}
	if slices.ContainsFunc(changed, ed.wasKernel) || ed.hasKernel(scope) {
		addAll(scope, queueKind, ed.kernel)
	}
	return scope
}

func addAll[T any](scope sets.Set[slot], kind string, keys map[string]T) {
	for key := range keys {
		scope[slot{kind, key}] = true
	}
}

func (ed *Editor) hasKernel(scope sets.Set[slot]) bool {
	for s := range scope {
		if s.kind == queueKind && ed.kernel[s.key] {
			return true
		}
	}
	return false
}

// references returns the names of the queues, managers and process that q leads to.
func (q Queue) references() []string {
	to, _ := ParseDestination(q.Target) // a bad one leads nowhere
	forward, _ := ParseDestination(q.Forward)
	copies, _ := ParseAddress(q.CopyTo)
	names := []string{
		q.TransmissionQueue, q.RemoteManager, q.BackoutQueue, to.Queue, to.Manager, forward.Queue, forward.Manager,
		q.RemoteQueue, copies.Queue, copies.Manager, q.InitiationQueue, q.Process,
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// addReferrers adds the queues that name a queue, and those that do so through an alias.
func (ed *Editor) addReferrers(scope sets.Set[slot], name string) {
	for referrer := range ed.referrers[name] {
		scope[slot{queueKind, referrer}] = true
		if ed.Queues[referrer].Type == Alias {
			addAll(scope, queueKind, ed.referrers[referrer])
		}
	}
}

// addCopiers adds the queues whose copies could come to a name, through however many others.
func (ed *Editor) addCopiers(scope sets.Set[slot], visited sets.Set[string], name string) {
	if visited[name] {
		return
	}
	visited[name] = true
	for referrer := range ed.referrers[name] {
		q := ed.Queues[referrer]
		if q.CopyTo != "" {
			scope[slot{queueKind, referrer}] = true
		}
		if q.CopyTo != "" || q.Type != Local || q.BackoutThreshold > 0 {
			ed.addCopiers(scope, visited, referrer)
		}
	}
}

// addCopiersAfter adds q and the queues that its messages could come to, if they copy.
func (ed *Editor) addCopiersAfter(scope sets.Set[slot], visited sets.Set[string], q Queue) {
	if q.Name == "" || visited[q.Name] {
		return
	}
	visited[q.Name] = true
	if q.CopyTo != "" {
		scope[slot{queueKind, q.Name}] = true
	}
	ed.addCopiersAfter(scope, visited, ed.nextAfter(q))
	ed.addCopiersAfter(scope, visited, ed.backoutsOf(q))
}

// addBackoutChain adds the queues through which a queue's backouts could come round to it.
func (ed *Editor) addBackoutChain(scope sets.Set[slot], chained sets.Set[string], name string) {
	for !chained[name] && ed.Queues[name].BackoutThreshold > 0 {
		chained[name] = true
		scope[slot{queueKind, name}] = true
		name = cmp.Or(ed.Queues[name].BackoutQueue, ed.Manager.DeadLetterQueue)
	}
}

// mayTurnDelivery reports whether a grant, as one of some changes, may decide whether its grantee can put anywhere.
func (ed *Editor) mayTurnDelivery(s slot, changes int) bool {
	old, _ := ed.before[s].(Grant)
	now := ed.Grants[s.key]
	if !slices.Contains(old.Privileges, Deliver) && !slices.Contains(now.Privileges, Deliver) {
		return false
	}
	return ed.rights.index.Deliveries(cmp.Or(now.Who, old.Who)) <= changes
}
