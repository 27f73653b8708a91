package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// linesInFlight is enough to keep the disk busy.
const linesInFlight = 1024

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

func (a *app) put(address string, input io.Reader, o putOptions) (err error) {
	dog := a.watchdog(max(o.wait, 0))
	if o.message.Attachments, err = attach(o.attach, dog); err != nil {
		return err
	}
	conn, err := a.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	p := &putter{pipeline: conn.Pipeline(address, client.WaitForRoom(o.wait)), dog: dog, message: o.message}
	if o.lines {
		err = p.putLines(input)
	} else {
		err = p.putWhole(input)
	}
	if a.json {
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
	pipeline     *client.Pipeline
	dog          *watchdog
	message      client.Message
	sent, stored int
	last         client.ID
}

func (p *putter) putWhole(input io.Reader) error {
	body, err := readBody(input)
	if err == nil {
		err = p.send(body)
	}
	if err != nil {
		return err
	}
	return p.confirm(0)
}

func (p *putter) putLines(input io.Reader) error {
	// Before waiting for more input, learn the fate of what has been sent.
	var refusal error
	lines := bufio.NewScanner(readerFunc(func(buf []byte) (int, error) {
		if hasInput(input) {
			return input.Read(buf)
		}
		if refusal = p.confirm(0); refusal != nil {
			return 0, refusal
		}
		return input.Read(buf)
	}))
	lines.Buffer(make([]byte, 1<<20), wire.MaxBody+len("\r\n"))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// After a failed read the last line may be cut short.
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	var err error
	for first := true; err == nil && refusal == nil && lines.Scan(); first = false {
		line := lines.Bytes()
		if first {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		if err = p.send(line); err == nil {
			refusal = p.confirm(linesInFlight)
		}
	}
	if refusal == nil {
		refusal = p.confirm(0)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		err = errTooLong
	}
	return p.account(cmp.Or(refusal, err, lines.Err()))
}

// account tells the user where to take up after a failure.
func (p *putter) account(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrOutcomeUnknown):
		return fmt.Errorf("lines %d to %d: %w\nlines stored for certain: %d", p.stored+1, p.sent, err, p.stored)
	}
	return fmt.Errorf("line %d: %w\nlines stored before it: %d; none after it", p.stored+1, err, p.stored)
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

// hasInput reports whether a read is sure not to wait.
func hasInput(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, 0)
	return ready == 1
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
