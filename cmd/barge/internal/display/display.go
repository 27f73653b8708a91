// Package display prints what commands have to say: data on standard output, as tables, fields or
// JSON, and notes on standard error.
//
// Much of the text came from files, programs or partners, so whatever could drive a terminal is escaped.
package display

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/terminal"
)

// Notef writes a line for the user on standard error, apart from the data.
func Notef(format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		fmt.Fprintln(os.Stderr, terminal.Line(line))
	}
}

// Warnf writes a note that is a warning.
func Warnf(format string, args ...any) { Notef("warning: %s", fmt.Sprintf(format, args...)) }

// Warnings writes each of them as Warnf does.
func Warnings(warnings []string) {
	for _, warning := range warnings {
		Warnf("%s", warning)
	}
}

// Line prints one line of data.
func Line(text string) error {
	_, err := fmt.Println(terminal.Line(text))
	return err
}

// JSON prints a value as indented JSON.
func JSON[T any](value T) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.Write(terminal.JSON(text.Bytes()))
	return err
}

// Changes reports what a command has changed.
func Changes(result admin.Changed, asJSON bool) error {
	if asJSON {
		return JSON(result)
	}
	for _, line := range result.Changes {
		Notef("%s", line)
	}
	if len(result.Changes) == 0 {
		Notef("nothing changed")
	}
	Warnings(result.Warnings)
	return nil
}

// Watch calls show every second, until the user interrupts or the output's reader has gone.
func Watch(show func() error, asJSON bool) {
	const clearScreen = "\x1b[H\x1b[2J"
	for {
		if !asJSON && IsTerminal(os.Stdout) {
			fmt.Print(clearScreen)
		}
		err := show()
		if errors.Is(err, syscall.EPIPE) {
			return
		}
		if err != nil {
			Notef("%v", err)
		}
		time.Sleep(time.Second)
	}
}

// IsTerminal reports whether file is a terminal.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
