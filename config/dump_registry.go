package config

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/registry"
	"github.com/bargemq/barge/config/internal/sets"
)

func (d *dumper) registry() {
	for _, key := range differences(d.Manager, NewManager(DefaultManagerName)) {
		d.omit("the manager's %s", key.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Listeners)) {
		d.omit("listener %s", name)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Channels)) {
		d.omit("channel %s", name)
	}
	for name := range d.Subscriptions {
		d.omit("subscription %s", name)
	}
	for name := range d.Processes {
		d.omit("process %s", name)
	}
	maps.DeleteFunc(d.Queues, func(_ string, q Queue) bool { return !d.registryHas(q) })
	slices.Sort(d.omissions)

	for _, u := range d.Users.Sorted() {
		for _, key := range differences(u, User{Name: u.Name}) {
			d.omit("the %s of user %s", key.Name, u.Name)
		}
	}
	grants := d.registryGrants()
	file := registry.File{Users: d.registryUsers(grants), Groups: d.registryGroups()}
	for _, q := range d.Queues.Sorted() {
		file.Directives = append(file.Directives, registry.Directive{Queue: d.registryQueue(q), Grants: grants[q.Name]})
	}
	file.Directives = append(file.Directives, registry.Directive{Grants: grants[""]})
	d.WriteString(file.Text())
}

func (d *dumper) registryHas(q Queue) bool {
	first, second, _ := strings.Cut(q.Name, ":")
	switch {
	case q.Type != Local || q.Usage != Normal:
		d.omit("queue %s, which is not an ordinary local queue", q.Name)
	case !registry.Fits(first, registry.MaxName) || second != "" && !registry.Fits(second, registry.MaxName):
		d.omit("queue %s, whose name does not fit", q.Name)
	default:
		return true
	}
	return false
}

func (d *dumper) isGroup(who string) bool {
	_, ok := d.Groups[who]
	return ok
}

func (d *dumper) granteeFits(who string) bool {
	if d.isGroup(who) {
		return registry.Fits(who, registry.MaxName) && !strings.HasPrefix(who, names.SitePrefix)
	}
	return loginFits(who)
}

func loginFits(login string) bool {
	return registry.Fits(login, registry.MaxLogin) && !strings.HasPrefix(login, names.SitePrefix)
}

// registryGrants returns the grants by queue, with those on the manager under "".
func (d *dumper) registryGrants() map[string][]registry.Grant {
	byQueue := map[string][]registry.Grant{}
	for _, g := range d.Grants.Sorted() {
		queue := string(g.Queue)
		_, hasQueue := d.Queues[queue]
		if !hasQueue && queue != "" || len(g.Privileges) == 0 || !d.granteeFits(g.Who) {
			d.omit("the grant to %s", g.key())
			continue
		}
		privileges := authority.Convert[authority.Privilege](g.Privileges)
		byQueue[queue] = append(byQueue[queue], registry.Grant{Who: g.Who, Privileges: privileges})
	}
	return byQueue
}

// registryUsers includes the system's users that are members or grantees, since the format needs each defined.
func (d *dumper) registryUsers(grants map[string][]registry.Grant) (users []registry.User) {
	logins := sets.Set[string]{}
	for _, u := range d.Users {
		logins[u.Name] = true
	}
	for _, g := range d.Groups {
		for _, member := range g.Members {
			logins[member] = true
		}
	}
	for _, onQueue := range grants {
		for _, g := range onQueue {
			if !d.isGroup(g.Who) && g.Who != Anonymous {
				logins[g.Who] = true
			}
		}
	}
	for _, login := range slices.Sorted(maps.Keys(logins)) {
		if !loginFits(login) {
			d.omit("user %s, whose name does not fit", login)
			continue
		}
		if _, ok := d.Users[login]; !ok {
			d.omit("that %s is the system's, and may be a group: it is written as a user", login)
		}
		users = append(users, registry.User{Login: login})
	}
	return users
}

func (d *dumper) registryGroups() (groups []registry.Group) {
	for _, g := range d.Groups.Sorted() {
		if !registry.Fits(g.Name, registry.MaxName) {
			d.omit("group %s, whose name does not fit", g.Name)
			continue
		}
		members := slices.DeleteFunc(slices.Clone(g.Members), func(member string) bool { return !loginFits(member) })
		groups = append(groups, registry.Group{Name: g.Name, Members: members})
	}
	return groups
}

func (d *dumper) registryQueue(q Queue) *registry.Queue {
	written := &registry.Queue{
		Name:       q.Name,
		Persistent: !q.MemoryOnly,
		Notice:     q.DeliveryMode == Notice,
		MaxDepth:   min(q.MaxDepth, math.MaxInt32),
		MaxLength:  int64(q.MaxLength),
	}
	if q.MaxLength == MaxLength {
		written.MaxLength = registry.NoLimit
	}
	for _, key := range differences(q, queueFromRegistry(written)) {
		d.omit("the %s of queue %s", key.Name, q.Name)
	}
	return written
}
