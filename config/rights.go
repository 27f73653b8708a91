package config

import (
	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/internal/topic"
)

// Rights answers questions about a catalog's grants, as they were when it was made or last followed a change.
type Rights struct {
	Gate  *Gate
	index authority.Index[Grant]
}

// Rights indexes the grants.
func (c *Catalog) Rights() *Rights {
	r := &Rights{Gate: NewGate(c.Records.Sorted()), index: authority.NewIndex[Grant]()}
	for _, g := range c.Grants {
		r.index.Add(g.rule(), g)
	}
	for _, g := range c.Groups {
		r.index.AddGroup(g.Name, g.Members)
	}
	for name := range c.Users {
		r.index.AddUser(name)
	}
	for _, record := range c.Records {
		r.replace(nil, record)
	}
	return r
}

func (g Grant) rule() authority.Rule {
	return authority.Rule{
		Who:        g.Who,
		Scope:      g.scope(),
		Privileges: authority.Convert[authority.Privilege](g.Privileges),
		Lasting:    !g.GoesWithQueue(),
	}
}

func (g Grant) scope() authority.Scope {
	if g.Profile {
		return authority.ProfileScope(string(g.Queue))
	}
	return authority.PatternScope(string(g.Queue))
}

// Covers reports whether the grant is about an address. A profile is about local names only.
func (g Grant) Covers(a Address) bool {
	scope := g.scope()
	return scope.Covers(names.Address(a))
}

// replace takes nil for what is not there. It leaves the Gate as it is.
func (r *Rights) replace(old, def object) {
	switch old := old.(type) {
	case Grant:
		r.index.Remove(old.rule())
	case User:
		r.index.RemoveUser(old.Name)
	case Group:
		r.index.RemoveGroup(old.Name, old.Members)
	case Record:
		if old.Kind == TopicRecord {
			r.index.RemoveTopicObject(old.Name, old.Attributes["TOPICSTR"])
		}
	}
	switch def := def.(type) {
	case Grant:
		r.index.Add(def.rule(), def)
	case User:
		r.index.AddUser(def.Name)
	case Group:
		r.index.AddGroup(def.Name, def.Members)
	case Record:
		if def.Kind == TopicRecord {
			r.index.AddTopicObject(def.Name, def.Attributes["TOPICSTR"])
		}
	}
}

// Follow is for the Rights of c, just before change is applied to that. It leaves the Gate as it is.
func (r *Rights) Follow(c *Catalog, change Change) {
	follow(r, c.Users, change.Users)
	follow(r, c.Groups, change.Groups)
	follow(r, c.Grants, change.Grants)
	follow(r, c.Records, change.Records)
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
func (r *Rights) GrantsOn(queue string) []Grant { return r.index.On(queue) }

// Among reports whether a user, one of its groups or everyone is among some grantees.
func (r *Rights) Among(user string, systemGroups []string, grantees map[string]bool) bool {
	return r.index.Among(user, systemGroups, grantees)
}

// Names reports whether any grant spells out a queue's name.
func (r *Rights) Names(queue string) bool { return r.index.Names(queue) }

// Any reports whether any grant to a user, or to its groups or everyone, passes a
// test. A name that is defined as a user is no group, and the other way round.
func (r *Rights) Any(user string, systemGroups []string, passes func(Grant) bool) bool {
	return r.index.Any(user, systemGroups, passes)
}

// Administers reports whether a user has been granted a privilege on the manager.
func (r *Rights) Administers(user string, systemGroups []string, privilege Privilege) bool {
	return r.index.Administers(user, systemGroups, authority.Privilege(privilege))
}

// Allows reports whether a user has a privilege on an address. Where a grantee has
// profiles that fit, the most specific hides the others, and its wildcard grants too.
func (r *Rights) Allows(user string, systemGroups []string, privilege Privilege, address Address) bool {
	return r.index.Allows(user, systemGroups, authority.Privilege(privilege), names.Address(address))
}

// TopicObjectsOver returns the addresses of the topic objects that stand for a topic's address. For others it has none.
func (r *Rights) TopicObjectsOver(address Address) (objects []Address) {
	pattern, isTopic := topic.In(address.Queue)
	if !isTopic {
		return nil
	}
	for name := range r.index.TopicObjectsOver(pattern) {
		objects = append(objects, Address{Queue: topic.ObjectAddress(name)})
	}
	return objects
}

// GroupsOf returns, in order, the defined groups that a user is in.
func (r *Rights) GroupsOf(user string) []string { return r.index.AllGroupsOf(user) }
