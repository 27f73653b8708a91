package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) getCommand() *cobra.Command {
	g := getter{app: a}
	command := a.command("get QUEUE", "Take messages off a queue, and print their bodies", func(args []string) (err error) {
		g.queue = args[0]
		if g.limit, err = g.options.limit(); err != nil {
			return err
		}
		if g.wait < 0 {
			return usageErrorf("--wait %s is not valid: use 0 or more", g.wait)
		}
		return g.run()
	})
	command.Long = `Take messages off a queue, and print their bodies byte for byte.
A message is removed only once a pipe's reader has taken it, or a file has it synced.
A kernel queue gives it up at once, and takes it back at its tail if it cannot be printed.`
	g.options.addTo(command)
	command.Flags().DurationVar(&g.wait, "wait", 0, "how long to wait for each message")
	return command
}

type getter struct {
	*app
	queue   string
	options readOptions
	limit   int
	wait    time.Duration

	conn     *client.Conn
	dog      *watchdog
	out      *output
	receiver *client.Receiver
	printed  []*client.Message // and not yet safe with the reader
	taken    int
}

func (g *getter) run() (err error) {
	if g.conn, err = g.dial(); err != nil {
		return err
	}
	defer func() { _ = g.conn.Close() }()
	// An interrupt stops between messages, so that all that was printed is acknowledged.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(interrupted, stop) // a second one kills
	g.dog = g.watchdog(0)
	if g.out, err = newOutput(interrupted, os.Stdout, g.timeout); err != nil {
		return err
	}

	// Only the manager can say that the queue is empty, so a wait that has ended
	// is followed by a stream that does not wait.
	for waiting := g.wait > 0; ; waiting = !waiting {
		before := g.taken
		if err := g.stream(interrupted, waiting); err != nil {
			return err
		}
		if g.wait == 0 || g.limit > 0 && g.taken == g.limit || !waiting && g.taken == before {
			break
		}
	}
	if g.taken == 0 {
		return errNoMessage(g.queue)
	}
	return nil
}

// stream takes all that is on the queue or, if waiting, all that comes in time.
func (g *getter) stream(interrupted context.Context, waiting bool) error {
	options := client.ReceiveOptions{NoWait: !waiting}
	if g.limit > 0 {
		options.Limit = g.limit - g.taken
	}
	g.receiver = g.conn.Receive(g.queue, options, g.options.selectors...)
	before := g.taken
	var err error
	for err == nil {
		var m *client.Message
		if m, err = g.next(interrupted, waiting); err == nil {
			err = g.print(m)
		}
	}
	if errors.Is(err, client.ErrNoMessage) || errors.Is(err, errWaited) {
		err = nil
	}
	err = errors.Join(err, g.acknowledge())
	if unsure := g.dog.during(g.receiver.Close); unsure != nil && g.taken+len(g.printed) > before {
		return wire.Errorf(wire.OutcomeUnknown, "the last messages printed may be delivered again: %v", errors.Unwrap(unsure))
	}
	return err
}

var errWaited = errors.New("the wait is over")

func (g *getter) next(interrupted context.Context, waiting bool) (*client.Message, error) {
	if interrupted.Err() != nil {
		return nil, context.Cause(interrupted)
	}
	// With a context that has ended, Next returns only what has already come.
	if m, err := g.receiver.Next(ended); !errors.Is(err, context.Canceled) {
		return m, err
	}
	if err := g.acknowledge(); err != nil {
		return nil, err
	}
	patience, expiry := g.timeout, g.errTimeout()
	if waiting {
		patience, expiry = g.wait, errWaited
	}
	ctx, cancel := context.WithTimeoutCause(interrupted, patience, expiry)
	defer cancel()
	return g.receiver.Next(ctx)
}

var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (g *getter) print(m *client.Message) error {
	text, err := g.render(m, &g.options)
	if err == nil {
		err = g.out.write(text)
	}
	if errors.Is(err, errStillReadable) {
		return wire.Errorf(wire.OutcomeUnknown, "the message stays on %s, %v", g.queue, err)
	} else if err != nil {
		if m.PutTime.IsZero() { // it came from a kernel queue
			return fmt.Errorf("the message goes back on %s, at the tail: %w", g.queue, err)
		}
		return fmt.Errorf("the message stays on %s: %w", g.queue, err)
	}
	if g.printed = append(g.printed, m); !g.out.isFile || len(g.printed) == syncEvery {
		return g.acknowledge()
	}
	return nil
}

// syncEvery is how many messages may share one sync of the output file.
const syncEvery = 256

func (g *getter) acknowledge() error {
	if len(g.printed) == 0 {
		return nil
	}
	if err := g.out.sync(); err != nil {
		g.printed = nil // a failed sync is never retried
		return fmt.Errorf("the last messages stay on %s: %w", g.queue, err)
	}
	for _, m := range g.printed {
		if err := g.receiver.Ack(m); err != nil {
			return err
		}
	}
	g.taken, g.printed = g.taken+len(g.printed), g.printed[:0]
	return nil
}
