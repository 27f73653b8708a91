// Command barge runs, administers and uses Barge queue managers.
//
// This package is the command tree: names, flags, help, and the checks of a command line. The work is done by
// the packages under internal, which are named for their jobs and do not import cobra.
package main

import (
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/interrupt"
)

// classicName is the old client's name. Run under it, barge is `barge classic`.
const classicName = "mqclient"

// Commands run on the main thread, which lifecycle.Run needs.
func init() { runtime.LockOSThread() }

func main() {
	// A closed pipe must be an error that get can act on, not sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if program, found := mqmPrograms[filepath.Base(os.Args[0])]; found {
		os.Exit(program(os.Args[1:]))
	}
	a := new(app)
	root := a.root()
	if filepath.Base(os.Args[0]) == classicName {
		root.SetArgs(append([]string{"classic"}, os.Args[1:]...))
	}
	command, err := root.ExecuteC()
	if err == nil {
		return
	}
	if !a.accepted {
		mistake := strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  ")
		err = exit.Usagef("%s\nSee `%s --help`.", mistake, command.CommandPath())
	}
	if err.Error() != "" {
		display.Notef("barge: %v", err)
	}
	interrupt.Resend(err)
	os.Exit(int(exit.StatusOf(err)))
}
