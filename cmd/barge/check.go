package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
)

type checkReport struct {
	OK        bool              `json:"ok"`
	Problems  []checkProblem    `json:"problems"`
	Warnings  []string          `json:"warnings"`
	Manager   config.Manager    `json:"manager,omitzero"`
	Listeners []config.Listener `json:"listeners,omitempty"`
	Queues    []config.Queue    `json:"queues,omitempty"`
	Channels  []config.Channel  `json:"channels,omitempty"`
	Users     []config.User     `json:"users,omitempty"`
	Groups    []config.Group    `json:"groups,omitempty"`
	Grants    []config.Grant    `json:"grants,omitempty"`
}

type checkProblem struct {
	Path   string `json:"path"`
	Column int    `json:"column"`
	Line   int    `json:"line"`
	Text   string `json:"text"`
}

func (a *app) checkCommand() *cobra.Command {
	return a.command("check [FILE]", "Check a file of definitions, by default the manager's barge.toml", func(args []string) error {
		if len(args) == 0 {
			dir, err := a.dir()
			if err != nil {
				return err
			}
			args = []string{dir.Config()}
		}
		report, err := check(args[0])
		if _, mistaken := errors.AsType[config.Problems](err); a.json && (err == nil || mistaken) {
			return errors.Join(printJSON(report), err)
		} else if err != nil {
			return err
		}
		for _, warning := range report.Warnings {
			note("warning: %s", warning)
		}
		_, err = fmt.Printf("%s is valid: manager %s; listeners %d, queues %d, channels %d, users %d, groups %d, grants %d\n",
			inert(args[0]), report.Manager.Name, len(report.Listeners), len(report.Queues), len(report.Channels), len(report.Users), len(report.Groups), len(report.Grants))
		return err
	})
}

func check(path string) (checkReport, error) {
	report := checkReport{Problems: []checkProblem{}, Warnings: []string{}}
	file, err := mqsc.ReadFile(path, "")
	var c *config.Catalog
	if err == nil {
		c, err = file.Check()
	}
	if err != nil {
		problems, _ := errors.AsType[config.Problems](err)
		for _, p := range problems {
			report.Problems = append(report.Problems, checkProblem{p.Path, p.Column, p.Line, p.Text})
		}
		return report, err
	}
	cautions := file.Ignored()
	if file.Texts[0].Format == config.Registry {
		cautions = file.Dangers()
	}
	report.OK, report.Manager, report.Warnings = true, c.Manager, append(report.Warnings, slices.Concat(file.Warnings, cautions, c.Warnings())...)
	report.Users, report.Groups = c.Users.Sorted(), c.Groups.Sorted()
	report.Listeners, report.Queues, report.Channels, report.Grants = c.Listeners.Sorted(), c.Queues.Sorted(), c.Channels.Sorted(), c.Grants.Sorted()
	return report, nil
}
