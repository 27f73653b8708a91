package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/bargemq/barge/config/internal/names"
)

// Dumpable returns what a dump has of c, and lists what no format can express.
// Secrets and what Barge makes by itself are left out.
func (c *Catalog) Dumpable() (dumpable *Catalog, omissions []string) {
	d := dumper{Catalog: c.Clone()}
	d.DropTemporary()
	d.Queues.dropFrom(Implied)
	for _, q := range d.Queues.Sorted() {
		if q.Source == Dynamic {
			d.omit("that a program made queue %s: it is written as a predefined one", q.Name)
		}
	}
	for _, u := range d.Users.Sorted() {
		if u.PasswordHash != "" && u.PasswordFile == "" {
			d.omit("the password of user %s: set it again with `barge user password`", u.Name)
		}
	}
	return d.Catalog, d.omissions
}

// Dump writes c as TOML or a registry file, and lists what that cannot express.
// The list is in the text too, as comments.
func (c *Catalog) Dump(format Format) (text string, omissions []string) {
	var d dumper
	d.Catalog, d.omissions = c.Dumpable()
	for _, r := range d.Records.Sorted() {
		d.omit("MQSC's %s, which may restrict access: use --format mqsc", r.key())
	}
	for _, channel := range d.Channels.Sorted() {
		if channel.subject() != "" {
			d.omit("the SSLPEER of channel %s, which restricts access: use --format mqsc", channel.Name)
		}
	}
	comment := "# Left out: %s\n"
	if format == Registry {
		comment = "/* Left out: %s */\n"
		d.registry()
	} else {
		d.toml()
	}
	var head strings.Builder
	for _, omission := range d.omissions {
		fmt.Fprintf(&head, comment, strings.ReplaceAll(omission, "*/", "* /"))
	}
	return head.String() + d.String(), d.omissions
}

type dumper struct {
	*Catalog
	strings.Builder
	omissions []string
}

func (d *dumper) omit(format string, args ...any) {
	d.omissions = append(d.omissions, fmt.Sprintf(format, args...))
}

