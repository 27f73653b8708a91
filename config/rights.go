package config

import (
	"slices"
	"strings"
)

// Rights answers questions about a catalog's grants, as they were when it was made or last followed a change.
type Rights struct {
	Gate     *Gate
	holdings map[string]*holdings      // by grantee
	grantees multimap[Pattern, string] // by what is granted
	groups   multimap[string, string]  // by member

	users, named set[string] // defined as users, and as groups
}

type set[T comparable] map[T]bool

func (s set[T]) mark(item T, in bool) {
	if in {
		s[item] = true
	} else {
		delete(s, item)
	}
}

// A multimap has no empty sets.
type multimap[K, V comparable] map[K]set[V]

func (m multimap[K, V]) add(key K, value V) {
	if m[key] == nil {
		m[key] = set[V]{}
	}
	m[key][value] = true
}

func (m multimap[K, V]) remove(key K, value V) {
	delete(m[key], value)
	if len(m[key]) == 0 {
		delete(m, key)
	}
}

// holdings are one grantee's grants.
type holdings struct {
	exact, wild map[Pattern]*Grant
	// deliveries counts those that give Deliver, and do not go with a dynamic queue.
	deliveries int
}

func (h *holdings) like(queue Pattern) map[Pattern]*Grant {
	if strings.ContainsAny(string(queue), "*?") {
		return h.wild
	}
	return h.exact
}

// Rights indexes the grants.
func (c *Catalog) Rights() *Rights {
	r := &Rights{
		Gate:     NewGate(c.Records.Sorted()),
		holdings: map[string]*holdings{},
		grantees: multimap[Pattern, string]{},
		groups:   multimap[string, string]{},
		users:    set[string]{},
		named:    set[string]{},
	}
	for _, g := range c.Grants {
		r.addGrant(g)
	}
	for _, g := range c.Groups {
		r.addGroup(g)
	}
	for name := range c.Users {
		r.users[name] = true
	}
	return r
}

func (g Grant) givesLastingDelivery() bool {
	return !g.GoesWithQueue() && slices.Contains(g.Privileges, Deliver)
}

func (r *Rights) addGrant(g Grant) {
	h := r.holdings[g.Who]
	if h == nil {
		h = &holdings{exact: map[Pattern]*Grant{}, wild: map[Pattern]*Grant{}}
		r.holdings[g.Who] = h
	}
	h.like(g.Queue)[g.Queue] = &g
	if g.givesLastingDelivery() {
		h.deliveries++
	}
	r.grantees.add(g.Queue, g.Who)
}

func (r *Rights) addGroup(g Group) {
	r.named[g.Name] = true
	for _, member := range g.Members {
		r.groups.add(member, g.Name)
	}
}

func (r *Rights) removeGrant(g Grant) {
	h := r.holdings[g.Who]
	delete(h.like(g.Queue), g.Queue)
	if g.givesLastingDelivery() {
		h.deliveries--
	}
	if len(h.exact)+len(h.wild) == 0 {
		delete(r.holdings, g.Who)
	}
	r.grantees.remove(g.Queue, g.Who)
}

// replace takes nil for what is not there. It leaves the Gate as it is.
func (r *Rights) replace(old, def object) {
	switch old := old.(type) {
	case Grant:
		r.removeGrant(old)
	case User:
		delete(r.users, old.Name)
	case Group:
		delete(r.named, old.Name)
		for _, member := range old.Members {
			r.groups.remove(member, old.Name)
		}
	}
	switch def := def.(type) {
	case Grant:
		r.addGrant(def)
	case User:
		r.users[def.Name] = true
	case Group:
		r.addGroup(def)
	}
}

// Follow is for the Rights of c, just before change is applied to that. It leaves the Gate as it is.
func (r *Rights) Follow(c *Catalog, change Change) {
	follow(r, c.Users, change.Users)
	follow(r, c.Groups, change.Groups)
	follow(r, c.Grants, change.Grants)
}

