package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/console"
	"github.com/bargemq/barge/cmd/barge/internal/health"
	"github.com/bargemq/barge/cmd/barge/internal/logview"
)

func (a *app) logsCommand() *cobra.Command {
	var o logview.Options
	command := newCommand("logs", "Print the manager's log, whether or not it is running")
	flags := command.Flags()
	flags.IntVarP(&o.Count, "count", "n", 50, "how many of the last lines")
	flags.BoolVar(&o.All, "all", false, "every line that is kept")
	flags.BoolVarP(&o.Follow, "follow", "f", false, "go on printing lines as they come")
	flags.StringVar(&o.Since, "since", "", "every line from this `time` on: 15m, 2d, 09:30 or 2026-03-01 09:30")
	flags.StringVar(&o.Level, "level", "info", "the least that matters: debug, info, warn or error")
	flags.StringVar(&o.Process, "process", "",
		"only lines from or about this `role`: supervisor, qmgr, listener or chanmgr")
	flags.StringVar(&o.Channel, "channel", "", "only lines about the channel with this `name`")
	flags.StringVar(&o.Listener, "listener", "", "only lines about the listener with this `name`")
	command.MarkFlagsMutuallyExclusive("count", "all")
	command.MarkFlagsMutuallyExclusive("channel", "listener")
	return a.setRun(command, func([]string) error {
		if o.Since != "" && !flags.Changed("count") {
			o.All = true
		}
		o.JSON = a.json
		return logview.Print(&a.mgr, o)
	})
}

// doctorTimeout is how long each answer is awaited, unless --timeout says otherwise.
const doctorTimeout = 10 * time.Second

func (a *app) doctorCommand() *cobra.Command {
	command := newCommand("doctor", "Check the host, files, ports, certificates and partners, and give each fix")
	return a.setRun(command, func([]string) error {
		if !command.Flags().Changed("timeout") {
			a.mgr.Timeout = doctorTimeout
		}
		return exitForAttention(health.Diagnose(&a.mgr, a.json))
	})
}

func (a *app) consoleCommand() *cobra.Command {
	command := newCommand("console [LISTENER]", "Print a link that signs you in to the web console")
	command.Long = `Print a link that signs one browser in to the web console, with your own privileges.
It is for the listener that you name, or else for the first that speaks http and can take a session.`
	return a.setRun(command, func(args []string) error { return console.PrintLink(&a.mgr, optional(args, 0), a.json) })
}
