package definitions

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/terminal"
)

type checkReport struct {
	OK            bool                  `json:"ok"`
	Problems      []checkProblem        `json:"problems"`
	Warnings      []string              `json:"warnings"`
	Manager       config.Manager        `json:"manager,omitzero"`
	Listeners     []config.Listener     `json:"listeners,omitempty"`
	Queues        []config.Queue        `json:"queues,omitempty"`
	Channels      []config.Channel      `json:"channels,omitempty"`
	Subscriptions []config.Subscription `json:"subscriptions,omitempty"`
	Processes     []config.Process      `json:"processes,omitempty"`
	Users         []config.User         `json:"users,omitempty"`
	Groups        []config.Group        `json:"groups,omitempty"`
	Grants        []config.Grant        `json:"grants,omitempty"`
}

type checkProblem struct {
	Path   string `json:"path"`
	Column int    `json:"column"`
	Line   int    `json:"line"`
	Text   string `json:"text"`
}

// Check validates a file with no manager, and prints what it defines.
func Check(path string, asJSON bool) error {
	r, err := check(path)
	if problems, ok := errors.AsType[config.Problems](err); ok && asJSON {
		return errors.Join(display.JSON(failedReport(problems)), err)
	}
	if err != nil {
		return err
	}
	if asJSON {
		return display.JSON(r)
	}
	display.Warnings(r.Warnings)
	_, err = fmt.Printf("%s is valid: manager %s; "+
		"listeners %d, queues %d, channels %d, users %d, groups %d, grants %d\n",
		terminal.Line(path), r.Manager.Name,
		len(r.Listeners), len(r.Queues), len(r.Channels), len(r.Users), len(r.Groups), len(r.Grants))
	return err
}

func check(path string) (checkReport, error) {
	file, err := mqsc.ReadFile(path, "")
	if err != nil {
		return checkReport{}, err
	}
	c, err := file.Check()
	if err != nil {
		return checkReport{}, err
	}
	cautions := file.Ignored()
	if file.Texts[0].Format == config.Registry {
		cautions = file.Dangers()
	}
	return checkReport{
		OK:            true,
		Problems:      []checkProblem{},
		Warnings:      append([]string{}, slices.Concat(file.Warnings, cautions, c.Warnings())...), // never null
		Manager:       c.Manager,
		Listeners:     c.Listeners.Sorted(),
		Queues:        c.Queues.Sorted(),
		Channels:      c.Channels.Sorted(),
		Subscriptions: c.Subscriptions.Sorted(),
		Processes:     c.Processes.Sorted(),
		Users:         c.Users.Sorted(),
		Groups:        c.Groups.Sorted(),
		Grants:        c.Grants.Sorted(),
	}, nil
}

func failedReport(problems config.Problems) checkReport {
	r := checkReport{Problems: []checkProblem{}, Warnings: []string{}}
	for _, p := range problems {
		r.Problems = append(r.Problems, checkProblem{Path: p.Path, Column: p.Column, Line: p.Line, Text: p.Text})
	}
	return r
}
