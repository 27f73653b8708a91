package produce

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
	"github.com/bargemq/barge/internal/bom"
	"github.com/bargemq/barge/ipc/wire"
)

// A lineReader splits its input into lines, until that ends or a signal comes.
type lineReader struct {
	input      io.Reader
	signals    *interrupt.Signals
	beforeWait func() error // for more input; may be nil
}

// each stops at the first error. A line is valid only during its call.
func (r *lineReader) each(use func(line []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 1<<20), wire.MaxBody+len("\r\n"))
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// After a failed read the last line may be cut short.
		return bufio.ScanLines(data, atEOF && lines.Err() == nil)
	})
	for first := true; lines.Scan(); first = false {
		if r.signals.First.Err() != nil {
			return context.Cause(r.signals.First)
		}
		line := lines.Bytes()
		if first {
			if err := checkFirstLine(line); err != nil {
				return err
			}
			line = bom.Trim(line)
		}
		if err := use(line); err != nil {
			return err
		}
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

// Read reads the input.
func (r *lineReader) Read(buf []byte) (n int, err error) {
	if hasInput(r.input) {
		n, err = r.input.Read(buf)
	} else {
		if r.beforeWait != nil {
			if err := r.beforeWait(); err != nil {
				return 0, err
			}
		}
		n, err = readUntil(r.signals.First, r.input, buf)
	}
	if errors.Is(err, io.EOF) {
		// Ctrl-C ends the program that feeds us too, perhaps within a line.
		err = cmp.Or(r.signals.Check(), err)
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

// briefWait is the milliseconds for which a busy program may leave its pipe empty.
const briefWait = 1

// hasInput waits briefly, and reports whether a read is then sure not to wait.
func hasInput(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, briefWait)
	return ready == 1
}
