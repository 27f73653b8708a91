package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// A Catalog is all of a manager's definitions.
type Catalog struct {
	Manager   Manager
	Queues    Objects[Queue]
	Channels  Objects[Channel]
	Listeners Objects[Listener]
	Users     Objects[User]
	Groups    Objects[Group]
	Grants    Objects[Grant]
	Records   Objects[Record]

	Subscriptions Objects[Subscription]
	Processes     Objects[Process]

	editor *Editor // which hears of each write
}

// Objects holds definitions of one kind by name.
type Objects[T object] map[string]T

// NewCatalog returns a catalog with nothing in it.
func NewCatalog() *Catalog {
	return &Catalog{Queues: Objects[Queue]{}, Channels: Objects[Channel]{}, Listeners: Objects[Listener]{},
		Users: Objects[User]{}, Groups: Objects[Group]{}, Grants: Objects[Grant]{}, Records: Objects[Record]{},
		Subscriptions: Objects[Subscription]{}, Processes: Objects[Process]{}}
}

// Clone returns a copy in which definitions can be added, replaced or removed.
func (c *Catalog) Clone() *Catalog {
	return &Catalog{
		Manager:   c.Manager,
		Queues:    maps.Clone(c.Queues),
		Channels:  maps.Clone(c.Channels),
		Listeners: maps.Clone(c.Listeners),
		Users:     maps.Clone(c.Users),
		Groups:    maps.Clone(c.Groups),
		Grants:    maps.Clone(c.Grants),
		Records:   maps.Clone(c.Records),

		Subscriptions: maps.Clone(c.Subscriptions),
		Processes:     maps.Clone(c.Processes),
	}
}

func (c *Catalog) isHere(a Address) bool { return a.Manager == "" || a.Manager == c.Manager.Name }

// unalias returns the target if a names an alias, and otherwise a.
func (c *Catalog) unalias(a Address) Address {
	if q := c.Queues[a.Queue]; q.Type == Alias && c.isHere(a) {
		a, _ = ParseDestination(q.Target) // a bad one is reported at the alias
	}
	return a
}

// Len returns the number of objects.
func (c *Catalog) Len() int {
	return len(c.Queues) + len(c.Channels) + len(c.Listeners) + len(c.Users) + len(c.Groups) + len(c.Grants) +
		len(c.Records) + len(c.Subscriptions) + len(c.Processes)
}

// Sorted returns the definitions in order of name.
func (o Objects[T]) Sorted() []T {
	sorted := make([]T, 0, len(o))
	for _, name := range slices.Sorted(maps.Keys(o)) {
		sorted = append(sorted, o[name])
	}
	return sorted
}

func (o Objects[T]) dropFrom(source Source) {
	maps.DeleteFunc(o, func(_ string, def T) bool { return def.source() == source })
}

// Declare makes the part of c that came from the file match file.
func (c *Catalog) Declare(file *Catalog) {
	name := c.Manager.Name
	if c.Manager = file.Manager; c.Manager.Name == "" {
		c.Manager.Name = name
	}
	queues := maps.Clone(file.Queues)
	maps.DeleteFunc(queues, func(name string, q Queue) bool { return q.Source == Presumed && c.Queues[name].Source == FromCommand })
	c.Queues.declare(queues)
	records := maps.Clone(c.Records)
	c.Records.declare(file.Records)
	for key, r := range file.Records {
		r.KeepState(records[key])
		c.Records[key] = r
	}
	channels := maps.Clone(c.Channels)
	c.Channels.declare(file.Channels)
	for name, channel := range file.Channels {
		channel.KeepState(channels[name])
		c.Channels[name] = channel
	}
	c.Listeners.declare(file.Listeners)
	c.Groups.declare(file.Groups)
	c.Grants.declare(file.Grants)
	c.Processes.declare(file.Processes)
	subscriptions := maps.Clone(c.Subscriptions)
	c.Subscriptions.declare(file.Subscriptions)
	for name, s := range file.Subscriptions {
		s.keepGroups(subscriptions[name])
		c.Subscriptions[name] = s
	}
	before := maps.Clone(c.Users)
	c.Users.declare(file.Users)
	for name, u := range file.Users {
		u.KeepSecrets(before[name])
		c.Users[name] = u
	}
}

func (o Objects[T]) declare(file Objects[T]) {
	o.dropFrom(FromFile)
	maps.Copy(o, file)
}

// DropKept removes what was kept only for the sake of messages.
func (c *Catalog) DropKept() {
	c.Queues.dropFrom(Kept)
	c.Channels.dropFrom(Kept)
	c.Subscriptions.dropFrom(Kept)
}

// DropTemporary removes the queues that do not outlive qmgr, and their grants.
func (c *Catalog) DropTemporary() {
	c.Queues.dropFrom(Temporary)
	c.Grants.dropFrom(Temporary)
}

