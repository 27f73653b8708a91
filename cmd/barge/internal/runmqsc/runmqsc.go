// Package runmqsc sends MQSC commands to a manager, from a prompt, standard input or a script, and
// reports on them as IBM MQ's runmqsc does. It is barge mqsc, and barge apply for a script.
package runmqsc

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/prompt"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
)

// The exit statuses of runmqsc.
const (
	someFailed exit.Status = 10
	noneRan    exit.Status = 20
)

// Options say where commands come from, and what is done with them.
type Options struct {
	Name   *string // unless it is nil, no command runs at a manager with another name
	File   string  // to read in place of standard input
	NoEcho bool    // leaves the commands themselves out of the transcript
	Verify bool    // only checks them, with no manager
	JSON   bool
}

// A session runs commands, and prints a transcript of them.
type session struct {
	Options
	mgr   *manager.Handle
	out   *bufio.Writer // of the transcript
	tally tally
}

// Run runs the commands that are typed, or that are in a file or on standard input.
func Run(mgr *manager.Handle, o Options) error {
	s := &session{Options: o, mgr: mgr, out: bufio.NewWriter(os.Stdout)}
	if o.JSON {
		s.out.Reset(io.Discard)
	}
	err := s.run()
	err = cmp.Or(err, s.out.Flush())
	switch {
	case err != nil && s.tally.read == 0:
		return fmt.Errorf("%w%w", exit.Silently(noneRan), err)
	case err != nil:
		return exit.Errorf(someFailed, "%v", err)
	case s.tally.unsuccessful() > 0:
		return exit.Silently(someFailed)
	}
	return nil
}

func (s *session) run() (err error) {
	input, source := os.Stdin, "standard input"
	if s.File != "" {
		source = s.File
		input, err = os.Open(s.File)
		if err != nil {
			return err
		}
		defer func() { _ = input.Close() }()
	}
	if err := s.begin(); err != nil {
		return err
	}
	if s.File == "" && prompt.Interactive() {
		err = cmp.Or(s.out.Flush(), s.runTyped())
	} else {
		err = s.runInput(input, source)
	}
	s.summarise()
	return err
}

func (s *session) begin() error {
	if s.Verify {
		return nil
	}
	found, err := manager.AskOne[admin.Identity](s.mgr, admin.Request{Verb: admin.WhoAmI})
	if err != nil {
		return err
	}
	if s.Name != nil && *s.Name != found.Manager {
		return fmt.Errorf("the manager there is %s, not %s: correct the name, or leave it out", found.Manager, *s.Name)
	}
	s.linef("Starting MQSC for queue manager %s.", found.Manager)
	s.linef("")
	return nil
}

func (s *session) runInput(input io.Reader, source string) error {
	content, err := config.DecodeText(input, source)
	if err != nil {
		return err
	}
	statements, err := mqsc.Split(config.Text{Path: source, Content: content})
	if err != nil {
		return err
	}
	return s.transcribe(statements)
}

func (s *session) runTyped() error {
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	var scanner mqsc.Scanner
	for !scanner.Ended {
		editor.SetPrompt("mqsc> ")
		if scanner.Continuing() {
			editor.SetPrompt("    + ")
		}
		line, err := readLine(editor)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := s.transcribe(scanner.Scan(line)); err != nil {
			display.Notef("barge: %v", err)
			s.tally.failed++
		}
	}
	return nil
}

// readLine has the terminal raw only while the line is typed, so that a command can be interrupted.
func readLine(editor *term.Terminal) (string, error) {
	fd := int(os.Stdin.Fd())
	width, height, err := term.GetSize(fd)
	if err == nil && width > 0 {
		_ = editor.SetSize(width, height) // if that fails, so does the read
	}
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	line, err := editor.ReadLine()
	return line, cmp.Or(term.Restore(fd, cooked), err)
}
