package command

import (
	"fmt"
	"maps"
	"os/user"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/define"
)

// listGrants lists them all, or those that cover a queue.
func (c call) listGrants() ([]config.Grant, error) {
	address, _ := config.ParseDestination(c.Name)
	var all config.Objects[config.Grant]
	var model string
	var topicObjects []config.Address
	err := c.ifAuthorised(func() error {
		catalog := c.catalog()
		if address.Manager == catalog.Manager.Name {
			address.Manager = ""
		}
		all = maps.Clone(catalog.Grants)
		model = catalog.Queues[address.String()].Model
		topicObjects = c.engine.Rights().TopicObjectsOver(address)
		return nil
	})
	maps.DeleteFunc(all, func(_ string, g config.Grant) bool {
		if slices.ContainsFunc(topicObjects, g.Covers) {
			return false
		}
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
	if err := c.Session.Authorise(c.Name, config.SetSec); err != nil {
		return err
	}
	catalog := c.catalog()
	q, exists := catalog.Queues[c.Name]
	if !exists {
		return wire.Errorf(wire.UnknownObject,
			"there is no queue %s: only an administrator may grant ahead of its definition", c.Name)
	}
	g, exists := catalog.Existing(config.Grant{Who: c.Who, Queue: config.Pattern(c.Name)})
	if q.IsDynamic() && exists && !g.GoesWithQueue() {
		return c.Session.Refuse(wire.Errorf(wire.NotAuthorised, "a program made queue %s, and the grant to %.200s "+
			"will outlast it: only an administrator may change that", c.Name, g.Who))
	}
	return nil
}

func (c call) asGrant(d *define.Draft) config.Grant {
	g := config.Grant{Who: c.Who, Queue: config.Pattern(c.Name), Privileges: c.Privileges, Source: config.FromCommand}
	q := d.Queues[c.Name]
	if q.IsDynamic() {
		g.Source = q.Source // so that it goes with the queue
	}
	return g
}

func (c call) grant() (admin.Changed, error) {
	return c.editGrant(func(d *define.Draft, g config.Grant) error {
		d.Grant(g)
		// The warning tells who the users are, so it is only for administrators.
		if !d.Confined && !d.Knows(g.Who) && !systemKnows(g.Who) {
			d.Warnings = []string{fmt.Sprintf("%s is no user or group that the manager or the system knows: "+
				"check the name, or run `barge user define %[1]s`", g.Who)}
		}
		return nil
	})
}

func (c call) revoke() (admin.Changed, error) {
	return c.editGrant(func(d *define.Draft, g config.Grant) error { return d.Revoke(g) })
}

func (c call) editGrant(edit func(*define.Draft, config.Grant) error) (admin.Changed, error) {
	var before config.Grant
	result, err := c.edit(func(d *define.Draft) error {
		before, _ = d.Existing(c.asGrant(d))
		return edit(d, c.asGrant(d))
	})
	return warnOfFile(result, before.Source, "that grant"), err
}

func systemKnows(name string) bool {
	_, noUser := user.Lookup(name)
	_, noGroup := user.LookupGroup(name)
	return noUser == nil || noGroup == nil
}
