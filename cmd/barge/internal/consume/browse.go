package consume

import (
	"context"
	"errors"
	"iter"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/terminal"
)

// Browse prints messages, and leaves them on their queue.
func Browse(mgr *manager.Handle, o Options) error {
	conn, err := mgr.Dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	dog := mgr.Watchdog(0)
	next, stop := iter.Pull2(conn.Browse(dog.Context(), o.Queue, o.Selectors...))
	defer stop()
	printed := 0
	for !o.reached(printed) {
		var m *client.Message
		err := dog.During(func(context.Context) (err error) {
			m, err, _ = next()
			return err
		})
		if err != nil {
			return err
		}
		if m == nil {
			break
		}
		if _, err := o.Saver.Save(m, dog); err != nil {
			return err
		}
		err = printBrowsed(m, o.Format)
		if errors.Is(err, syscall.EPIPE) {
			return nil // the reader has seen enough
		}
		if err != nil {
			return err
		}
		printed++
	}
	if printed == 0 {
		return exit.NoMessageOn(o.Queue)
	}
	return nil
}

func printBrowsed(m *client.Message, format display.MessageFormat) error {
	if !format.JSON {
		explain(m)
	}
	text, err := format.Render(m, nil)
	if err != nil {
		return err
	}
	_, err = os.Stdout.Write(text)
	return err
}

// explain says what a body alone does not.
func explain(m *client.Message) {
	dead := m.DeadLetter
	if dead != nil {
		display.Notef("dead letter %s, for %s, since %s: reason %d: %s",
			m.ID, terminal.Line(m.Destination), dead.Time.Format(time.DateTime), dead.Reason, terminal.Line(dead.Text))
	}
	if m.DueIn > 0 {
		due := time.Now().Add(m.DueIn).Round(time.Second)
		display.Notef("message %s is delayed until %s", m.ID, due.Format(time.DateTime))
	}
	for _, a := range m.Attachments {
		display.Notef("attachment %q, %s", a.Name, humanize.IBytes(uint64(a.Size)))
	}
}
