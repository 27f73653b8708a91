package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/internal/topic"
)

// follow returns where a put to an address ends up, as qmgr routes it: through an alias, a remote
// queue and a manager's alias. If that is here, the queue may yet be undefined, or hold nothing.
func (c *Catalog) follow(a Address) (to Address, here bool) {
	alias := c.Queues[a.Manager]
	if alias.NamesManager() && alias.TransmissionQueue == "" && alias.RemoteManager == c.Manager.Name {
		a.Manager = ""
	}
	a = c.unalias(a)
	var way string
	remote := c.Queues[a.Queue]
	if remote.Type == Remote && c.isHere(a) {
		if remote.NamesManager() {
			return a, true
		}
		a, way = Address{remote.RemoteQueue, remote.RemoteManager}, remote.TransmissionQueue
	}
	alias = c.Queues[a.Manager]
	if alias.NamesManager() && way == "" {
		a.Manager, way = alias.RemoteManager, alias.TransmissionQueue
	}
	return a, c.isHere(Address{Manager: cmp.Or(way, a.Manager)})
}

// nextAfter returns the queue here to which q copies or forwards, or the zero one.
func (c *Catalog) nextAfter(q Queue) Queue {
	if q.CopyTo == "" && q.Forward == "" {
		return Queue{}
	}
	address, err := ParseAddress(cmp.Or(q.CopyTo, q.Forward))
	to, here := c.follow(address)
	if err != nil || !here || !c.Queues[to.Queue].Holds() {
		return Queue{}
	}
	return c.Queues[to.Queue]
}

// backoutsOf returns the queue to which q moves what keeps being backed out, or the zero one.
func (c *Catalog) backoutsOf(q Queue) Queue {
	if q.BackoutThreshold == 0 {
		return Queue{}
	}
	return c.Queues[cmp.Or(q.BackoutQueue, c.Manager.DeadLetterQueue)]
}

// copyTarget checks what q's copy_to leads to.
func (v *validator) copyTarget(q Queue) {
	address, err := ParseAddress(q.CopyTo)
	if err != nil {
		return // unset, or reported already
	}
	to, here := v.catalog.follow(address)
	if _, isTopic := topic.In(to.Queue); isTopic || v.catalog.MeansMany(to.Manager) {
		v.refuse(true, "copy_to", "leads to a topic or to many sites: copy to one queue")
		return
	}
	if !here {
		return
	}
	subject := "queue " + to.Queue
	if to.Queue != address.Queue {
		subject = fmt.Sprintf("%s leads to queue %s, which", q.CopyTo, to.Queue)
	}
	refuse := func(format string, args ...any) {
		v.refuse(true, "copy_to", subject+" "+fmt.Sprintf(format, args...))
	}
	target, defined := v.catalog.Queues[to.Queue]
	switch {
	case !defined || target.Source == Kept:
		refuse("would not be defined: define or keep it, or name its manager as in %s@HQ", to.Queue)
	case target.NamesManager() || target.Usage == Transmission:
		refuse("is the way to another manager: copy to QUEUE@%s", to.Queue)
	case !target.Holds():
		refuse("has type = %q, and holds nothing itself: copy to a local queue", target.Type)
	case target.IsDynamic():
		refuse("was made by a program: delete it, and define it with `barge queue define %s`", to.Queue)
	default:
		v.copyChain(q)
		v.copyLoop(q)
	}
}

// copyChain refuses too long a chain that starts at q. A message that is forwarded starts a new one.
func (v *validator) copyChain(q Queue) {
	var chain []Queue
	for at := q; at.CopyTo != "" && len(chain) <= MaxCopies; at = v.catalog.nextAfter(at) {
		if slices.ContainsFunc(chain, func(earlier Queue) bool { return earlier.Name == at.Name }) {
			return // a loop, which is reported at its members
		}
		chain = append(chain, at)
	}
	if len(chain) > MaxCopies {
		v.check("copy_to", fmt.Errorf("would make more than %d copies of a message, from %s and on: shorten the chain",
			MaxCopies, describePath(chain)))
	}
}

// A loopSearch looks for a way by which a queue's copies come back to it.
type loopSearch struct {
	*Catalog
	path []Queue // from that queue
	seen sets.Set[string]
}

// comesBackFrom leaves the loop in path, if there is one.
func (s *loopSearch) comesBackFrom(q Queue) bool {
	if q.Name == s.path[0].Name {
		return someTypePasses(s.path)
	}
	if q.Name == "" || s.seen[q.Name] {
		return false
	}
	s.seen[q.Name] = true
	s.path = append(s.path, q)
	if s.comesBackFrom(s.nextAfter(q)) || s.comesBackFrom(s.backoutsOf(q)) {
		return true
	}
	s.path = s.path[:len(s.path)-1]
	return false
}

// copyLoop counts backouts too, since a message that always fails would be copied back without end.
func (v *validator) copyLoop(q Queue) {
	search := loopSearch{v.catalog, []Queue{q}, sets.Set[string]{}}
	if !search.comesBackFrom(v.catalog.nextAfter(q)) {
		return
	}
	loop := append(slices.Clone(search.path), q)
	remedy := "end it at one of those"
	for i, at := range search.path {
		if v.catalog.nextAfter(at).Name != loop[i+1].Name {
			remedy = fmt.Sprintf("copy elsewhere, or give %s another backout_queue", at.Name)
		}
	}
	v.check("copy_to", fmt.Errorf("messages would go round a loop, %s: %s", describePath(loop), remedy))
}

// someTypePasses reports whether there is a type of message that every kernel queue on a path forwards.
func someTypePasses(path []Queue) bool {
	candidates := []int64{1}
	for _, q := range path {
		candidates = append(append(candidates, q.ForwardExcept+1), q.ForwardTypes...)
	}
	return slices.ContainsFunc(candidates, func(mtype int64) bool {
		return !slices.ContainsFunc(path, func(q Queue) bool { return q.Type == Kernel && !q.Forwards(mtype) })
	})
}

func describePath(path []Queue) string {
	names := make([]string, len(path))
	for i, q := range path {
		names[i] = q.Name
	}
	return strings.Join(names, " to ")
}
