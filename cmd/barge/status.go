package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

// qmgrPatience is short, since status is what people run when qmgr is stuck.
const qmgrPatience = 5 * time.Second

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	command := a.command("status", "Show the manager's processes and whatever needs attention", func([]string) error {
		var s admin.Status
		show := func() (err error) {
			if s, err = a.status(); err != nil {
				return err
			}
			return a.printStatus(s)
		}
		if watch {
			return a.watch(show)
		}
		err := show()
		if err == nil && len(s.Attention) > 0 {
			return exitError{status: exitAttention}
		}
		return err
	})
	command.Flags().BoolVar(&watch, "watch", false, "show it again every second")
	return command
}

// watch shows something every second, until the user interrupts or output fails.
func (a *app) watch(show func() error) error {
	for ; ; time.Sleep(time.Second) {
		if !a.json && term.IsTerminal(int(os.Stdout.Fd())) {
			fmt.Print("\x1b[H\x1b[2J")
		}
		if err := show(); errors.Is(err, syscall.EPIPE) {
			return nil
		} else if err != nil {
			note("%v", err)
		}
	}
}

func (a *app) status() (s admin.Status, err error) {
	supervision, err := askOne[admin.Supervision](a, home.SupervisorSocket, admin.Request{Verb: admin.Processes})
	if err != nil {
		return s, err
	}
	s.Processes = supervision.Processes
	s.Dir, _ = a.dir() // a server has none that is of use here
	brisk := *a
	brisk.timeout = min(a.timeout, qmgrPatience)
	if s.ManagerHealth, err = askOne[admin.ManagerHealth](&brisk, home.ClientSocket, admin.Request{Verb: admin.Health}); err != nil {
		s.ManagerHealth, _ = askOne[admin.ManagerHealth](&brisk, home.SupervisorSocket, admin.Request{Verb: admin.Health}) // what qmgr would have passed on
		s.Name, s.Attention = s.Processes[0].Name, append(s.Attention, "qmgr is not answering: see `barge logs --process qmgr`")
	}
	return s, nil
}

func (a *app) printStatus(s admin.Status) error {
	if a.json {
		return printJSON(s)
	}
	var out strings.Builder
	holdings := fmt.Sprintf("%s, %s on disk", admin.Messages(s.Messages), humanize.IBytes(uint64(s.DiskBytes)))
	if s.DiskBytes == 0 {
		holdings = "its messages cannot be counted just now"
	} else if s.Waiting > 0 {
		holdings += fmt.Sprintf("; %d waiting to be fed to kernel queues", s.Waiting)
	}
	if s.HalfReceived > 0 {
		holdings += fmt.Sprintf("; %d half received, in %s", s.HalfReceived, humanize.IBytes(uint64(s.HalfReceivedBytes)))
	}
	fmt.Fprintf(&out, "manager %s in %s: %s\n\n", inert(s.Name), inert(cmp.Or(string(s.Dir), a.server())), holdings)
	processes := table{{"ROLE", "NAME", "PID", "STATE", "RESTARTS", "MEMORY"}}
	for _, p := range s.Processes {
		processes.add(string(p.Role), p.Name, orDash(p.PID), string(p.State), number(p.Restarts), humanize.IBytes(uint64(p.MemoryBytes)))
	}
	out.WriteString(processes.String())
	if len(s.Openings) > 0 {
		out.WriteString("\nOpen, as IBM MQ's defaults have it:\n")
	}
	for _, item := range s.Openings {
		fmt.Fprintf(&out, "  %s\n", inert(item))
	}
	if len(s.Attention) > 0 {
		out.WriteString("\nNeeds attention:\n")
	}
	for _, item := range s.Attention {
		fmt.Fprintf(&out, "  %s\n", inert(item))
	}
	_, err := os.Stdout.WriteString(out.String())
	return err
}
