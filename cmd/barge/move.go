package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) moveCommand() *cobra.Command {
	var order admin.Move
	var o selectOptions
	var reason uint32
	command := a.command("move FROM [TO]", "Move messages to another queue, or dead letters to where they were going", func(args []string) error {
		if err := o.check(); err != nil {
			return err
		}
		if o.flags.Changed("count") && order.Count < 1 {
			return usageErrorf("--count %d is not valid: use 1 or more", order.Count)
		}
		if len(args) > 1 && args[1] == "" || o.flags.Changed("destination") && order.Destination == "" {
			return usageErrorf("an address is empty")
		} else if len(args) > 1 {
			order.To = args[1]
		}
		order.Type, order.ID, order.CorrelID, order.Reason = o.mtype, o.parsedID, []byte(o.correlID), wire.Reason(reason)
		return a.move(admin.Request{Verb: admin.MoveMessages, Name: args[0], Move: order})
	})
	command.Long = `Move messages to the address TO or, with none, dead letters to where they were going.
Each leaves one queue and joins the other in one transaction. Those that are refused stay.`
	o.addTo(command.Flags())
	command.Flags().Int64VarP(&order.Count, "count", "n", 0, "how many messages, at most (default all)")
	command.Flags().Uint32Var(&reason, "reason", 0, "select the dead letters with this reason `code`")
	command.Flags().StringVar(&order.Destination, "destination", "", "select the messages that were going to this `address`")
	return command
}

func (a *app) move(request admin.Request) error {
	ctx, cancel := a.patience()
	defer cancel()
	conn, err := a.connect(ctx, home.ClientSocket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// The manager reports as it goes, so a long move is not taken for silence.
	var result admin.Moved
	dog := a.watchdog(0)
	interrupted := catchInterrupts().first
	dog.follow(interrupted)
	err = dog.during(func(ctx context.Context) error {
		return admin.CallEach(ctx, conn, request, func(progress admin.Moved) { result = progress; dog.feed() })
	})
	switch {
	case a.json:
		_ = printJSON(result) // the exit status says only how the move went
	case wire.ReasonOf(err) == wire.OutcomeUnknown:
		note("moved at least %s: run the command again for the rest", admin.Messages(result.Moved))
	case err == nil || result.Moved > 0:
		note("moved %s", admin.Messages(result.Moved))
	}
	switch {
	case err != nil && interrupted.Err() != nil:
		return context.Cause(interrupted)
	case err != nil:
		return err
	case result.Left > 0:
		return fmt.Errorf("left %s on %s, starting with %s", admin.Messages(result.Left), request.Name, result.Problem)
	case result.Moved == 0:
		return exitError{status: exitNoMessage}
	}
	return nil
}
