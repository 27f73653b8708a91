package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) requestCommand() *cobra.Command {
	var o messageOptions
	var wait time.Duration
	command := a.command("request ADDRESS [TEXT]", "Put a message, and print the reply", func(args []string) error {
		if wait <= 0 {
			return usageErrorf("--wait %s is not valid: use more than 0", wait)
		}
		input, err := o.open(args[1:])
		if err != nil {
			return err
		}
		defer func() { _ = input.Close() }()
		if o.message.Body, err = o.readBody(input); err != nil {
			return err
		}
		return a.request(args[0], &o, wait)
	})
	command.Long = `Put a message, and print the reply. Whoever serves ADDRESS puts that to the request's
reply-to address, with its correlation id. Exit status 3 means that none came in time.`
	o.addTo(command.Flags())
	command.Flags().DurationVar(&wait, "wait", 30*time.Second, "how long to wait for the reply")
	return command
}

func (a *app) request(address string, o *messageOptions, wait time.Duration) (err error) {
	dog := a.watchdog(0)
	dog.timeout, dog.cause = wait, wire.Errorf(wire.NoMessage, "the wait of %s is over: see that something serves the queue, or allow longer with --wait", wait)
	if o.message.Attachments, err = attach(o.attach, dog); err != nil {
		return err
	}
	conn, err := a.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var reply *client.Message
	err = dog.during(func(ctx context.Context) (err error) {
		reply, err = conn.Request(ctx, address, o.message)
		return err
	})
	if errors.Is(err, client.ErrNoReply) && errors.Is(err, dog.cause) {
		return exitError{exitNoMessage, err.Error()}
	} else if err != nil {
		return err
	}
	text, err := a.render(reply, &readOptions{})
	if err == nil {
		_, err = os.Stdout.Write(text)
	}
	return err
}
