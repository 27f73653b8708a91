package main

import (
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/hostqueue"
	"github.com/bargemq/barge/cmd/barge/internal/mqclient"
	"github.com/bargemq/barge/ipc/classic"
)

func (a *app) ipcsCommand() *cobra.Command {
	var view hostqueue.View
	command := newCommand("ipcs", "List the host's System V queues, with Barge's names for them")
	flags := command.Flags()
	flags.BoolP("queues", "q", false, "message queues, which is all that this shows")
	flags.BoolP("all", "a", false, "every kind that this shows, which is the same as -q")
	flags.BoolP("bytes", "b", false, "sizes in bytes, as they always are")
	flags.BoolVarP(&view.Creators, "creator", "c", false, "the user and group that made each, and that own it")
	flags.Int32VarP(&view.ID, "id", "i", -1, "everything about the queue with this `id`")
	flags.BoolVarP(&view.Limits, "limits", "l", false, "the kernel's limits")
	flags.BoolVarP(&view.Times, "time", "t", false, "when each was last sent to, received from and changed")
	flags.BoolVarP(&view.PIDs, "pid", "p", false, "the last process to send and to receive")
	flags.BoolVarP(&view.Summary, "summary", "u", false, "totals")
	watch := flags.Bool("watch", false, "show it again every second")
	return a.setRun(command, func([]string) error {
		if view.ID < 0 && flags.Changed("id") {
			return exit.Usagef("-i %d: an id is 0 or more", view.ID)
		}
		if a.json && view.Shapes() > 1 {
			return exit.Usagef("--json prints one thing: choose the queues, -i, -l or -u")
		}
		show := func() error { return hostqueue.Show(view, a.json) }
		if !*watch {
			return show()
		}
		display.Watch(show, a.json)
		return nil
	})
}

func (a *app) ipcrmCommand() *cobra.Command {
	var o hostqueue.RemoveOptions
	command := newCommand("ipcrm [NAME]", "Remove System V queues, by Barge's name, id or key")
	command.Long = `Remove System V queues. NAME is QUEUE or QUEUE@MANAGER, as barge ipcs shows it.
A queue that is in use or holds messages is refused unless forced. A manager makes its own queues again.`
	flags := command.Flags()
	flags.Int32SliceVarP(&o.IDs, "queue-id", "q", nil, "the queue with this `id`")
	flags.StringSliceVarP(&o.Keys, "queue-key", "Q", nil, "the queue with this `key`")
	flags.BoolVar(&o.Orphans, "orphans", false, "the queues that Barge made and no manager will use again")
	flags.BoolVarP(&o.Force, "force", "f", false, "even those that are in use or hold messages")
	flags.BoolVarP(&o.DryRun, "dry-run", "n", false, "say what would go, and remove nothing")
	return a.setRun(command, func(args []string) error {
		o.Names = args
		if len(o.Names)+len(o.IDs)+len(o.Keys) == 0 && !o.Orphans {
			return exit.Usagef("say which queues to remove: NAME, -q ID, -Q KEY or --orphans")
		}
		return hostqueue.Remove(&a.mgr, o, a.json)
	})
}

func (a *app) classicCommand() *cobra.Command {
	var call mqclient.Call
	command := newCommand("classic HOST[:PORT] QUEUE 1|0 [FILE]",
		"Get (1) or put (0) through a listener, in the classic protocol")
	command.Long = `Get (1) or put (0) through a listener, in the classic protocol. The port defaults to 1524.
A put sends FILE, or standard input, as one message. A get waits for a message, and prints it and
whatever else is queued, or appends them to FILE. They have left the queue by then.`
	flags := command.Flags()
	flags.Int64Var(&call.Type, "type", 0, "the type to put (default 1), or to select as msgrcv does")
	flags.BoolVar(&call.Lines, "lines", false, "end each message that is got with a newline")
	flags.DurationVar(&call.Wait, "wait", 0, "how long a get waits for its first message (default: for ever)")
	return a.setRun(command, func(args []string) error {
		op := args[2]
		if len(op) != 1 || !classic.IsOp(op[0]) {
			return exit.Usagef("%q is neither 1, to get, nor 0, to put", op)
		}
		call.Address = args[0]
		call.Queue = args[1]
		call.Timeout = a.mgr.Timeout
		if len(args) > 3 {
			call.File = args[3]
		}
		if classic.Op(op[0]) == classic.Get {
			return mqclient.Get(call)
		}
		if !flags.Changed("type") {
			call.Type = 1
		}
		return mqclient.Put(call)
	})
}
