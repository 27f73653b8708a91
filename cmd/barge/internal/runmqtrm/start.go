package runmqtrm

import (
	"fmt"
	"os"
	"os/exec"

	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/terminal"
)

// start runs the program that a trigger message names, and waits for its shell.
func (m *monitor) start(body []byte) error {
	t, err := trigger.Decode(body)
	switch {
	case err != nil:
		return fmt.Errorf("the trigger message cannot be read: %w", err)
	case t.ApplicationType != trigger.Unix:
		return fmt.Errorf("process %s has the application type %d: give it APPLTYPE(UNIX)",
			t.Process, t.ApplicationType)
	case t.Command == "":
		return fmt.Errorf("process %s names no program: run `barge process alter %[1]s --command PROGRAM`", t.Process)
	}
	argument := t.Argument(m.conn.Manager())
	fmt.Println(terminal.Line(fmt.Sprintf("%s '%s' %s", t.Command, argument, t.EnvironmentData)))

	// The command and the environment data are an administrator's words for the shell. All else reaches the
	// program as $1, whose value no shell parses.
	shell := exec.Command("/bin/sh", "-c", t.Command+` "$1" `+t.EnvironmentData, Name, argument)
	shell.Stdout = os.Stdout
	shell.Stderr = os.Stderr
	shell.Env = append(os.Environ(), "BARGE_QUEUE="+t.Queue)
	if dir, err := m.mgr.Dir(); err == nil { // a manager across the network has none
		shell.Env = append(shell.Env, "BARGE_DIR="+string(dir))
	}
	if err := shell.Run(); err != nil {
		return fmt.Errorf("process %s, for queue %s: %w", t.Process, t.Queue, err)
	}
	return nil
}
