package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/internal/version"
)

// app has the values of the flags that every command takes.
type app struct {
	mgr      manager.Handle
	json     bool
	accepted bool // the command line is sound, so a later error is the command's own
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
		Version:       version.Running(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addFlags(root.PersistentFlags())
	root.MarkFlagsMutuallyExclusive("dir", "manager", "server")

	cobra.EnableCommandSorting = false
	addGroup(root, "Run a manager",
		a.startCommand(), a.runCommand(), a.stopCommand(), a.reloadCommand(), a.statusCommand())
	addGroup(root, "Look after it",
		a.serviceCommand(), a.logsCommand(), a.doctorCommand(), a.consoleCommand())
	addGroup(root, "Move messages",
		a.putCommand(), a.getCommand(), a.browseCommand(), a.requestCommand(),
		a.publishCommand(), a.subscribeCommand(), a.traceCommand())
	addGroup(root, "Keep its data safe",
		a.replicaCommand(), a.backupCommand(), a.restoreCommand(), a.verifyCommand(), a.salvageCommand())
	addGroup(root, "Define and inspect",
		a.queueCommand(), a.subscriptionCommand(), a.topicCommand(), a.channelCommand(), a.listenerCommand(),
		a.processCommand(), a.applyCommand(), a.mqscCommand(), a.checkCommand(), a.dumpCommand())
	addGroup(root, "Let users and sites in",
		a.userCommand(), a.groupCommand(), a.grantCommand(), a.revokeCommand(),
		a.inviteCommand(), a.joinCommand(), a.siteCommand(), a.keyCommand())
	addGroup(root, "System V queues and old programs",
		a.ipcsCommand(), a.ipcrmCommand(), a.classicCommand())
	root.AddCommand(a.benchCommand(), a.versionCommand())
	return root
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	flags.StringVarP(&a.mgr.Path, "dir", "d", "",
		"the manager's `directory` (default $BARGE_DIR, or the only manager there is)")
	flags.StringVarP(&a.mgr.Name, "manager", "m", "", "the manager's `name`, to look for in the usual places")
	flags.DurationVar(&a.mgr.Timeout, "timeout", 30*time.Second, "how long to wait for an unresponsive manager")
	flags.BoolVar(&a.json, "json", false, "report as JSON")

	flags.StringVar(&a.mgr.On, "on", "", "run the command at these `sites`: a name, '*', a prefix with *, or a group")
	flags.BoolVar(&a.mgr.Later, "later", false, "with --on, keep a change until each site has made it")
	remote := &a.mgr.Remote
	flags.StringVar(&remote.Address, "server", "",
		"a manager's listener, as `URL` barge://HOST:PORT or barges://USER@HOST:PORT (default $BARGE_SERVER)")
	flags.StringVar(&remote.PasswordFile, "server-password-file", "",
		"a `file` with that user's password (default $BARGE_PASSWORD, or ask)")
	flags.StringVar(&remote.CA, "server-ca", "",
		"a `file` with the authorities that vouch for the server, if not the system's")
	flags.StringVar(&remote.Certificate, "client-cert", "", "a `file` with the certificate to show it")
	flags.StringVar(&remote.Key, "client-key", "", "a `file` with that certificate's key, if that is apart")
}

func (a *app) checkFlags(flags *pflag.FlagSet) error {
	if name, ok := givenEmpty(flags, "dir", "manager", "server", "on"); ok {
		return fmt.Errorf("--%s is empty", name)
	}
	if a.mgr.Later && a.mgr.On == "" {
		return errors.New("--later needs --on")
	}
	if a.mgr.Timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	return nil
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
