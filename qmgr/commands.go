package qmgr

import (
	"errors"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// A call is a command that is being carried out.
type call struct {
	*conn
	admin.Request
	number uint64
	permit permit
}

// A permit is the first two fields of a command.
type permit struct {
	needs config.Privilege
	also  func(call) error
}

// A command is what a verb does, and who may have that done.
type command struct {
	needs config.Privilege // Display, Unlimited or anyone
	// also, if set, decides on everyone else. It holds the lock.
	also func(call) error
	run  func(call) error
}

var commands = map[admin.Verb]command{
	admin.Health:    {config.Display, nil, call.health},
	admin.Processes: {config.Display, nil, call.processes},
	admin.Stop:      {config.Unlimited, nil, call.stop},
	admin.Reload:    changing(nil, func(c call) (admin.Changed, error) { return c.server.reloadFor(&c) }),
	admin.AddText:   {config.Unlimited, nil, call.addText},
	admin.Apply:     changing(nil, call.apply),
	admin.MQSC:      {config.Display, nil, call.mqsc},
	admin.Dump:      {config.Display, nil, call.dump},
	admin.Backup:    {config.Unlimited, nil, call.backup},
	admin.SyncTimes: {config.Display, nil, call.syncTimes},

	admin.ListQueues:   listing(nil, call.queues),
	admin.ShowQueue:    showing(holding(config.GetProp), call.queue),
	admin.DefineQueue:  changing(nil, queues.define),
	admin.AlterQueue:   changing(call.maySetProperties, queues.alter),
	admin.DeleteQueue:  changing(nil, queues.delete),
	admin.ClearQueue:   changing(nil, call.clear),
	admin.MoveMessages: {config.Unlimited, holding(config.Fetch), call.move},

	admin.ListChannels:   listing(nil, call.channels),
	admin.ShowChannel:    showing(nil, func(c call) (admin.ChannelStatus, error) { return c.server.channel(c.Name) }),
	admin.DefineChannel:  changing(nil, channels.define),
	admin.AlterChannel:   changing(nil, channels.alter),
	admin.DeleteChannel:  changing(nil, channels.delete),
	admin.StartChannel:   changing(nil, call.control),
	admin.StopChannel:    changing(nil, call.control),
	admin.RestartChannel: changing(nil, call.control),
	admin.PingChannel:    {config.Display, nil, call.ping},
	admin.ResolveChannel: changing(nil, call.resolve),

	admin.ListListeners:  listing(nil, listeners.list),
	admin.ShowListener:   showing(nil, listeners.find),
	admin.DefineListener: changing(nil, listeners.define),
	admin.AlterListener:  changing(nil, listeners.alter),
	admin.DeleteListener: changing(nil, listeners.delete),

	admin.ListUsers:  listing(nil, call.users),
	admin.ShowUser:   showing(nil, call.user),
	admin.DefineUser: changing(nil, users.define),
	admin.AlterUser:  changing(nil, users.alter),
	admin.DeleteUser: changing(nil, users.delete),

	admin.ListGroups:  listing(nil, groups.list),
	admin.ShowGroup:   showing(nil, groups.find),
	admin.DefineGroup: changing(nil, groups.define),
	admin.AlterGroup:  changing(nil, groups.alter),
	admin.DeleteGroup: changing(nil, groups.delete),

	admin.ListGrants: listing(holding(config.GetSec), call.grants),
	admin.Grant:      changing(call.maySetGrants, call.grant),
	admin.Revoke:     changing(call.maySetGrants, call.revoke),

	admin.Key:        {config.Display, nil, call.key},
	admin.Invite:     changing(nil, call.invite),
	admin.Join:       changing(nil, call.join),
	admin.RevokeSite: changing(nil, call.revokeSite),

	admin.ShowManager: showing(nil, func(c call) (config.Manager, error) { return c.server.catalog().Manager, nil }),
	admin.WhoAmI:      {anyone, nil, call.whoAmI},
	admin.ConsoleLink: {anyone, nil, call.consoleLink},
}

func (c *conn) command(f *wire.Command) {
	request, err := admin.Parse(f)
	if err == nil && c.hello.Role == wire.RoleClient {
		err = call{conn: c, Request: request, number: f.Request}.forClient()
	} else if err == nil {
		err = call{conn: c, Request: request, number: f.Request}.forChild()
	}
	c.server.Lock()
	defer c.server.Unlock()
	c.Send(wire.Outcome(f.Request, asRefusal(err)), c.server.engine.Written())
	c.session.Commanding(false)
}

// asRefusal gives mistakes in definitions their reason.
func asRefusal(err error) error {
	if _, ok := errors.AsType[config.Problems](err); ok {
		return wire.Errorf(wire.BadDefinition, "%v", err)
	}
	return err
}

func (c call) forClient() error {
	command, known := commands[c.Verb]
	if !known {
		return admin.UnknownVerb(c.Verb)
	}
	if c.DryRun && c.Verb != admin.Apply && c.Verb != admin.MQSC {
		return wire.Errorf(wire.BadOption, "%s has no dry run", c.Verb)
	}
	c.permit = permit{command.needs, command.also}
	c.server.Lock()
	c.session.Commanding(true)
	err := c.authorised()
	c.server.Unlock()
	if err != nil {
		return err
	}
	return command.run(c)
}

// authorised is for under the lock. What it says holds only as long as that is kept, since a name may come
// to mean another queue, so a command asks again in the same hold in which it reads or changes anything.
func (c call) authorised() error {
	switch {
	case c.session.Ended():
		return wire.Errorf(wire.ConnectionBroken, "the session has ended")
	case c.permit.needs == anyone || c.session.Administers(c.permit.needs):
		return nil
	case c.permit.also != nil && c.Name != "":
		return c.permit.also(c)
	}
	return c.refuse(c.permit.needs)
}

// look calls do under the lock, if the caller is still authorised.
func (c call) look(do func() error) error {
	c.server.Lock()
	defer c.server.Unlock()
	if err := c.authorised(); err != nil {
		return err
	}
	return do()
}

// stillAuthorised is for between the parts of a long answer.
func (c call) stillAuthorised() error {
	return c.look(func() error { return nil })
}

// alter is the server's, if the caller is still authorised once that has the lock.
func (c call) alter(change func() error) error {
	return c.server.alter(func() error {
		if err := c.authorised(); err != nil {
			return err
		}
		return change()
	})
}

func (c call) refuse(needs config.Privilege) error {
	return c.session.Refuse(wire.Errorf(wire.NotAuthorised, "only an administrator may run %s, and %s is not one with the %s privilege: "+
		"run it as root or as the directory's owner, who can run `barge grant WHO --admin %[3]s`", c.Verb, c.caller, needs))
}

func holding(privilege config.Privilege) func(call) error {
	return func(c call) error { return c.session.Authorise(c.Name, privilege) }
}

// programKeys are those that the setprop privilege covers.
var programKeys = []string{"delivery_mode", "max_depth", "max_length"}

func (c call) maySetProperties() error {
	if slices.ContainsFunc(c.Settings, func(s config.Setting) bool { return !slices.Contains(programKeys, s.Key) }) {
		return c.refuse(config.Unlimited)
	}
	return c.session.Authorise(c.Name, config.SetProp)
}

func (c call) queue() (admin.QueueStatus, error) {
	if _, err := queues.find(c); err != nil {
		return admin.QueueStatus{}, err
	}
	return c.server.engine.QueueStatus(c.Name)
}

func (c call) queues() ([]admin.QueueStatus, error) {
	return c.server.engine.ListQueues(c.server), nil
}

func (c call) channels() (all []admin.ChannelStatus, err error) {
	err = c.look(func() error {
		all = c.server.channels()
		return nil
	})
	return all, err
}

// replySpell is about how many bytes of a reply are queued under one hold of the lock.
const replySpell = 256 << 10

// reply sends items once all that they could tell of is synced. The caller does not hold the lock.
func reply[T any](c call, items ...T) error {
	frames, err := admin.Items(c.number, items...)
	for len(frames) > 0 && err == nil {
		c.server.Lock()
		for size := 0; len(frames) > 0 && size < replySpell; frames = frames[1:] {
			c.Send(frames[0], c.server.engine.Written())
			size += len(frames[0].(*wire.Item).JSON)
		}
		c.server.Unlock()
		if len(frames) > 0 {
			err = c.outbox.AwaitRoom(c.life)
		}
	}
	return err
}

// listing calls list without the lock.
func listing[T any](also func(call) error, list func(call) ([]T, error)) command {
	return command{config.Display, also, func(c call) error {
		items, err := list(c)
		if err != nil {
			return err
		}
		return reply(c, items...)
	}}
}

func showing[T any](also func(call) error, find func(call) (T, error)) command {
	return command{config.Display, also, func(c call) error {
		var item T
		err := c.look(func() (err error) {
			item, err = find(c)
			return err
		})
		if err != nil {
			return err
		}
		return reply(c, item)
	}}
}

func changing(also func(call) error, change func(call) (admin.Changed, error)) command {
	return command{config.Unlimited, also, func(c call) error {
		result, err := change(c)
		if err != nil {
			return err
		}
		if !c.DryRun {
			c.audit(result.Changes...)
		}
		return reply(c, result.Shortened())
	}}
}

func (c call) audit(changes ...string) {
	log := c.server.child.Log.With().Str("user", c.caller.User).Str("from", c.caller.From).Str("command", string(c.Verb)).Logger()
	logChanges(log, changes, "carried out a command")
}

func changed(lines ...string) admin.Changed {
	return admin.Changed{Changes: append([]string{}, lines...), Warnings: []string{}}
}

func (c call) forChild() error {
	s, name := c.server, c.hello.Name
	isChannel := c.hello.Role == wire.RoleChannel
	s.Lock()
	catalog := s.catalog()
	channel, hasChannel := catalog.Channels[name]
	listener, hasListener := catalog.Listeners[name]
	active := s.engine.Active(channel)
	if rights := s.engine.Rights(); c.Verb == admin.OwnDefinition {
		channel, listener = rights.Gate.Channel(channel, rights), rights.Gate.Listener(listener)
	}
	if c.Verb == admin.ReportLink && isChannel {
		s.links[name] = reportedLink{c.Link, c.conn, c.Control}
	}
	s.Unlock()
	switch {
	case isChannel && !hasChannel || !isChannel && !hasListener:
		return wire.Errorf(wire.UnknownObject, "%s is no longer defined", name)
	case c.Verb == admin.HasWork && !active:
		return wire.Errorf(wire.ChannelEnded, "channel %s is at rest", name)
	case c.Verb == admin.HasWork || c.Verb == admin.ReportLink && isChannel:
		return nil
	case c.Verb == admin.WhyNoChannel && !isChannel:
		return c.whyNoChannel()
	case c.Verb == admin.OpenSession && !isChannel:
		return c.openSession()
	case c.Verb == admin.CloseSession && !isChannel:
		return c.closeSession()
	case c.Verb == admin.Redeem && isChannel:
		return c.redeem()
	case c.Verb == admin.OwnDefinition && isChannel:
		return reply(c, channel)
	case c.Verb == admin.OwnDefinition:
		return reply(c, listener)
	}
	return wire.Errorf(wire.NotAuthorised, "a process in this role may not do that")
}
