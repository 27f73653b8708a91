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
	admin.Reload:    changing(nil, func(c call) (admin.Changed, error) { return c.server.reload() }),
	admin.AddText:   {config.Unlimited, nil, call.addText},
	admin.Apply:     changing(nil, call.apply),
	admin.MQSC:      {config.Display, nil, call.mqsc},
	admin.Dump:      {config.Display, nil, call.dump},
	admin.Backup:    {config.Unlimited, nil, call.backup},
	admin.SyncTimes: {config.Display, nil, call.syncTimes},

	admin.ListQueues:   listing(nil, func(c call) []admin.QueueStatus { return c.server.engine.Queues() }),
	admin.ShowQueue:    showing(holding(config.GetProp), call.queue),
	admin.DefineQueue:  changing(nil, queues.define),
	admin.AlterQueue:   changing(call.maySetProperties, queues.alter),
	admin.DeleteQueue:  changing(nil, queues.delete),
	admin.ClearQueue:   changing(nil, call.clear),
	admin.MoveMessages: {config.Unlimited, holding(config.Fetch), call.move},

	admin.ListChannels:   listing(nil, func(c call) []admin.ChannelStatus { return c.server.channels() }),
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
		err = call{c, request, f.Request}.forClient()
	} else if err == nil {
		err = call{c, request, f.Request}.forChild()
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
	if err := c.authorise(command); err != nil {
		return err
	}
	return command.run(c)
}

func (c call) authorise(command command) error {
	c.server.Lock()
	defer c.server.Unlock()
	c.session.Commanding(true)
	switch {
	case c.session.Ended():
		return wire.Errorf(wire.ConnectionBroken, "the session has ended")
	case command.needs == anyone || c.session.Administers(command.needs):
		return nil
	case command.also != nil && c.Name != "":
		return command.also(c)
	}
	return c.refuse(command.needs)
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

// reply sends items once all that they could tell of is synced. The caller does not hold the lock.
func reply[T any](c call, items ...T) error {
	frames, err := admin.Items(c.number, items...)
	c.server.Lock()
	defer c.server.Unlock()
	for _, f := range frames {
		c.Send(f, c.server.engine.Written())
	}
	return err
}

func listing[T any](also func(call) error, list func(call) []T) command {
	return command{config.Display, also, func(c call) error {
		c.server.Lock()
		items := list(c)
		c.server.Unlock()
		return reply(c, items...)
	}}
}

func showing[T any](also func(call) error, find func(call) (T, error)) command {
	return command{config.Display, also, func(c call) error {
		c.server.Lock()
		item, err := find(c)
		c.server.Unlock()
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
