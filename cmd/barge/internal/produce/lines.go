package produce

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
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
)

// linesInFlight is enough to keep the disk busy.
const linesInFlight = 1024

// PutLines puts a message for each line of the source. If it stops early, its error says at which line to resume.
func PutLines(mgr *manager.Handle, o Options) error {
	input, err := o.Source.Open()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	l := &linePutter{putter: newPutter(mgr, o), input: input}
	err = l.connected(l.putAll)
	l.report()
	return l.withResumePoint(err)
}

type linePutter struct {
	*putter
	input   io.Reader
	signals *interrupt.Signals
	refusal error // the first that a confirm gave
}

func (l *linePutter) putAll() error {
	l.signals = interrupt.Catch()
	l.dog.Follow(l.signals.AfterGrace)
	err := l.sendAll()
	if l.refusal == nil {
		l.refusal = l.confirm(0)
	}
	if interrupt.Caused(l.refusal) && l.pipeline.Unconfirmed() > 0 {
		l.refusal = l.withdrawRest()
	}
	err = cmp.Or(l.refusal, err)
	if err == nil && l.stored == 0 {
		display.Warnf("the input has no lines, so nothing was stored")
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
		if l.signals.First.Err() != nil {
			return context.Cause(l.signals.First)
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
			return exit.Usagef("the input is UTF-16 or UTF-32, which --lines would garble: " +
				"convert it first, as with `iconv -f UTF-16 -t UTF-8`")
		}
	}
	if bytes.IndexByte(line, 0) >= 0 {
		display.Warnf("line 1 has a NUL; if the input is UTF-16, its messages are garbled: convert it with iconv")
	}
	return nil
}

// Read reads the input. Before it waits for more, it waits for the confirms of what has been sent.
func (l *linePutter) Read(buf []byte) (n int, err error) {
	if hasInput(l.input) {
		n, err = l.input.Read(buf)
	} else {
		l.refusal = l.confirm(0)
		if l.refusal != nil {
			return 0, l.refusal
		}
		n, err = readUntil(l.signals.First, l.input, buf)
	}
	if errors.Is(err, io.EOF) {
		// Ctrl-C ends the program that feeds us too, perhaps within a line.
		err = cmp.Or(l.signals.Check(), err)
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
	l.dog = l.mgr.Watchdog(0) // which does not allow for --wait
	l.dog.Follow(l.signals.Second)
	if l.dog.During(l.pipeline.Abort) != nil {
		return l.refusal
	}
	if err := l.confirm(0); errors.Is(err, client.ErrOutcomeUnknown) {
		return err
	}
	return context.Cause(l.signals.First)
}

// withResumePoint adds to err, which may be nil, the line at which the user should resume.
func (l *linePutter) withResumePoint(err error) error {
	next := l.stored + 1
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrOutcomeUnknown):
		return fmt.Errorf("lines %d to %d: %w\nlines stored for certain: %d\n"+
			"resume at line %d, which may repeat those, or look at the queue first", next, l.sent, err, l.stored, next)
	}
	return fmt.Errorf("line %d: %w\nlines stored before it: %d; none after it\n"+
		"resume at line %d, as with `tail -n +%[4]d`", next, err, l.stored, next)
}
