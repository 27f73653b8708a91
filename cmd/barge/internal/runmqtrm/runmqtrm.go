// Package runmqtrm is a trigger monitor with the flags and output of IBM MQ's. It reads an initiation
// queue, and starts the program that each trigger message names, as the user who runs it.
package runmqtrm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/terminal"
	"github.com/bargemq/barge/ipc/wire"
)

// Name is the one under which barge is this program.
const Name = "runmqtrm"

// IBM MQ's exit statuses.
const (
	interrupted = 10
	notStarted  = 20
)

const (
	usage   = "usage: runmqtrm [-m MANAGER] [-q INITQ]"
	timeout = 30 * time.Second
	// getWait is how long one get waits. Another follows it.
	getWait = time.Hour
	// reopenPause is for a replica that is handing over the lead.
	reopenPause = time.Second
	// madeByManager leaves alone whatever else is on the queue, since a trigger message names a command to run.
	madeByManager = "JMSXUserID = '" + trigger.User + "'"
)

type monitor struct {
	mgr   manager.Handle
	queue string
	conn  *client.Conn
}

// Main runs the monitor until its manager stops, and returns the exit status.
func Main(args []string) int {
	m := &monitor{mgr: manager.Handle{Timeout: timeout}}
	if err := m.parse(args); err != nil {
		display.Notef("%s: %v\n%s", Name, err, usage)
		return notStarted
	}
	handle, err := m.connect()
	if err != nil {
		display.Notef("%s: %v", Name, err)
		return notStarted
	}
	announce("Barge trigger monitor started.")
	display.Notef("%s: %v", Name, m.watch(handle))
	announce("Barge trigger monitor ended.")
	return interrupted
}

func (m *monitor) parse(args []string) error {
	flags := pflag.NewFlagSet(Name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVarP(&m.mgr.Name, "manager", "m", "", "")
	flags.StringVarP(&m.queue, "queue", "q", config.DefaultInitiationQueue, "")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%.64q follows no flag", flags.Arg(0))
	}
	return nil
}

func (m *monitor) connect() (handle *client.Handle, err error) {
	m.conn, err = m.mgr.Dial()
	if err != nil {
		return nil, err
	}
	return m.open()
}

// open makes the default queue if need be, since IBM MQ always has it.
func (m *monitor) open() (*client.Handle, error) {
	ctx, cancel := m.mgr.Context()
	defer cancel()
	handle, err := m.conn.Open(ctx, m.queue, client.ToFetch)
	if !errors.Is(err, client.ErrUnknownQueue) || m.queue != config.DefaultInitiationQueue {
		return handle, err
	}
	_, refusal := manager.AskOne[admin.Changed](&m.mgr, admin.Request{Verb: admin.DefineQueue, Name: m.queue})
	if refusal != nil && wire.ReasonOf(refusal) != wire.AlreadyExists {
		return nil, err
	}
	return m.conn.Open(ctx, m.queue, client.ToFetch)
}

// watch returns why it can go on no longer. The connection itself outlasts a crash or a failover.
func (m *monitor) watch(handle *client.Handle) (err error) {
	for err == nil {
		err = m.serve(handle)
		// The default queue goes with the last queue that names it, unless someone has defined it.
		wasImplied := errors.Is(err, client.ErrUnknownQueue) && m.queue == config.DefaultInitiationQueue
		if wasImplied || m.isHandover(err) {
			handle, err = m.reopen(handle)
		}
	}
	return err
}

func (m *monitor) isHandover(err error) bool {
	return errors.Is(err, client.ErrQuiescing) && m.mgr.IsReplica()
}

func (m *monitor) reopen(old *client.Handle) (*client.Handle, error) {
	ctx, cancel := m.mgr.Context()
	defer cancel()
	_ = old.Close(ctx) // which the manager may have done already
	for {
		handle, err := m.open()
		if !m.isHandover(err) {
			return handle, err
		}
		time.Sleep(reopenPause)
	}
}

// serve has the handle open while a program runs, so that the manager goes on making triggers.
func (m *monitor) serve(handle *client.Handle) error {
	for {
		fmt.Println(strings.Repeat("_", 50))
		announce("Waiting for a trigger message")
		got, err := next(handle)
		if err != nil {
			return err
		}
		if err := m.start(got.Body); err != nil {
			announce("Error starting triggered application: " + err.Error())
		} else {
			announce("End of application trigger.")
		}
	}
}

func next(handle *client.Handle) (*client.Message, error) {
	for {
		got, err := handle.Get(context.Background(), getWait, client.Where(madeByManager))
		// A trigger whose fate is unknown is made again, since the connection has broken.
		if !errors.Is(err, client.ErrNoMessage) && !errors.Is(err, client.ErrOutcomeUnknown) {
			return got, err
		}
	}
}

func announce(text string) {
	fmt.Println(time.Now().Format("01/02/06  15:04:05"), ":", terminal.Line(text))
}
