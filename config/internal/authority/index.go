package authority

import (
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/profile"
	"github.com/bargemq/barge/config/internal/sets"
	"github.com/bargemq/barge/internal/topic"
)

// An Index holds rules, each beside the definition D that it was made from.
// A grantee has at most one rule for each text of a scope.
type Index[D any] struct {
	byGrantee map[string]*ruleSet[D]
	grantees  sets.Multimap[string, string] // by the text of a scope
	groupsOf  sets.Multimap[string, string] // by member

	// A name that is defined as a user is no group, and the other way round.
	users, groups sets.Set[string]

	topicObjects sets.Multimap[string, string] // by their topics
}

// A ruleSet is one grantee's rules, by the text of their scopes.
type ruleSet[D any] struct {
	exact, wild map[string]*entry[D]
	deliveries  int // how many give lasting delivery

	onTopicObjects map[string]*entry[D]
}

type entry[D any] struct {
	Rule
	definition D
}

// NewIndex returns an index with nothing in it.
func NewIndex[D any]() Index[D] {
	return Index[D]{
		byGrantee: map[string]*ruleSet[D]{},
		grantees:  sets.Multimap[string, string]{},
		groupsOf:  sets.Multimap[string, string]{},
		users:     sets.Set[string]{},
		groups:    sets.Set[string]{},

		topicObjects: sets.Multimap[string, string]{},
	}
}

func (s *ruleSet[D]) mapFor(scope string) map[string]*entry[D] {
	if _, onObjects := topic.ObjectIn(scope); onObjects {
		if s.onTopicObjects == nil {
			s.onTopicObjects = map[string]*entry[D]{}
		}
		return s.onTopicObjects
	}
	if _, isTopic := topic.In(scope); isTopic || strings.ContainsAny(scope, "*?") {
		return s.wild
	}
	return s.exact
}

// Add needs any earlier rule for that grantee and scope to have been removed.
func (x *Index[D]) Add(rule Rule, definition D) {
	s := x.byGrantee[rule.Who]
	if s == nil {
		s = &ruleSet[D]{exact: map[string]*entry[D]{}, wild: map[string]*entry[D]{}}
		x.byGrantee[rule.Who] = s
	}
	scope := rule.Scope.text
	s.mapFor(scope)[scope] = &entry[D]{rule, definition}
	if rule.givesLastingDelivery() {
		s.deliveries++
	}
	x.grantees.Add(scope, rule.Who)
}

// Remove takes a rule that has been added.
func (x *Index[D]) Remove(rule Rule) {
	s := x.byGrantee[rule.Who]
	scope := rule.Scope.text
	delete(s.mapFor(scope), scope)
	if rule.givesLastingDelivery() {
		s.deliveries--
	}
	if len(s.exact)+len(s.wild)+len(s.onTopicObjects) == 0 {
		delete(x.byGrantee, rule.Who)
	}
	x.grantees.Remove(scope, rule.Who)
}

// AddUser notes that a name is defined as a user.
func (x *Index[D]) AddUser(name string) { x.users[name] = true }

// RemoveUser undoes AddUser.
func (x *Index[D]) RemoveUser(name string) { delete(x.users, name) }

// AddGroup lets a group's rules reach its members.
func (x *Index[D]) AddGroup(name string, members []string) {
	x.groups[name] = true
	for _, member := range members {
		x.groupsOf.Add(member, name)
	}
}

// RemoveGroup undoes AddGroup.
func (x *Index[D]) RemoveGroup(name string, members []string) {
	delete(x.groups, name)
	for _, member := range members {
		x.groupsOf.Remove(member, name)
	}
}

// GroupsOf returns the defined groups that list a member. The caller must not change the set.
func (x *Index[D]) GroupsOf(member string) sets.Set[string] { return x.groupsOf[member] }

// Names reports whether any rule spells out a queue's name.
func (x *Index[D]) Names(queue string) bool { return x.grantees[queue] != nil }

// On returns the definitions of the rules that spell out a queue's name, in order of grantee.
func (x *Index[D]) On(queue string) []D {
	if !x.Names(queue) {
		return nil
	}
	var definitions []D
	for _, who := range slices.Sorted(maps.Keys(x.grantees[queue])) {
		definitions = append(definitions, x.byGrantee[who].mapFor(queue)[queue].definition)
	}
	return definitions
}

// Deliveries returns how many of a grantee's own rules give Deliver and are lasting.
func (x *Index[D]) Deliveries(who string) int {
	s := x.byGrantee[who]
	if s == nil {
		return 0
	}
	return s.deliveries
}

