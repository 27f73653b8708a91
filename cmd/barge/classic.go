package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/classic"
	"github.com/bargemq/barge/ipc/wire"
)

// classicName is the old client's name. Run under it, barge is `barge classic`.
const classicName = "mqclient"

type classicCall struct {
	*app
	frame classic.Frame
	file  string
	lines bool
	wait  time.Duration
}

func (a *app) classicCommand() *cobra.Command {
	c := classicCall{app: a}
	var command *cobra.Command
	command = a.command("classic HOST[:PORT] QUEUE 1|0 [FILE]", "Get (1) or put (0) through a listener, in the classic protocol", func(args []string) error {
		if len(args[2]) != 1 || !classic.IsOp(args[2][0]) {
			return usageErrorf("%q is neither 1, to get, nor 0, to put", args[2])
		}
		if c.frame.Op, c.frame.Queue = classic.Op(args[2][0]), args[1]; len(args) > 3 {
			c.file = args[3]
		}
		address := args[0]
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), classic.DefaultPort)
		}
		if c.frame.Op == classic.Get {
			return c.get(address)
		}
		if !command.Flags().Changed("type") {
			c.frame.Type = 1
		}
		return c.put(address)
	})
	command.Long = `Get (1) or put (0) through a listener, in the classic protocol. The port defaults to 1524.
A put sends FILE, or standard input, as one message. A get waits for a message, and prints it and
whatever else is queued, or appends them to FILE. They have left the queue by then.`
	command.Flags().Int64Var(&c.frame.Type, "type", 0, "the type to put (default 1), or to select as msgrcv does")
	command.Flags().BoolVar(&c.lines, "lines", false, "end each message that is got with a newline")
	command.Flags().DurationVar(&c.wait, "wait", 0, "how long a get waits for its first message (default: for ever)")
	return command
}

func (c *classicCall) send(address string) (*net.TCPConn, error) {
	request, err := c.frame.Encode()
	if err != nil {
		return nil, usageErrorf("%v", err)
	}
	conn, err := net.DialTimeout("tcp", address, c.timeout)
	if err != nil {
		return nil, wire.Errorf(wire.Unavailable, "cannot reach a listener at %s: %v", address, err)
	}
	if _, err := conn.Write(request); err != nil {
		return nil, errors.Join(errReset, conn.Close())
	}
	return conn.(*net.TCPConn), nil
}

var errReset = errors.New("the listener refused the request, or failed: the classic protocol gives no reason, so see the manager's log")

func (c *classicCall) put(address string) (err error) {
	if c.frame.Type < 1 {
		return usageErrorf("--type %d is not valid: use 1 or more", c.frame.Type)
	}
	input, err := (&messageOptions{file: c.file}).source(nil)
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	if c.frame.Data, err = io.ReadAll(io.LimitReader(input, classic.MaxData+1)); err != nil {
		return err
	}
	conn, err := c.send(address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	// The listener closes in order only once the message is stored.
	closing := errors.Join(conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(c.timeout)))
	switch n, err := conn.Read(make([]byte, 1)); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return wire.Errorf(wire.OutcomeUnknown, "the message is not stored after %s, and may yet be: the queue may be full", c.timeout)
	case n > 0:
		return fmt.Errorf("%s does not speak the classic protocol", address)
	case closing != nil || !errors.Is(err, io.EOF):
		return errReset
	}
	return nil
}

func (c *classicCall) get(address string) (err error) {
	out := os.Stdout
	if c.file != "" && c.file != "-" {
		if out, err = os.OpenFile(c.file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, out.Close()) }()
	}
	conn, err := c.send(address)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if c.wait > 0 {
		// Closing our side ends the wait, and still lets through a message that was on its way.
		defer time.AfterFunc(c.wait, func() { _, _ = conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(c.timeout)) }).Stop()
	}
	for frames, got := bufio.NewReader(conn), 0; ; got++ {
		f, err := classic.Read(frames, config.Layout64)
		switch {
		case errors.Is(err, io.EOF) && got == 0:
			return errNoMessage(c.frame.Queue)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%w (%w)", errReset, err)
		case c.lines:
			f.Data = append(f.Data, '\n')
		}
		if _, err := out.Write(fitFor(out, f.Data)); err != nil {
			return err
		}
		_ = conn.SetReadDeadline(time.Now().Add(c.timeout))
	}
}