func follow[T object](r *Rights, before Objects[T], delta Delta[T]) {
	for _, key := range delta.Removed {
		r.replace(before.get(key), nil)
	}
	for _, def := range delta.Set {
		r.replace(before.get(def.key()), def)
	}
}

// GrantsOn returns the grants that spell out a queue's name, in order of grantee.
func (r *Rights) GrantsOn(queue string) (grants []Grant) {
	pattern := Pattern(queue)
	for who := range r.grantees[pattern] {
		grants = append(grants, *r.holdings[who].like(pattern)[pattern])
	}
	slices.SortFunc(grants, func(a, b Grant) int { return strings.Compare(a.Who, b.Who) })
	return grants
}

// Among reports whether a user, one of its groups or everyone is among some grantees.
func (r *Rights) Among(user string, systemGroups []string, grantees map[string]bool) bool {
	return r.anyGrantee(user, systemGroups, func(who string) bool { return grantees[who] })
}

// Names reports whether any grant spells out a queue's name.
func (r *Rights) Names(queue string) bool { return r.grantees[Pattern(queue)] != nil }

// Any reports whether any grant to a user, or to its groups or everyone, passes a
// test. A name that is defined as a user is no group, and the other way round.
func (r *Rights) Any(user string, systemGroups []string, passes func(Grant) bool) bool {
	return r.anyHoldings(user, systemGroups, func(h *holdings) bool {
		for _, grants := range []map[Pattern]*Grant{h.wild, h.exact} {
			for _, g := range grants {
				if passes(*g) {
					return true
				}
			}
		}
		return false
	})
}

// Administers reports whether a user has been granted a privilege on the manager.
func (r *Rights) Administers(user string, systemGroups []string, privilege Privilege) bool {
	return r.anyHoldings(user, systemGroups, func(h *holdings) bool {
		g := h.exact[""]
		return g != nil && slices.Contains(g.Privileges, privilege)
	})
}

// delivers leaves out the grants on dynamic queues, which programs can make.
func (r *Rights) delivers(user string) bool {
	return r.anyHoldings(user, nil, func(h *holdings) bool { return h.deliveries > 0 })
}

// Allows reports whether a user has a privilege on an address. Where a grantee has
// profiles that fit, the most specific hides the others, and its wildcard grants too.
func (r *Rights) Allows(user string, systemGroups []string, privilege Privilege, address Address) bool {
	return r.anyHoldings(user, systemGroups, func(h *holdings) bool { return h.allow(privilege, address) })
}

func (h *holdings) allow(privilege Privilege, address Address) bool {
	var profile *Grant
	if g := h.exact[Pattern(address.String())]; g != nil && g.Covers(address) {
		if g.Profile {
			profile = g
		} else if slices.Contains(g.Privileges, privilege) {
			return true
		}
	}
	wild := false
	for _, g := range h.wild {
		gives := slices.Contains(g.Privileges, privilege)
		switch {
		case !gives && !g.Profile || !g.Covers(address):
		case !g.Profile:
			wild = true
		case profile == nil || bySpecificity(string(g.Queue), string(profile.Queue)) < 0:
			profile = g
		}
	}
	if profile != nil {
		return slices.Contains(profile.Privileges, privilege)
	}
	return wild
}

func (r *Rights) anyHoldings(user string, systemGroups []string, passes func(*holdings) bool) bool {
	return r.anyGrantee(user, systemGroups, func(who string) bool {
		h := r.holdings[who]
		return h != nil && passes(h)
	})
}

func (r *Rights) anyGrantee(user string, systemGroups []string, has func(who string) bool) bool {
	if has(Anonymous) || !r.named[user] && has(user) {
		return true
	}
	for group := range r.groups[user] {
		if has(group) {
			return true
		}
	}
	return slices.ContainsFunc(systemGroups, func(group string) bool { return !r.users[group] && has(group) })
}