// Delivers reports whether a user may put anywhere. Rules on dynamic queues do not count, since programs make those.
func (x *Index[D]) Delivers(user string) bool {
	return x.anyRuleSet(user, nil, func(s *ruleSet[D]) bool { return s.deliveries > 0 })
}

// Among reports whether a user, one of its groups or everyone is among some grantees.
func (x *Index[D]) Among(user string, systemGroups []string, grantees map[string]bool) bool {
	return x.anyGrantee(user, systemGroups, func(who string) bool { return grantees[who] })
}

// Any reports whether the definition of any rule that reaches a user passes a test.
func (x *Index[D]) Any(user string, systemGroups []string, passes func(D) bool) bool {
	return x.anyRuleSet(user, systemGroups, func(s *ruleSet[D]) bool {
		for _, entries := range []map[string]*entry[D]{s.wild, s.exact, s.onTopicObjects} {
			for _, e := range entries {
				if passes(e.definition) {
					return true
				}
			}
		}
		return false
	})
}

// Administers reports whether a user has a privilege on the manager.
func (x *Index[D]) Administers(user string, systemGroups []string, privilege Privilege) bool {
	return x.anyRuleSet(user, systemGroups, func(s *ruleSet[D]) bool {
		e := s.exact[""]
		return e != nil && e.gives(privilege)
	})
}

// Allows reports whether a user has a privilege on an address. Where a grantee has
// profiles that fit, the most specific hides the others, and its wildcard patterns too.
func (x *Index[D]) Allows(user string, systemGroups []string, privilege Privilege, address names.Address) bool {
	pattern, isTopic := topic.In(address.Queue)
	return x.anyRuleSet(user, systemGroups, func(s *ruleSet[D]) bool {
		return s.allows(privilege, address) || isTopic && x.allowsByTopicObject(s, privilege, pattern)
	})
}

func (s *ruleSet[D]) allows(privilege Privilege, address names.Address) bool {
	var best *entry[D] // the most specific profile that fits
	exact := s.exact[address.String()]
	if exact != nil && exact.Scope.Covers(address) {
		if exact.Scope.isProfile {
			best = exact
		} else if exact.gives(privilege) {
			return true
		}
	}
	byPattern := false
	for _, e := range s.wild {
		matters := e.Scope.isProfile || e.gives(privilege)
		if !matters || !e.Scope.Covers(address) {
			continue
		}
		if !e.Scope.isProfile {
			byPattern = true
		} else if best == nil || profile.BySpecificity(e.Scope.text, best.Scope.text) < 0 {
			best = e
		}
	}
	if best != nil {
		return best.gives(privilege)
	}
	return byPattern
}

func (x *Index[D]) anyRuleSet(user string, systemGroups []string, passes func(*ruleSet[D]) bool) bool {
	return x.anyGrantee(user, systemGroups, func(who string) bool {
		s := x.byGrantee[who]
		return s != nil && passes(s)
	})
}

func (x *Index[D]) anyGrantee(user string, systemGroups []string, passes func(who string) bool) bool {
	if passes(names.Anonymous) || !x.groups[user] && passes(user) {
		return true
	}
	if x.anyGroup(user, passes) || x.anySitePattern(user, passes) {
		return true
	}
	return slices.ContainsFunc(systemGroups, func(group string) bool { return !x.users[group] && passes(group) })
}

func (x *Index[D]) anyGroup(member string, passes func(who string) bool) bool {
	for group := range x.groupsOf[member] {
		if passes(group) {
			return true
		}
	}
	return false
}

// anySitePattern tries each prefix of a site's user with a *, as a grantee and as a member.
func (x *Index[D]) anySitePattern(user string, passes func(who string) bool) bool {
	if !strings.HasPrefix(user, names.SitePrefix) {
		return false
	}
	for length := len(names.SitePrefix); length <= len(user); length++ {
		if pattern := user[:length] + "*"; passes(pattern) || x.anyGroup(pattern, passes) {
			return true
		}
	}
	return false
}

// AllGroupsOf is GroupsOf in order, with those that have a pattern for a site's user.
func (x *Index[D]) AllGroupsOf(user string) (groups []string) {
	if len(x.groups) == 0 {
		return nil
	}
	x.anyGrantee(user, nil, func(who string) bool {
		if x.groups[who] {
			groups = append(groups, who)
		}
		return false
	})
	slices.Sort(groups)
	return slices.Compact(groups)
}