// differences returns the keys in which def is not as it would be by default.
func differences[T Definition](def, defaults T) (keys []Key) {
	for _, key := range Keys[T]() {
		given, usual := reflect.ValueOf(def).FieldByIndex(key.field), reflect.ValueOf(defaults).FieldByIndex(key.field)
		if !reflect.DeepEqual(given.Interface(), usual.Interface()) && (!key.List || given.Len()+usual.Len() > 0) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (d *dumper) toml() {
	writeKeys(d, d.Manager, NewManager(""))
	writeTables(d, listenerKind, d.Listeners, func(Listener) Listener { return NewListener("", "") })
	writeTables(d, queueKind, d.Queues, func(q Queue) Queue {
		defaults := NewQueue("", "")
		defaults.Persistent = q.Type != Kernel
		return defaults
	})
	writeTables(d, channelKind, d.Channels, func(c Channel) Channel {
		if c.Invitation != nil && c.Invitation.UsedBy == "" {
			d.omit("the open invitation on channel %s: run `barge invite` again", c.Name)
		}
		if c.Stopped() {
			d.omit("that channel %s is stopped", c.Name)
		}
		return NewChannel("", "")
	})
	writeTables(d, userKind, d.Users, func(User) User { return User{} })
	writeTables(d, groupKind, d.Groups, func(Group) Group { return Group{} })
	writeTables(d, grantKind, d.Grants, func(Grant) Grant { return Grant{} })
}

func writeTables[T Named](d *dumper, kind string, objects Objects[T], defaults func(T) T) {
	for _, def := range objects.Sorted() {
		d.write("\n[[%s]]\n", kind)
		writeKeys(d, def, defaults(def))
	}
}

func writeKeys[T Definition](d *dumper, def, defaults T) {
	for _, key := range differences(def, defaults) {
		value := reflect.ValueOf(def).FieldByIndex(key.field).Interface()
		_ = toml.NewEncoder(d).Encode(map[string]any{key.Name: value}) // every key's type has an encoding
	}
}

func fitsRegistry(name string, limit int) bool {
	words, _ := scanRegistry("", name)
	return len(words) == 2 && words[0].text == name && words[0].isName() && len([]rune(name)) <= limit && !words[0].is(directiveWords...)
}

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
	maps.DeleteFunc(d.Queues, func(_ string, q Queue) bool { return !d.registryHas(q) })
	slices.Sort(d.omissions)
	privileges := d.registryPeople()
	for _, q := range d.Queues.Sorted() {
		d.registryQueue(q, privileges[q.Name])
	}
	if admins := privileges[""]; len(admins) > 0 {
		d.write("ADMIN PRIVILEGES(%s);\n", strings.Join(admins, " "))
	}
}

func (d *dumper) registryHas(q Queue) bool {
	collection, name, _ := strings.Cut(q.Name, ":")
	switch {
	case q.Type != Local || q.Usage != Normal:
		d.omit("queue %s, which is not an ordinary local queue", q.Name)
	case !fitsRegistry(collection, maxRegistryName) || name != "" && !fitsRegistry(name, maxRegistryName):
		d.omit("queue %s, whose name does not fit", q.Name)
	default:
		return true
	}
	return false
}

// registryPeople writes the users and groups, and returns the grants by queue.
func (d *dumper) registryPeople() (privileges map[string][]string) {
	logins := map[string]bool{}
	for _, u := range d.Users.Sorted() {
		for _, key := range differences(u, User{Name: u.Name}) {
			d.omit("the %s of user %s", key.Name, u.Name)
		}
		logins[u.Name] = true
	}
	for _, g := range d.Groups {
		for _, member := range g.Members {
			logins[member] = true
		}
	}
	privileges = map[string][]string{}
	for _, g := range d.Grants.Sorted() {
		_, hasQueue := d.Queues[string(g.Queue)]
		_, isGroup := d.Groups[g.Who]
		if !hasQueue && g.Queue != "" || len(g.Privileges) == 0 || isGroup && !fitsRegistry(g.Who, maxRegistryName) || !isGroup && !fitsRegistry(g.Who, maxLogin) || strings.HasPrefix(g.Who, names.SitePrefix) {
			d.omit("the grant to %s", g.key())
			continue
		}
		if !isGroup && g.Who != Anonymous {
			logins[g.Who] = true
		}
		var words []string
		for _, p := range g.Privileges {
			words = append(words, strings.ToUpper(string(p)))
		}
		privileges[string(g.Queue)] = append(privileges[string(g.Queue)], g.Who+"="+strings.Join(words, "+"))
	}
	d.writePeople(logins)
	return privileges
}

func (d *dumper) writePeople(logins map[string]bool) {
	for _, login := range slices.Sorted(maps.Keys(logins)) {
		_, defined := d.Users[login]
		if logins[login] = fitsRegistry(login, maxLogin) && !strings.HasPrefix(login, names.SitePrefix); !logins[login] {
			d.omit("user %s, whose name does not fit", login)
			continue
		} else if !defined {
			d.omit("that %s is the system's, and may be a group: it is written as a user", login)
		}
		d.write("USER %s %[1]s;\n", login)
	}
	for _, g := range d.Groups.Sorted() {
		if !fitsRegistry(g.Name, maxRegistryName) {
			d.omit("group %s, whose name does not fit", g.Name)
			continue
		}
		members := slices.DeleteFunc(slices.Clone(g.Members), func(member string) bool { return !logins[member] })
		d.write("GROUP %s;\n", strings.Join(append([]string{g.Name}, members...), " "))
	}
}

func (d *dumper) registryQueue(q Queue, privileges []string) {
	written := registryQueue(q.Name, !q.MemoryOnly)
	written.DeliveryMode, written.MaxDepth, written.MaxLength = q.DeliveryMode, min(q.MaxDepth, 1<<31-1), q.MaxLength
	for _, key := range differences(q, written) {
		d.omit("the %s of queue %s", key.Name, q.Name)
	}
	first, name, inCollection := strings.Cut(q.Name, ":")
	d.write("QUEUE %s", cmp.Or(name, first))
	option := func(wanted bool, format string, args ...any) {
		if wanted {
			d.write(format, args...)
		}
	}
	option(inCollection, " COLLECTION(%s)", first)
	option(written.Persistent, " MSGPSIST(yes)")
	option(q.DeliveryMode == Notice, " MSGDLVMODE(notice)")
	option(q.MaxDepth != NoLimit, " MAXDEPTH(%d)", written.MaxDepth)
	option(q.MaxLength != MaxLength, " MAXMSGL(%d)", q.MaxLength)
	option(len(privileges) > 0, "\n  PRIVILEGES(%s)", strings.Join(privileges, " "))
	d.WriteString(";\n")
}

func (d *dumper) write(format string, args ...any) { fmt.Fprintf(&d.Builder, format, args...) }