// StrandedGrants returns the keys of the grants that were made on dynamic queues that have gone.
func (c *Catalog) StrandedGrants() (keys []string) {
	for key, g := range c.Grants {
		if c.strands(g) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (c *Catalog) strands(g Grant) bool {
	return g.GoesWithQueue() && c.Queues[string(g.Queue)].Source != g.Source
}

// A Change turns one catalog into another. The log stores it as JSON.
type Change struct {
	Manager   *Manager        `json:"manager,omitempty"`
	Queues    Delta[Queue]    `json:"queues,omitzero"`
	Channels  Delta[Channel]  `json:"channels,omitzero"`
	Listeners Delta[Listener] `json:"listeners,omitzero"`
	Users     Delta[User]     `json:"users,omitzero"`
	Groups    Delta[Group]    `json:"groups,omitzero"`
	Grants    Delta[Grant]    `json:"grants,omitzero"`
	Records   Delta[Record]   `json:"records,omitzero"`

	Subscriptions Delta[Subscription] `json:"subscriptions,omitzero"`
	Processes     Delta[Process]      `json:"processes,omitzero"`
}

// A Delta is the change to one kind of definition.
type Delta[T object] struct {
	Set     []T      `json:"set,omitempty"`
	Removed []string `json:"removed,omitempty"`
}

// Diff returns the change from c to next.
func (c *Catalog) Diff(next *Catalog) Change {
	change := Change{
		Queues:    c.Queues.diff(next.Queues),
		Channels:  c.Channels.diff(next.Channels),
		Listeners: c.Listeners.diff(next.Listeners),
		Users:     c.Users.diff(next.Users),
		Groups:    c.Groups.diff(next.Groups),
		Grants:    c.Grants.diff(next.Grants),
		Records:   c.Records.diff(next.Records),

		Subscriptions: c.Subscriptions.diff(next.Subscriptions),
		Processes:     c.Processes.diff(next.Processes),
	}
	if c.Manager != next.Manager {
		change.Manager = &next.Manager
	}
	return change
}

func (o Objects[T]) diff(next Objects[T]) Delta[T] {
	var delta Delta[T]
	for _, def := range next.Sorted() {
		if !reflect.DeepEqual(def, o[def.key()]) {
			delta.Set = append(delta.Set, def)
		}
	}
	for name := range o {
		if _, stays := next[name]; !stays {
			delta.Removed = append(delta.Removed, name)
		}
	}
	slices.Sort(delta.Removed)
	return delta
}

// Apply carries out change.
func (c *Catalog) Apply(change Change) {
	if change.Manager != nil {
		c.Manager = *change.Manager
	}
	c.Queues.apply(c, change.Queues)
	c.Channels.apply(c, change.Channels)
	c.Listeners.apply(c, change.Listeners)
	c.Users.apply(c, change.Users)
	c.Groups.apply(c, change.Groups)
	c.Grants.apply(c, change.Grants)
	c.Records.apply(c, change.Records)
	c.Subscriptions.apply(c, change.Subscriptions)
	c.Processes.apply(c, change.Processes)
}

func (o Objects[T]) apply(c *Catalog, delta Delta[T]) {
	if c.editor != nil {
		var none T
		for _, name := range delta.Removed {
			c.write(slot{none.kind(), name}, nil)
		}
		for _, def := range delta.Set {
			c.Put(def)
		}
		return
	}
	for _, name := range delta.Removed {
		delete(o, name)
	}
	for _, def := range delta.Set {
		o[def.key()] = def
	}
}

// Summary describes change, one object a line.
func (change Change) Summary() []string {
	var lines []string
	if change.Manager != nil {
		lines = append(lines, "set manager "+change.Manager.Name)
	}
	return slices.Concat(lines, change.Queues.summary(queueKind), change.Channels.summary(channelKind),
		change.Listeners.summary(listenerKind), change.Users.summary(userKind), change.Groups.summary(groupKind), change.Grants.summary(grantKind),
		change.Records.summary(recordKind), change.Subscriptions.summary(subscriptionKind),
		change.Processes.summary(processKind))
}

func (d Delta[T]) summary(kind string) (lines []string) {
	for _, def := range d.Set {
		line := "set " + kind + " " + def.key()
		if g, isGrant := object(def).(Grant); isGrant {
			line += ": " + JoinPrivileges(g.Privileges)
		} else if g, isGroup := object(def).(Group); isGroup {
			line += fmt.Sprintf(": %.1024s", strings.Join(g.Members, ", "))
		}
		lines = append(lines, line)
	}
	for _, name := range d.Removed {
		lines = append(lines, "removed "+kind+" "+name)
	}
	return lines
}

// Declared names the objects that change sets and that barge.toml declares.
func (change Change) Declared() []string {
	return slices.Concat(change.Queues.declared(queueKind), change.Channels.declared(channelKind), change.Listeners.declared(listenerKind),
		change.Users.declared(userKind), change.Groups.declared(groupKind), change.Grants.declared(grantKind),
		change.Records.declared(recordKind), change.Subscriptions.declared(subscriptionKind),
		change.Processes.declared(processKind))
}

func (d Delta[T]) declared(kind string) (names []string) {
	for _, def := range d.Set {
		if def.source() == FromFile {
			names = append(names, kind+" "+def.key())
		}
	}
	return names
}

// TouchesRights reports whether a Rights made before change is out of date after it.
func (change Change) TouchesRights() bool {
	return !reflect.ValueOf(Change{Users: change.Users, Groups: change.Groups, Grants: change.Grants, Records: change.Records}).IsZero()
}
