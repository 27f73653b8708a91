package qmgr

import (
	"fmt"
	"os/user"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

func (c call) users() (all []admin.UserStatus) {
	for _, u := range users.list(c) {
		all = append(all, admin.StatusOf(u))
	}
	return all
}

func (c call) user() (admin.UserStatus, error) {
	u, err := users.find(c)
	return admin.StatusOf(u), err
}

func (c call) setPassword(u *config.User) error {
	if c.server.catalog().Users[u.Name].PasswordFile != u.PasswordFile {
		u.PasswordHash = ""
	}
	switch {
	case c.Password == nil:
		return nil
	case u.PasswordFile != "":
		return config.Problems{{Text: fmt.Sprintf("user %s has its password in %s: change it there, and run `barge reload`", u.Name, u.PasswordFile)}}
	case *c.Password == "":
		u.PasswordHash = ""
		return nil
	}
	u.PasswordHash = *c.Password
	return config.CheckHash(u.PasswordHash)
}

func (c call) forget(d *draft) error {
	d.Forget(c.Name)
	return nil
}

// grants lists them all, or those that cover a queue.
func (c call) grants() []config.Grant {
	catalog := c.server.catalog()
	address, _ := config.ParseAddress(c.Name)
	if address.Manager == catalog.Manager.Name {
		address.Manager = ""
	}
	model := catalog.Queues[address.String()].Model
	return slices.DeleteFunc(catalog.Grants.Sorted(), func(g config.Grant) bool {
		return c.Name != "" && !g.Covers(address) && (model == "" || !g.Covers(config.Address{Queue: model}))
	})
}

// maySetGrants lets setsec reach just the one queue, and never a pattern or another manager.
func (c call) maySetGrants() error {
	if config.CheckQueueName(c.Name) != nil {
		return c.refuse(config.Unlimited)
	}
	if err := c.session.Authorise(c.Name, config.SetSec); err != nil {
		return err
	}
	if _, exists := c.server.catalog().Queues[c.Name]; !exists {
		return wire.Errorf(wire.UnknownObject, "there is no queue %s: only an administrator may grant ahead of its definition", c.Name)
	}
	return nil
}

func (c call) asGrant(d *draft) config.Grant {
	g := config.Grant{Who: c.Who, Queue: config.Pattern(c.Name), Privileges: c.Privileges, Source: config.FromCommand}
	if q := d.Queues[c.Name]; q.IsDynamic() {
		g.Source = q.Source // so that it goes with the queue
	}
	return g
}

func (c call) grant() (admin.Changed, error) {
	return c.editGrant(func(d *draft, g config.Grant) error {
		if d.Grant(g); !d.Knows(g.Who) && !isSystems(g.Who) {
			d.warnings = []string{fmt.Sprintf("%s is no user or group that the manager or the system knows: check the name, or run `barge user define %[1]s`", g.Who)}
		}
		return nil
	})
}

func (c call) revoke() (admin.Changed, error) {
	return c.editGrant(func(d *draft, g config.Grant) error { return d.Revoke(g) })
}

func (c call) editGrant(edit func(*draft, config.Grant) error) (admin.Changed, error) {
	var before config.Grant
	result, err := c.server.define(func(d *draft) error {
		before, _ = d.Existing(c.asGrant(d))
		return edit(d, c.asGrant(d))
	})
	return warnOfFile(result, before.Source, "that grant"), err
}

func isSystems(name string) bool {
	_, noUser := user.Lookup(name)
	_, noGroup := user.LookupGroup(name)
	return noUser == nil || noGroup == nil
}
