package main

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
)

type putOptions struct {
	messageOptions
	lines bool
	wait  time.Duration
}

type putReport struct {
	Stored int    `json:"stored"`
	ID     string `json:"id,omitempty"` // of the last
}

func (a *app) putCommand() *cobra.Command {
	var o putOptions
	command := a.command("put ADDRESS [TEXT]", "Put a message, from TEXT, a file or standard input", func(args []string) error {
		input, err := o.open(args[1:])
		if err != nil {
			return err
		}
		defer func() { _ = input.Close() }()
		return a.put(args[0], input, o)
	})
	command.Long = "Put a message on QUEUE, or on QUEUE@MANAGER at another site. Exit status 0 means that it is stored."
	o.addTo(command.Flags())
	command.Flags().BoolVar(&o.lines, "lines", false, "make a message of each line")
	command.Flags().DurationVar(&o.wait, "wait", 0, "how long each message may wait for room, if the queue or the disk is full")
	command.MarkFlagsMutuallyExclusive("lines", "attach")
	return command
}

func (a *app) put(address string, input io.Reader, o putOptions) error {
	p := &putter{app: a, dog: a.watchdog(max(o.wait, 0)), message: o.message}
	err := p.put(address, input, o)
	if o.lines {
		err = p.accountForLines(err)
	}
	if a.json && p.pipeline != nil {
		report := putReport{Stored: p.stored}
		if p.stored > 0 {
			report.ID = p.last.String()
		}
		if failure := printJSON(report); failure != nil { // the exit status says only whether it is stored
			note("warning: %v", failure)
		}
	}
	return err
}

type putter struct {
	app          *app
	pipeline     *client.Pipeline
	dog          *watchdog
	message      client.Message
	sent, stored int
	last         client.ID
}

func (p *putter) put(address string, input io.Reader, o putOptions) (err error) {
	p.message.Attachments, err = attach(o.attach, p.dog)
	if err != nil {
		return err
	}
	conn, err := p.app.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	p.pipeline = conn.Pipeline(address, client.WaitForRoom(o.wait))
	if o.lines {
		return p.putLines(input)
	}
	body, err := o.readBody(input)
	if err == nil {
		err = p.send(body)
	}
	if err != nil {
		return err
	}
	return p.confirm(0)
}

func (p *putter) send(body []byte) error {
	p.message.Body = body
	err := p.dog.during(func(ctx context.Context) error { return p.pipeline.Send(ctx, p.message) })
	if err == nil {
		p.sent++
	}
	return err
}

// confirm waits until no more than keep puts are unconfirmed, or one fails.
func (p *putter) confirm(keep int) (err error) {
	for p.pipeline.Unconfirmed() > keep && err == nil {
		err = p.dog.during(func(ctx context.Context) error {
			id, err := p.pipeline.Confirm(ctx)
			if err == nil {
				p.stored, p.last = p.stored+1, id
			}
			return err
		})
	}
	return err
}
