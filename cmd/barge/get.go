package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/wire"
)

func (a *app) getCommand() *cobra.Command {
	g := getter{app: a}
	command := a.command("get QUEUE [COMMAND...]", "Take messages off a queue, and print them or give them to a command", func(args []string) error {
		g.queue, g.command = args[0], args[1:]
		if err := g.check(); err != nil {
			return err
		}
		return g.run()
	})
	command.Use = "get QUEUE [flags] [--exec -- COMMAND...]"
	command.Long = `Take messages off a queue, and print their bodies byte for byte.
A message is removed only once a pipe's reader has taken it, or a file has it synced.
A kernel queue gives it up at once, and takes it back at its tail if it cannot be printed.

With --exec, run COMMAND for each message, with the body on its standard input and the
fields in BARGE_* variables. Exit status 0 removes the message, and any other backs it out.`
	g.options.addTo(command)
	flags := command.Flags()
	flags.DurationVar(&g.wait, "wait", 0, "how long to wait for each message")
	flags.BoolVar(&g.follow, "follow", false, "wait for messages until interrupted, through restarts of the manager")
	flags.BoolVar(&g.exec, "exec", false, "run the command after -- for each message")
	flags.BoolVar(&g.options.saver.skip, "skip-attachments", false, "take messages that have attachments, and drop those")
	command.MarkFlagsMutuallyExclusive("follow", "wait")
	command.MarkFlagsMutuallyExclusive("exec", "lines")
	return command
}

func (g *getter) check() (err error) {
	switch {
	case g.wait < 0:
		return usageErrorf("--wait %s is not valid: use 0 or more", g.wait)
	case len(g.command) > 0 && !g.exec:
		return usageErrorf("%q is one argument too many", g.command[0])
	case g.exec && (len(g.command) == 0 || g.options.flags.ArgsLenAtDash() != 1):
		return usageErrorf("--exec needs a command, last and after two hyphens: barge get QUEUE --exec -- COMMAND")
	case g.exec:
		if _, err := exec.LookPath(g.command[0]); err != nil {
			return usageErrorf("cannot run %s: %v", g.command[0], errors.Unwrap(err))
		}
	}
	if g.follow {
		g.wait = math.MaxInt64
	}
	if g.limit, err = g.options.limit(); (g.follow || g.exec) && !g.options.flags.Changed("count") {
		g.limit = 0
	}
	return err
}

type getter struct {
	*app
	queue        string
	options      readOptions
	limit        int
	wait         time.Duration
	follow, exec bool
	command      []string

	conn           *client.Conn
	dog            *watchdog
	out            *output
	receiver       *client.Receiver
	printed        []*client.Message // and not yet safe with the reader
	taken, flushed int
}

func (g *getter) run() (err error) {
	if g.conn, err = g.dial(); err != nil {
		return err
	}
	defer func() { _ = g.conn.Close() }()
	// An interrupt stops between messages, so that all that was printed is acknowledged.
	interrupts := catchInterrupts(syscall.SIGINT)
	interrupted := interrupts.first
	context.AfterFunc(interrupts.second, func() {
		_ = g.conn.Close() // so that the manager takes it for no failure of a message
		cause, _ := errors.AsType[interruption](context.Cause(interrupted))
		cause.resend()
		os.Exit(exitFailed)
	})
	if g.dog = g.watchdog(0); g.exec {
		err = g.execute(interrupted)
	} else if g.out, err = newOutput(interrupted, os.Stdout, g.patienceWithReader()); err == nil {
		err = g.printAll(interrupted)
	}
	switch {
	case g.follow && interrupted.Err() != nil && exitStatus(err) != exitUnknown && (errors.Is(err, context.Cause(interrupted)) || outage(err)):
		return nil // which is how it ends
	case err == nil && g.taken == 0:
		return errNoMessage(g.queue)
	case errors.As(err, new(interruption)): // which get reports by an exit status, and not by the signal
		return exitError{exitStatus(err), err.Error()}
	}
	return err
}

func (g *getter) patienceWithReader() time.Duration {
	if g.follow {
		return math.MaxInt64
	}
	return g.timeout
}

// outage reports whether err is one that --follow waits out.
func outage(err error) bool {
	_, cutOff := errors.AsType[mayRepeat](err)
	return cutOff || errors.Is(err, client.ErrQuiescing) || errors.Is(err, client.ErrUnavailable) || errors.Is(err, client.ErrConnectionBroken) || errors.Is(err, client.ErrGetInhibited)
}

func (g *getter) printAll(interrupted context.Context) error {
	// Only the manager can say that the queue is empty, so a wait that has ended
	// is followed by a stream that does not wait.
	for waiting, lastOutage := g.wait > 0, ""; ; waiting = g.follow || g.wait > 0 && !waiting {
		before := g.taken
		err := g.stream(interrupted, waiting)
		switch {
		case g.follow && outage(err) && interrupted.Err() == nil:
			if err.Error() != lastOutage {
				note("barge: %v; waiting", err)
			}
			lastOutage = err.Error()
			backoff.Sleep(interrupted, firstPause)
		case err != nil || g.limit > 0 && g.taken == g.limit:
			return err
		case !waiting && (g.taken == before || g.wait == 0):
			return nil
		}
	}
}

// stream takes all that is on the queue or, if waiting, all that comes in time.
func (g *getter) stream(interrupted context.Context, waiting bool) error {
	options := client.ReceiveOptions{NoWait: !waiting, NoAttachments: g.options.saver.unprepared()}
	if g.limit > 0 {
		options.Limit = g.limit - g.taken
	}
	g.receiver = g.conn.Receive(g.queue, options, g.options.selectors...)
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
	if unsure := g.dog.during(g.receiver.Close); unsure != nil {
		return errMayRepeat(unsure)
	}
	return err
}

// A mayRepeat error says that a message has been dealt with, and perhaps not removed.
type mayRepeat struct{ error }

func (e mayRepeat) Unwrap() error { return e.error }

func errMayRepeat(cause error) error {
	return mayRepeat{fmt.Errorf("the last messages printed may be delivered again: %w", cause)}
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
	if g.follow && !g.exec && g.flushed < g.taken { // so that a later crash casts no doubt on these
		if g.flushed = g.taken; g.dog.during(g.receiver.Flush) != nil {
			note("barge: the last messages printed may be delivered again")
		}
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
		err = g.options.saver.save(m, g.dog)
	}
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
			g.printed = nil
			return errMayRepeat(err)
		}
	}
	g.taken, g.printed = g.taken+len(g.printed), g.printed[:0]
	return nil
}
