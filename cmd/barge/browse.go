package main

import (
	"context"
	"errors"
	"iter"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
)

func (a *app) browseCommand() *cobra.Command {
	var o readOptions
	command := a.command("browse QUEUE", "Print messages, and leave them on their queue", func(args []string) error {
		limit, err := o.limit()
		if err != nil {
			return err
		}
		conn, err := a.dial()
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		return a.browse(conn, args[0], limit, &o)
	})
	o.addTo(command)
	return command
}

func (a *app) browse(conn *client.Conn, queue string, limit int, o *readOptions) error {
	dog, printed := a.watchdog(0), 0
	next, stop := iter.Pull2(conn.Browse(dog.ctx, queue, o.selectors...))
	defer stop()
	for ; limit == 0 || printed < limit; printed++ {
		var m *client.Message
		if err := dog.during(func(context.Context) (err error) { m, err, _ = next(); return err }); err != nil {
			return err
		}
		if m == nil {
			break
		}
		if err := o.saver.save(m, dog); err != nil {
			return err
		}
		if !a.json {
			explain(m)
		}
		text, err := a.render(m, o)
		if err == nil {
			_, err = os.Stdout.Write(text)
		}
		if errors.Is(err, syscall.EPIPE) {
			return nil // the reader has seen enough
		} else if err != nil {
			return err
		}
	}
	if printed == 0 {
		return errNoMessage(queue)
	}
	return nil
}

// explain says what a body alone does not.
func explain(m *client.Message) {
	if dead := m.DeadLetter; dead != nil {
		note("dead letter %s, for %s, since %s: reason %d: %s", m.ID, inert(m.Destination), dead.Time.Format(time.DateTime), dead.Reason, inert(dead.Text))
	}
	for _, a := range m.Attachments {
		note("attachment %q, %s", a.Name, humanize.IBytes(uint64(a.Size)))
	}
}
