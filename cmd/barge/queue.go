package main

import (
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/cmd/barge/internal/move"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) queueCommand() *cobra.Command {
	return newParent("queue", "List, show, define, alter, clear or delete queues, or move their messages",
		listCommand(a, "List the queues", admin.ListQueues, listing.Queues),
		showCommand[admin.QueueStatus](a, "Show a queue's definition and state", admin.ShowQueue),
		settingsCommand[config.Queue](a, "define", "Define a queue", admin.DefineQueue),
		settingsCommand[config.Queue](a, "alter", "Change a queue's definition", admin.AlterQueue),
		a.namingCommand("clear", "Delete the messages on a queue", admin.ClearQueue),
		a.deleteCommand("Delete an empty queue", admin.DeleteQueue),
		a.moveCommand())
}

// deleteCommand is for an object that holds messages.
func (a *app) deleteCommand(short string, verb admin.Verb) *cobra.Command {
	command := newCommand("delete NAME", short)
	purge := command.Flags().Bool("purge", false, "delete its messages too")
	return a.setRun(command, func(args []string) error {
		return a.change(admin.Request{Verb: verb, Name: args[0], Purge: *purge})
	})
}

func (a *app) moveCommand() *cobra.Command {
	var order admin.Move
	command := newCommand("move FROM [TO]", "Move messages to another queue, or dead letters to where they were going")
	command.Long = `Move messages to the address TO or, with none, dead letters to where they were going.
Each leaves one queue and joins the other in one transaction. Those that are refused stay.`
	flags := command.Flags()
	selection := addSelectFlags(flags)
	flags.Int64VarP(&order.Count, "count", "n", 0, "how many messages, at most (default all)")
	reason := flags.Uint32("reason", 0, "select the dead letters with this reason `code`")
	flags.StringVar(&order.Destination, "destination", "", "select the messages that were going to this `address`")
	return a.setRun(command, func(args []string) error {
		id, err := selection.parse()
		if err != nil {
			return err
		}
		if flags.Changed("count") && order.Count < 1 {
			return exit.Usagef("--count %d is not valid: use 1 or more", order.Count)
		}
		if len(args) > 1 {
			order.To = args[1]
		}
		if len(args) > 1 && order.To == "" || flags.Changed("destination") && order.Destination == "" {
			return exit.Usagef("an address is empty")
		}
		order.Type = selection.mtype
		order.ID = id
		order.Where = selection.where
		order.CorrelID = []byte(selection.correlID)
		order.Reason = wire.Reason(*reason)
		return move.Messages(&a.mgr, args[0], order, a.json)
	})
}
