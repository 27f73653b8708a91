package config

import (
	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/registry"
	"github.com/bargemq/barge/config/internal/textpos"
)

// A registryFile is a registry file with its directives in the terms of a catalog.
type registryFile struct {
	users      []registry.User
	groups     []registry.Group
	directives []directive
}

// A directive is a QUEUE, or one grantee of an ADMIN, whose queue has no name.
type directive struct {
	at      textpos.Position
	queue   Queue
	grants  []Grant
	replace registry.Replacement
}

func (f *File) readRegistry(text Text) (problems Problems) {
	parsed, mistakes := registry.Parse(text.Path, text.Content)
	for _, mistake := range mistakes {
		problems = append(problems, newProblem(mistake))
	}
	if len(problems) > 0 {
		return problems // and the file is left out, or the validator would say it all again
	}
	r := registryFile{users: parsed.Users, groups: parsed.Groups}
	for _, d := range parsed.Directives {
		r.directives = append(r.directives, newDirective(d))
		if d.Queue != nil && d.Queue.MaxLength > MaxLength {
			f.Warnings = append(f.Warnings, warningAt(d.Queue.MaxLengthAt,
				"MAXMSGL(%d) is taken as 100 MiB, the most that a body may be", d.Queue.MaxLength))
		}
	}
	f.registries = append(f.registries, r)
	return nil
}

func newDirective(parsed registry.Directive) directive {
	d := directive{at: parsed.At, replace: parsed.Replace}
	if parsed.Queue != nil {
		d.queue = queueFromRegistry(parsed.Queue)
	}
	for _, g := range parsed.Grants {
		privileges := authority.Convert[Privilege](g.Privileges)
		d.grants = append(d.grants, Grant{Who: g.Who, Queue: Pattern(d.queue.Name), Privileges: privileges})
	}
	return d
}

func queueFromRegistry(parsed *registry.Queue) Queue {
	q := NewQueue(parsed.Name, FromCommand)
	q.Persistent = parsed.Persistent
	q.MemoryOnly = !parsed.Persistent
	q.PurgeOnClose = !parsed.Persistent
	if parsed.Notice {
		q.DeliveryMode = Notice
	}
	q.MaxDepth = parsed.MaxDepth
	q.MaxLength = MaxLength
	if parsed.MaxLength != registry.NoLimit {
		q.MaxLength = min(Size(parsed.MaxLength), MaxLength)
	}
	return q
}

// declare adds a registry to the catalog, as if each directive had REPLACE(yes) and deleted nothing.
func (f *File) declare(r registryFile) {
	c := f.Catalog
	r.definePeople(c, FromFile)
	for _, u := range r.users {
		s := slot{userKind, u.Login}
		if f.where[s] == nil {
			f.where[s] = allKeysAt(u.At)
		}
	}
	for _, g := range r.groups {
		f.where[slot{groupKind, g.Name}] = allKeysAt(g.At)
	}
	for _, d := range r.directives {
		if _, ok := c.Queues[d.queue.Name]; ok {
			f.Warnings = append(f.Warnings, warningAt(d.at, "queue %s is defined more than once", d.queue.Name))
		}
		for _, g := range f.granted[d.question().Object] {
			delete(c.Grants, g.key())
		}
		f.granted[d.question().Object] = d.grants
		d.define(c, FromFile)
		if d.queue.Name != "" {
			f.where[slotOf(d.queue)] = allKeysAt(d.at)
		}
	}
}

func (r registryFile) definePeople(c *Catalog, source Source) {
	for _, u := range r.users {
		if _, ok := c.Users[u.Login]; !ok {
			c.Users[u.Login] = User{Name: u.Login, Source: source}
		}
	}
	for _, g := range r.groups {
		group := Group{Name: g.Name, Members: g.Members, Source: source}
		if c.Groups[g.Name].Source == FromFile {
			group.Source = FromFile
		}
		c.Groups[g.Name] = group
	}
}

func (d directive) define(c *Catalog, source Source) {
	q := d.queue
	if q.Name != "" {
		q.Source = source
		if c.Queues[q.Name].Source == FromFile {
			q.Source = FromFile
		}
		c.Queues[q.Name] = q
	}
	for _, g := range d.grants {
		g.Source = source
		c.Grant(g)
	}
}
