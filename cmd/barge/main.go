// Command barge runs, administers and uses Barge queue managers.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// The exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNoMessage   = 3
	exitUnreachable = 4
	exitUnknown     = 5
	exitAttention   = 6
)

// An exitError chooses its own exit status. With no text, nothing is printed.
type exitError struct {
	status int
	text   string
}

func (e exitError) Error() string { return e.text }

func usageErrorf(format string, args ...any) error {
	return exitError{exitUsage, fmt.Sprintf(format, args...)}
}

func main() {
	// A closed pipe must be an error that get can act on, not sudden death.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	a := new(app)
	root := a.root()
	if filepath.Base(os.Args[0]) == classicName {
		root.SetArgs(append([]string{"classic"}, os.Args[1:]...))
	}
	command, err := root.ExecuteC()
	if err == nil {
		return
	}
	if !a.running {
		err = usageErrorf("%s\nSee `%s --help`.", strings.ReplaceAll(strings.TrimSpace(err.Error()), "\t", "  "), command.CommandPath())
	}
	if text := err.Error(); text != "" {
		note("barge: %s", text)
	}
	if cause, interrupted := errors.AsType[interruption](err); interrupted {
		cause.resend()
	}
	os.Exit(exitStatus(err))
}

func exitStatus(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.status
	}
	if _, ok := errors.AsType[config.Problems](err); ok {
		return exitUsage
	}
	if _, ok := errors.AsType[mayRepeat](err); ok {
		return exitUnknown
	}
	reason := wire.ReasonOf(err)
	if e, ok := errors.AsType[*client.Error](err); ok {
		reason = wire.Reason(e.Reason)
	}
	switch reason {
	case wire.BadDefinition, wire.BadName, wire.BadMessage, wire.BadOption:
		return exitUsage
	case wire.NoMessage:
		return exitNoMessage
	case wire.Unavailable, wire.ConnectionBroken, wire.Quiescing:
		return exitUnreachable
	case wire.OutcomeUnknown:
		return exitUnknown
	default:
		return exitFailed
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "barge",
		Short: "Barge stores messages at one site and delivers them at another, once and in order",
		Long: `Barge stores messages at one site and delivers them at another, once and in order.

Exit status: 0 done, 1 failed, 2 bad usage or definitions, 3 no message,
4 manager not running or unreachable, 5 outcome unknown, 6 needs attention.`,
		Example: `  barge start
  barge queue define ORDERS
  barge put ORDERS "two crates"
  barge get ORDERS`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&a.dirFlag, "dir", "d", "", "the manager's `directory` (default $BARGE_DIR, or the only manager there is)")
	flags.StringVarP(&a.managerFlag, "manager", "m", "", "the manager's `name`, to look for in the usual places")
	flags.DurationVar(&a.timeout, "timeout", 30*time.Second, "how long to wait for an unresponsive manager")
	flags.BoolVar(&a.json, "json", false, "report as JSON")
	a.remote.addTo(flags)
	root.MarkFlagsMutuallyExclusive("dir", "manager", "server")

	cobra.EnableCommandSorting = false
	addGroup(root, "Run a manager", a.startCommand(), a.runCommand(), a.stopCommand(), a.reloadCommand(), a.statusCommand())
	addGroup(root, "Look after it", a.serviceCommand(), a.logsCommand(), a.doctorCommand(), a.consoleCommand())
	addGroup(root, "Move messages", a.putCommand(), a.getCommand(), a.browseCommand(), a.requestCommand())
	addGroup(root, "Keep its data safe", a.backupCommand(), a.restoreCommand(), a.verifyCommand(), a.salvageCommand())
	addGroup(root, "Define and inspect", a.queueCommand(), a.channelCommand(), a.listenerCommand(), a.applyCommand(), a.mqscCommand(), a.checkCommand(), a.dumpCommand())
	addGroup(root, "Let users and sites in", a.userCommand(), a.groupCommand(), a.grantCommand(), a.revokeCommand(), a.inviteCommand(), a.joinCommand(), a.keyCommand())
	addGroup(root, "System V queues and old programs", a.ipcsCommand(), a.ipcrmCommand(), a.classicCommand())
	root.AddCommand(a.benchCommand(), a.versionCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// command makes a command. Its usage line says what arguments it takes: NAME is
// required, [NAME] optional, and one with ... takes all the rest.
func (a *app) command(use, short string, run func(args []string) error) *cobra.Command {
	words := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > len(words) && !strings.Contains(use, "...") {
				return fmt.Errorf("%q is one argument too many", args[len(words)])
			}
			if len(args) < len(words) && !strings.HasPrefix(words[len(args)], "[") {
				return fmt.Errorf("%s is missing", words[len(args)])
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			for name, value := range map[string]string{"dir": a.dirFlag, "manager": a.managerFlag, "server": a.remote.address} {
				if value == "" && command.Flags().Changed(name) { // an unset shell variable, most likely
					return fmt.Errorf("--%s is empty", name)
				}
			}
			if a.timeout <= 0 {
				return errors.New("--timeout must be more than 0")
			}
			a.running = true
			return run(args)
		},
	}
}

// family makes a command that only holds others.
func family(name, short string, members ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 2}
	parent.AddCommand(members...)
	parent.RunE = func(_ *cobra.Command, args []string) error {
		var names []string
		for _, member := range members {
			names = append(names, member.Name())
		}
		if len(args) > 0 {
			return fmt.Errorf("unknown command %q: use one of %s", args[0], strings.Join(names, ", "))
		}
		return fmt.Errorf("a command is missing: use one of %s", strings.Join(names, ", "))
	}
	return parent
}
