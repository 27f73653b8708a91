package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/fanout"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/admin"
)

// atSites are the commands that --on can run.
var atSites = []string{
	"status", "logs", "reload", "trace", "queue", "channel", "listener", "apply", "mqsc", "dump",
	"user", "group", "grant", "revoke", "invite", "key", "site", "subscription", "topic",
}

// runAtSites has a command run where --on says. For one site, that is all in the manager's handle.
func (a *app) runAtSites(command *cobra.Command, args []string, run func([]string) error) error {
	path := strings.Fields(command.CommandPath())[1:]
	if !slices.Contains(atSites, path[0]) && command.CommandPath() != "barge replica list" {
		return exit.Usagef("%s cannot be run with --on, which is for these: %s", path[0], strings.Join(atSites, ", "))
	}
	if path[0] == "mqsc" && command.Flags().Changed("verify") {
		return exit.Usagef("--verify asks no manager: leave out --on")
	}
	if a.mgr.Later {
		a.mgr.Words = strings.Join(os.Args[max(slices.Index(os.Args, path[0]), 1):], " ")
		return run(args)
	}
	sites, err := manager.Ask[admin.SiteStatus](a.mgr.Here(), admin.Request{Verb: admin.ListSites, Name: a.mgr.On})
	if err != nil {
		return err
	}
	if len(sites) == 1 && sites[0].Name == a.mgr.On {
		return run(args)
	}
	if command.Flags().Changed("watch") {
		return exit.Usagef("--watch is for one site: see `barge site list` for all")
	}
	readsInput := path[0] == "mqsc" && !command.Flags().Changed("file") ||
		command.Name() == "password" && !command.Flags().Changed("none") || slices.Contains(args, "/dev/stdin")
	if readsInput && display.IsTerminal(os.Stdin) {
		return exit.Usagef("for several sites, give this command its input from a file or a pipe")
	}
	return fanout.Run(&a.mgr, sites, fanout.Command{Args: os.Args[1:], ReadsInput: readsInput, JSON: a.json})
}
