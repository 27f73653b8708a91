package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/definitions"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/runmqsc"
	"github.com/bargemq/barge/config"
)

func (a *app) applyCommand() *cobra.Command {
	command := newCommand("apply FILE", "Carry out a TOML or registry file, whole or not at all, or an MQSC script")
	dryRun := command.Flags().Bool("dry-run", false, "only say what would change")
	return a.setRun(command, func(args []string) error { return definitions.Apply(&a.mgr, args[0], *dryRun, a.json) })
}

func (a *app) mqscCommand() *cobra.Command {
	command := newCommand("mqsc [MANAGER]", "Run MQSC commands, from a prompt or standard input")
	var o runmqsc.Options
	flags := command.Flags()
	flags.BoolVarP(&o.NoEcho, "no-echo", "e", false, "leave the commands themselves out of the report")
	flags.StringVarP(&o.File, "file", "f", "", "read the commands from this `file`")
	flags.BoolVarP(&o.Verify, "verify", "v", false, "only check the commands, with no manager")
	return a.setRun(command, func(args []string) error {
		if _, empty := givenEmpty(flags, "file"); empty {
			return exit.Usagef("--file is empty")
		}
		if len(args) > 0 && !a.mgr.DirChosen() && a.mgr.Server() == "" {
			a.mgr.Name = args[0]
		}
		o.Name = optional(args, 0)
		o.JSON = a.json
		return runmqsc.Run(&a.mgr, o)
	})
}

func (a *app) checkCommand() *cobra.Command {
	command := newCommand("check [FILE]", "Check a file of definitions, by default the manager's barge.toml")
	return a.setRun(command, func(args []string) error {
		if len(args) > 0 {
			return definitions.Check(args[0], a.json)
		}
		dir, err := a.mgr.Dir()
		if err != nil {
			return err
		}
		return definitions.Check(dir.Config(), a.json)
	})
}

func (a *app) dumpCommand() *cobra.Command {
	command := newCommand("dump", "Print the definitions, without secrets, as apply reads them")
	name := command.Flags().String("format", string(config.TOML), "toml, registry or mqsc")
	return a.setRun(command, func([]string) error {
		format := config.Format(strings.ToLower(*name))
		if !slices.Contains([]config.Format{config.TOML, config.Registry, config.MQSC}, format) || a.json {
			return exit.Usagef("a dump's --format is toml, registry or mqsc")
		}
		return definitions.Dump(&a.mgr, format)
	})
}
