package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/BurntSushi/toml"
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
	for _, s := range d.Subscriptions.Sorted() {
		if len(s.SystemGroups) > 0 {
			d.omit("the system's groups of user %s, by which subscription %s may get topics until they next subscribe",
				s.User, s.Name)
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
	writeTables(d, subscriptionKind, d.Subscriptions, func(Subscription) Subscription { return Subscription{} })
	writeTables(d, processKind, d.Processes, func(Process) Process { return Process{} })
	writeTables(d, userKind, d.Users, func(User) User { return User{} })
	writeTables(d, groupKind, d.Groups, func(Group) Group { return Group{} })
	writeTables(d, grantKind, d.Grants, func(Grant) Grant { return Grant{} })
}

func writeTables[T Named](d *dumper, kind string, objects Objects[T], defaults func(T) T) {
	for _, def := range objects.Sorted() {
		fmt.Fprintf(&d.Builder, "\n[[%s]]\n", kind)
		writeKeys(d, def, defaults(def))
	}
}

func writeKeys[T Definition](d *dumper, def, defaults T) {
	for _, key := range differences(def, defaults) {
		value := reflect.ValueOf(def).FieldByIndex(key.field).Interface()
		_ = toml.NewEncoder(d).Encode(map[string]any{key.Name: value}) // every key's type has an encoding
	}
}
