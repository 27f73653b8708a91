package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

func (a *app) applyCommand() *cobra.Command {
	var dryRun bool
	command := a.command("apply FILE", "Carry out a TOML or registry file, whole or not at all, or an MQSC script", func(args []string) error {
		file, err := config.ReadFile(args[0], "")
		if err != nil {
			return err
		}
		if script := file.Texts[0]; script.Format == config.MQSC {
			return a.applyScript(script, dryRun)
		}
		return a.apply(file, dryRun)
	})
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would change")
	return command
}

func (a *app) apply(file *config.File, dryRun bool) error {
	texts, err := json.Marshal(file.Texts)
	if err != nil {
		return err
	}
	send := func(request admin.Request) (admin.Changed, error) {
		return exchange(a, home.ClientSocket, request, func(ctx context.Context, conn *admin.Conn, request admin.Request) (admin.Changed, error) {
			for piece := range slices.Chunk(texts, admin.MaxPiece) {
				if _, err := admin.Call[struct{}](ctx, conn, admin.Request{Verb: admin.AddText, Piece: piece}); err != nil {
					return admin.Changed{}, err
				}
			}
			return admin.CallOne[admin.Changed](ctx, conn, request)
		})
	}
	request := admin.Request{Verb: admin.Apply, DryRun: dryRun}
	if !dryRun && len(file.Prompts()) > 0 && onTerminal() {
		trial, err := send(admin.Request{Verb: admin.Apply, DryRun: true})
		if err != nil {
			return err
		}
		for _, q := range trial.Questions {
			if agrees(q.Question, "its "+admin.Messages(q.Messages)) {
				request.Agreed = append(request.Agreed, q.Object)
			}
		}
	}
	result, err := send(request)
	if err != nil {
		return err
	}
	if dryRun && !a.json {
		return printPlan(result)
	}
	return a.report(a.awaitProcesses(result))
}

var answers = bufio.NewReader(os.Stdin)

func agrees(q config.Question, messages string) bool {
	question := "replace " + q.Object
	if q.Queue != "" {
		question += ", and delete " + messages
	}
	fmt.Fprint(os.Stderr, inert(question)+"? [y/N] ")
	answer, _ := answers.ReadString('\n') // the end of input is a no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

func printPlan(result admin.Changed) error {
	var plan table
	for _, line := range result.Changes {
		plan.add("would have " + line)
	}
	for _, q := range result.Questions {
		if plan.add("would ask whether to replace " + q.Object); q.Queue != "" {
			plan[len(plan)-1][0] += ", and delete its " + admin.Messages(q.Messages)
		}
	}
	if len(plan) == 0 {
		plan.add("nothing would change")
	}
	for _, warning := range result.Warnings {
		note("warning: %s", warning)
	}
	return plan.print()
}

func (a *app) dumpCommand() *cobra.Command {
	var format string
	command := a.command("dump", "Print the definitions, without secrets, as apply reads them", func([]string) error {
		request := admin.Request{Verb: admin.Dump, Format: config.Format(strings.ToLower(format))}
		if !slices.Contains([]config.Format{config.TOML, config.Registry, config.MQSC}, request.Format) || a.json {
			return usageErrorf("a dump's --format is toml, registry or mqsc")
		}
		items, err := ask[admin.Dumped](a, home.ClientSocket, request)
		for _, item := range items {
			if item.Omission != "" {
				note("warning: left out: %s", item.Omission)
			} else if err == nil {
				_, err = os.Stdout.Write(fitFor(os.Stdout, item.Piece))
			}
		}
		return err
	})
	command.Flags().StringVar(&format, "format", string(config.TOML), "toml, registry or mqsc")
	return command
}
