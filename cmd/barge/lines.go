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

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
)

// linesInFlight is enough to keep the disk busy.
const linesInFlight = 1024

// A linePutter is `put --lines`.
type linePutter struct {
	*putter
	input      io.Reader
	interrupts *interrupts
	refusal    error // the first that a confirm gave
}

func (p *putter) putLines(input io.Reader) error {
	l := &linePutter{putter: p, input: input, interrupts: catchInterrupts()}
	p.dog.follow(l.interrupts.afterGrace)
	err := l.sendAll()
	if l.refusal == nil {
		l.refusal = p.confirm(0)
	}
	if _, interrupted := errors.AsType[interruption](l.refusal); interrupted && p.pipeline.Unconfirmed() > 0 {
		l.refusal = l.withdrawRest()
	}
	err = cmp.Or(l.refusal, err)
	if err == nil && p.stored == 0 {
		note("warning: the input has no lines, so nothing was stored")
	}
	return err
}

func (l *linePutter) sendAll() error {
	lines := bufio.NewScanner(l)
	lines.Buffer(make([]byte, 1<<20), wire.MaxBody+len("\r\n"))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// After a failed read the last line may be cut short.
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	for l.refusal == nil && lines.Scan() {
		if l.interrupts.first.Err() != nil {
			return context.Cause(l.interrupts.first)
		}
		line := lines.Bytes()
		if l.sent == 0 {
			if err := checkFirstLine(line); err != nil {
				return err
			}
			line = bom.Trim(line)
		}
		if err := l.send(line); err != nil {
			return err
		}
		l.refusal = l.confirm(linesInFlight)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLong
	}
	return lines.Err()
}

// checkFirstLine refuses text in which the byte of a line feed does not end a line.
func checkFirstLine(line []byte) error {
	for _, mark := range []string{"\xff\xfe", "\xfe\xff", "\x00\x00\xfe\xff"} {
		if bytes.HasPrefix(line, []byte(mark)) {
			return usageErrorf("the input is UTF-16 or UTF-32, which --lines would garble: " +
				"convert it first, as with `iconv -f UTF-16 -t UTF-8`")
		}
	}
	if bytes.IndexByte(line, 0) >= 0 {
		note("warning: line 1 has a NUL; if the input is UTF-16, its messages are garbled: convert it with iconv")
	}
	return nil
}

// Read reads the input. Before it waits for more, it learns the fate of what has been sent.
func (l *linePutter) Read(buf []byte) (n int, err error) {
	if hasInput(l.input) {
		n, err = l.input.Read(buf)
	} else {
		l.refusal = l.confirm(0)
		if l.refusal != nil {
			return 0, l.refusal
		}
		n, err = readUntil(l.interrupts.first, l.input, buf)
	}
	if errors.Is(err, io.EOF) {
		// Ctrl-C ends the program that feeds us too, perhaps within a line.
		err = cmp.Or(l.interrupts.check(), err)
	}
	return n, err
}

// readUntil gives up a read when ctx ends. The read may still fill buf after that.
func readUntil(ctx context.Context, input io.Reader, buf []byte) (int, error) {
	var n int
	done := make(chan error, 1)
	go func() {
		var err error
		n, err = input.Read(buf)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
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

// withdrawRest settles the lines that an interrupt has left unanswered, and returns why the first is not stored.
func (l *linePutter) withdrawRest() error {
	l.dog = l.app.watchdog(0) // which does not allow for --wait
	l.dog.follow(l.interrupts.second)
	if l.dog.during(l.pipeline.Abort) != nil {
		return l.refusal
	}
	if err := l.confirm(0); errors.Is(err, client.ErrOutcomeUnknown) {
		return err
	}
	return context.Cause(l.interrupts.first)
}

// accountForLines tells the user where to take up after err, which may be nil.
func (p *putter) accountForLines(err error) error {
	next := p.stored + 1
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrOutcomeUnknown):
		return fmt.Errorf("lines %d to %d: %w\nlines stored for certain: %d\n"+
			"resume at line %d, which may repeat those, or look at the queue first", next, p.sent, err, p.stored, next)
	}
	return fmt.Errorf("line %d: %w\nlines stored before it: %d; none after it\n"+
		"resume at line %d, as with `tail -n +%[4]d`", next, err, p.stored, next)
}
