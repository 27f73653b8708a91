package produce

import (
	"context"
	"errors"
	"os"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/attachment"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
	"github.com/bargemq/barge/ipc/wire"
)

// Request puts a message, and prints the reply.
func Request(mgr *manager.Handle, o Options) error {
	input, err := o.Source.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	o.Message.Body, err = o.Source.readBody(input)
	if err != nil {
		return err
	}
	waitOver := wire.Errorf(wire.NoMessage,
		"the wait of %s is over: see that something serves the queue, or allow longer with --wait", o.Wait)
	dog := watchdog.New(o.Wait, waitOver)
	o.Message.Attachments, err = attachment.FromFiles(o.Source.Attach, dog)
	if err != nil {
		return err
	}
	conn, err := mgr.Dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	var reply *client.Message
	err = dog.During(func(ctx context.Context) (err error) {
		reply, err = conn.Request(ctx, o.Address, o.Message)
		return err
	})
	if errors.Is(err, client.ErrNoReply) && errors.Is(err, waitOver) {
		return exit.Errorf(exit.NoMessage, "%v", err)
	}
	if err != nil {
		return err
	}
	text, err := display.MessageFormat{JSON: o.JSON}.Render(reply, nil)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(text)
	return err
}
