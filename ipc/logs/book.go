package logs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/terminal"
)

const (
	// maxLine is the length past which a line is kept in pieces.
	maxLine = 32 << 10
	// closePatience bounds the wait, at the end, for a disk or a reader that is stuck.
	closePatience = 2 * time.Second
)

// A Book is the log as the supervisor keeps it: in the files, and on standard
// error too unless that is the file. Writing to it never waits and never fails.
type Book struct {
	file    *outlet
	outlets []*outlet
}

// Open starts keeping the log at path, where this process's own crash is recorded too.
func Open(path string) *Book {
	files := &rotor{path: path, limit: FileSize}
	b := &Book{file: newOutlet(files)}
	b.outlets = []*outlet{b.file}
	if isAt(os.Stderr, path) {
		files.opened = func(f *os.File) { _ = unix.Dup3(int(f.Fd()), unix.Stderr, 0) }
		return b
	}
	files.opened = func(f *os.File) { _ = debug.SetCrashOutput(f, debug.CrashOptions{}) }
	b.outlets = append(b.outlets, newOutlet(echo{os.Stderr, term.IsTerminal(unix.Stderr)}))
	return b
}

// Write takes one entry.
func (b *Book) Write(line []byte) (int, error) {
	inert := terminal.JSON(line)
	for _, o := range b.outlets {
		o.add(inert)
	}
	return len(line), nil
}

// Copy adds a child's standard error, until that ends. Whatever is not an entry,
// such as the trace of a panic, is logged through as.
func (b *Book) Copy(from io.Reader, as zerolog.Logger) {
	lines := bufio.NewScanner(from)
	lines.Buffer(make([]byte, 512), 2*maxLine) // a hub has hundreds of these
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if len(data) >= maxLine && bytes.IndexByte(data[:maxLine], '\n') < 0 {
			return maxLine, data[:maxLine], nil
		}
		return bufio.ScanLines(data, atEOF)
	})
	for lines.Scan() {
		if line := lines.Bytes(); bytes.HasPrefix(line, []byte("{")) && json.Valid(line) {
			_, _ = b.Write(append(bytes.Clone(line), '\n'))
		} else if len(line) > 0 {
			as.Error().Msg(plain(line))
		}
	}
}

// Err says why the file is not taking lines, if it is not.
func (b *Book) Err() error { return b.file.err() }

// Close writes out what is waiting.
func (b *Book) Close() {
	for _, o := range b.outlets {
		o.close()
	}
	deadline := time.After(closePatience)
	for _, o := range b.outlets {
		select {
		case <-o.ended:
		case <-deadline:
			return
		}
	}
}

// An echo writes a line at a time, readably if it is to a terminal.
type echo struct {
	out      *os.File
	readable bool
}

func (e echo) Write(lines []byte) (written int, err error) {
	for line := range bytes.Lines(lines) {
		shown := line
		if e.readable {
			shown = parse(line, time.Now()).Readable(Coloured(e.out))
		}
		if _, err := e.out.Write(shown); err != nil {
			return written, err
		}
		written += len(line)
	}
	return written, nil
}
