package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/produce"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) putCommand() *cobra.Command {
	command := newCommand("put ADDRESS [TEXT]", "Put a message, from TEXT, a file or standard input")
	command.Long = `Put a message on QUEUE, or on QUEUE@MANAGER at another site. Exit status 0 means that it is stored.
MANAGER may be a group of sites, or end in *. All those sites then get the message, or none does.`
	return a.completePut(command, addMessageFlags(command.Flags()), func(address string) string { return address })
}

func (a *app) publishCommand() *cobra.Command {
	command := newCommand("publish TOPIC [TEXT]", "Publish a message to a topic's subscriptions")
	command.Long = `Publish a message to TOPIC, which is a path such as prices/fruit. Every subscription that matches
gets it, or none does. If there is none, this says so, and still exits with 0.`
	message := addMessageFlags(command.Flags())
	command.Flags().BoolVar(&message.options.Message.Retain, "retain", false,
		"keep it for whoever subscribes later, until the topic has another")
	return a.completePut(command, message, client.Topic)
}

// completePut gives a command put's flags and work. Its first argument gives the address.
func (a *app) completePut(command *cobra.Command, message *messageFlags, address func(string) string) *cobra.Command {
	flags := command.Flags()
	flags.StringVar(&message.options.Message.Supersede, "supersede", "",
		"replace any message with this `key` that still waits for the same address")
	lines := flags.Bool("lines", false, "make a message of each line")
	flags.DurationVar(&message.options.Wait, "wait", 0,
		"how long each message may wait for room, if the queue or the disk is full")
	atomic := flags.Bool("atomic", false, "with --lines, store all the lines or none")
	flags.DurationVar(&message.options.Message.Delay, "delay", 0, "how long until it may be delivered")
	at := flags.String("at", "", "the `time` from which it may be delivered, such as 09:30 or 2031-03-01T09:30:00Z")
	watching := addWatchFlags(command)
	command.MarkFlagsMutuallyExclusive("delay", "at")
	for _, ofOneMessage := range []string{"attach", "own-id", "group-last"} {
		command.MarkFlagsMutuallyExclusive("lines", ofOneMessage)
	}
	return a.setRun(command, func(args []string) error {
		o, err := message.parse(args, a.json)
		if err != nil {
			return err
		}
		o.Address = address(o.Address)
		if flags.Changed("at") {
			o.At, err = produce.ParseTime(*at, time.Now())
		}
		switch {
		case err != nil:
			return err
		case o.Message.Delay < 0 || o.Message.Delay > wire.MaxDelay:
			return exit.Usagef("--delay %s is not valid: use from 0 to 10 years", o.Message.Delay)
		case watching.given():
			return watching.run(&a.mgr, o)
		case *atomic && !*lines:
			return exit.Usagef("--atomic needs --lines")
		case *lines && len(o.Message.Key) > produce.MaxLinesKey:
			return exit.Usagef("--key is too long: with --lines, use at most %d bytes", produce.MaxLinesKey)
		case *atomic:
			return produce.PutLinesAtomically(&a.mgr, o)
		case *lines:
			return produce.PutLines(&a.mgr, o)
		}
		return produce.Put(&a.mgr, o)
	})
}

func (a *app) requestCommand() *cobra.Command {
	command := newCommand("request ADDRESS [TEXT]", "Put a message, and print the reply")
	command.Long = `Put a message, and print the reply. Whoever serves ADDRESS puts that to the request's
reply-to address, with its correlation id. Exit status 3 means that none came in time.`
	message := addMessageFlags(command.Flags())
	command.Flags().DurationVar(&message.options.Wait, "wait", 30*time.Second, "how long to wait for the reply")
	return a.setRun(command, func(args []string) error {
		if message.options.Wait <= 0 {
			return exit.Usagef("--wait %s is not valid: use more than 0", message.options.Wait)
		}
		o, err := message.parse(args, a.json)
		if err != nil {
			return err
		}
		return produce.Request(&a.mgr, o)
	})
}
