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

// A session runs commands, and prints a transcript of them.
type session struct {
	mgr    *manager.Handle
	asJSON bool
	out    *bufio.Writer // of the transcript
	tally  tally
}

// Run runs the commands that are typed, or that are on standard input.
// Unless name is nil, it runs none at a manager with another name.
func Run(mgr *manager.Handle, name *string, asJSON bool) error {
	s := &session{mgr: mgr, asJSON: asJSON, out: bufio.NewWriter(os.Stdout)}
	if asJSON {
		s.out.Reset(io.Discard)
	}
	err := s.run(name)
	err = cmp.Or(err, s.out.Flush())
	switch {
	case err != nil && s.tally.read == 0:
		return exit.Errorf(noneRan, "%v", err)
	case err != nil:
		return exit.Errorf(someFailed, "%v", err)
	case s.tally.unsuccessful() > 0:
		return exit.Silently(someFailed)
	}
	return nil
}

func (s *session) run(name *string) error {
	found, err := manager.AskOne[admin.Identity](s.mgr, admin.Request{Verb: admin.WhoAmI})
	if err != nil {
		return err
	}
	if name != nil && *name != found.Manager {
		return fmt.Errorf("the manager there is %s, not %s: correct the name, or leave it out", found.Manager, *name)
	}
	s.linef("Starting MQSC for queue manager %s.", found.Manager)
	s.linef("")
	if prompt.Interactive() {
		err = cmp.Or(s.out.Flush(), s.runTyped())
	} else {
		err = s.runInput()
	}
	s.summarise()
	return err
}

func (s *session) runInput() error {
	content, err := config.DecodeText(os.Stdin, "standard input")
	if err != nil {
		return err
	}
	statements, err := mqsc.Split(config.Text{Path: "standard input", Content: content})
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
