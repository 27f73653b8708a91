package command

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// A command is what a verb does, and who may have that done.
type command struct {
	needs config.Privilege // Display, Unlimited or anyone
	// also, if set, decides on everyone else. It is called under the lock.
	also func(call) error
	run  func(call) error
}

var commands map[admin.Verb]command

// The table is made here because some commands look others up in it.
func init() { commands = table() }

func table() map[admin.Verb]command {
	return map[admin.Verb]command{
		admin.Health:    {config.Display, nil, call.health},
		admin.Processes: {config.Display, nil, call.processes},
		admin.Stop:      {config.Unlimited, nil, call.stop},
		admin.Reload:    changing(nil, call.reload),
		admin.AddText:   {config.Unlimited, nil, call.addText},
		admin.Apply:     changing(nil, call.apply),
		admin.MQSC:      {config.Display, nil, call.mqsc},
		admin.Dump:      {config.Display, nil, call.dump},
		admin.Backup:    {config.Unlimited, nil, call.backup},
		admin.SyncTimes: {config.Display, nil, call.syncTimes},

		admin.Trace: listing(nil, call.trace),

		admin.ListQueues:   listing(nil, call.listQueues),
		admin.ShowQueue:    showing(granted(config.GetProp), call.showQueue),
		admin.DefineQueue:  changing(nil, queues.define),
		admin.AlterQueue:   changing(call.maySetProperties, queues.alter),
		admin.DeleteQueue:  changing(nil, queues.delete),
		admin.ClearQueue:   changing(nil, call.clear),
		admin.MoveMessages: {config.Unlimited, granted(config.Fetch), call.move},

		admin.ListSubscriptions:  listing(nil, call.listSubscriptions),
		admin.ShowSubscription:   showing(nil, call.showSubscription),
		admin.DefineSubscription: changing(nil, subscriptions.define),
		admin.AlterSubscription:  changing(nil, subscriptions.alter),
		admin.DeleteSubscription: changing(nil, subscriptions.delete),
		admin.ClearSubscription:  changing(nil, call.clearSubscription),
		admin.ListRetained:       listing(nil, call.listRetained),
		admin.ClearRetained:      changing(nil, call.clearRetained),
		admin.ShowTopicObject:    {anyone, nil, call.showTopicObject},

		admin.ListChannels:   listing(nil, call.listChannels),
		admin.ShowChannel:    showing(nil, call.showChannel),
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

		admin.ListProcesses: listing(nil, processes.list),
		admin.ShowProcess:   showing(nil, processes.find),
		admin.DefineProcess: changing(nil, processes.define),
		admin.AlterProcess:  changing(nil, processes.alter),
		admin.DeleteProcess: changing(nil, processes.delete),

		admin.ListUsers:  listing(nil, call.listUsers),
		admin.ShowUser:   showing(nil, call.showUser),
		admin.DefineUser: changing(nil, users.define),
		admin.AlterUser:  changing(nil, users.alter),
		admin.DeleteUser: changing(nil, users.delete),

		admin.ListGroups:  listing(nil, groups.list),
		admin.ShowGroup:   showing(nil, groups.find),
		admin.DefineGroup: changing(nil, groups.define),
		admin.AlterGroup:  changing(nil, groups.alter),
		admin.DeleteGroup: changing(nil, groups.delete),

		admin.ListGrants: listing(granted(config.GetSec), call.listGrants),
		admin.Grant:      changing(call.maySetGrants, call.grant),
		admin.Revoke:     changing(call.maySetGrants, call.revoke),

		admin.Key:        {config.Display, nil, call.key},
		admin.RotateKey:  changing(nil, call.rotateKey),
		admin.Invite:     changing(nil, call.invite),
		admin.Join:       changing(nil, call.join),
		admin.RevokeSite: changing(nil, call.revokeSite),

		admin.ListSites:    listing(nil, call.listSites),
		admin.ShowSite:     listing(nil, call.showSite),
		admin.AlterSites:   changing(nil, call.alterSites),
		admin.StartSites:   changing(nil, call.controlSites),
		admin.StopSites:    changing(nil, call.controlSites),
		admin.ResolveSites: changing(nil, call.resolveSites),
		admin.RemoveSite:   changing(nil, call.removeSite),

		admin.RunAtSite:   {config.Display, nil, call.runAtSite},
		admin.OrderSites:  changing(nil, call.orderSites),
		admin.ListOrders:  listing(nil, call.listOrders),
		admin.CancelOrder: changing(nil, call.cancelOrder),
		admin.LogTail:     {config.Unlimited, nil, call.logTail},

		admin.Assign:          changing(nil, call.assign),
		admin.TryAssignment:   {config.Unlimited, nil, call.tryAssignment},
		admin.Unassign:        changing(nil, call.unassign),
		admin.ListAssignments: listing(nil, call.listAssignments),

		admin.ListReplicas:  listing(nil, call.listReplicas),
		admin.InviteReplica: changing(nil, call.inviteReplica),
		admin.RemoveReplica: changing(nil, call.removeReplica),
		admin.HandOver:      {config.Unlimited, nil, call.handOver},

		admin.ShowManager: showing(nil, call.showManager),
		admin.WhoAmI:      {anyone, nil, call.whoAmI},
		admin.ListRights:  {anyone, nil, call.listRights},
		admin.ShowRights:  {anyone, nil, call.showRights},
		admin.ConsoleLink: {anyone, nil, call.consoleLink},
	}
}

// listing makes a command that answers with many items. It calls list without the lock.
func listing[T any](also func(call) error, list func(call) ([]T, error)) command {
	return command{config.Display, also, func(c call) error {
		items, err := list(c)
		if err != nil {
			return err
		}
		return reply(c, items...)
	}}
}

// showing makes a command that answers with one item. It calls find under the lock.
func showing[T any](also func(call) error, find func(call) (T, error)) command {
	return command{config.Display, also, func(c call) error {
		var item T
		err := c.ifAuthorised(func() (err error) {
			item, err = find(c)
			return err
		})
		if err != nil {
			return err
		}
		return reply(c, item)
	}}
}

// changing makes a command that is audited, and answers with what it changed. It calls change without the lock.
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
