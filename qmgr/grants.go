package qmgr

import (
	"fmt"
	"maps"
	"os/user"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

func (c call) users() (all []admin.UserStatus, err error) {
	defined, err := users.list(c)
	for _, u := range defined {
		all = append(all, admin.StatusOf(u))
	}
	return all, err
}

func (c call) user() (admin.UserStatus, error) {
	u, err := users.find(c)
	return admin.StatusOf(u), err
}

func (c call) setPassword(d *draft, u *config.User) error {
	if d.Users[u.Name].PasswordFile != u.PasswordFile {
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
func (c call) grants() ([]config.Grant, error) {
	address, _ := config.ParseAddress(c.Name)
	var all config.Objects[config.Grant]
	var model string
	err := c.look(func() error {
		catalog := c.server.catalog()
		if address.Manager == catalog.Manager.Name {
			address.Manager = ""
		}
		all, model = maps.Clone(catalog.Grants), catalog.Queues[address.String()].Model
		return nil
	})
	maps.DeleteFunc(all, func(_ string, g config.Grant) bool {
		return c.Name != "" && !g.Covers(address) && (model == "" || !g.Covers(config.Address{Queue: model}))
	})
	return all.Sorted(), err
}

// maySetGrants lets setsec reach just the one queue, and never a pattern or another manager. On a dynamic
// queue it reaches only the grants that go with that, since the others are for any queue of its name.
func (c call) maySetGrants() error {
	if config.CheckQueueName(c.Name) != nil {
		return c.refuse(config.Unlimited)
	}
	if err := c.session.Authorise(c.Name, config.SetSec); err != nil {
		return err
	}
	catalog := c.server.catalog()
	q, exists := catalog.Queues[c.Name]
	if !exists {
		return wire.Errorf(wire.UnknownObject, "there is no queue %s: only an administrator may grant ahead of its definition", c.Name)
	}
	g, granted := catalog.Existing(config.Grant{Who: c.Who, Queue: config.Pattern(c.Name)})
	if q.IsDynamic() && granted && !g.GoesWithQueue() {
		return c.session.Refuse(wire.Errorf(wire.NotAuthorised, "a program made queue %s, and the grant to %.200s "+
			"will outlast it: only an administrator may change that", c.Name, g.Who))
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
		d.Grant(g)
		if !d.Confined && !d.Knows(g.Who) && !isSystems(g.Who) { // which tells who the users are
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
	result, err := c.define(func(d *draft) error {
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
