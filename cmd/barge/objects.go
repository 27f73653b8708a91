package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

func (a *app) queueCommand() *cobra.Command {
	var purge bool
	remove := a.command("delete NAME", "Delete an empty queue", func(args []string) error {
		return a.change(admin.Request{Verb: admin.DeleteQueue, Name: args[0], Purge: purge})
	})
	remove.Flags().BoolVar(&purge, "purge", false, "delete its messages too")
	return family("queue", "List, show, define, alter, clear or delete queues, or move their messages",
		listCommand(a, "List the queues", admin.ListQueues, queueTable),
		showCommand[admin.QueueStatus](a, "Show a queue's definition and state", admin.ShowQueue),
		settingsCommand[config.Queue](a, "define NAME", "Define a queue", admin.DefineQueue),
		settingsCommand[config.Queue](a, "alter NAME", "Change a queue's definition", admin.AlterQueue),
		a.namingCommand("clear", "Delete the messages on a queue", admin.ClearQueue),
		remove, a.moveCommand())
}

func queueTable(queues []admin.QueueStatus) table {
	t := table{{"NAME", "TYPE", "DEPTH", "OLDEST", "GOES TO"}}
	for _, q := range queues {
		kind, oldest := string(q.Type), "-"
		if q.Usage == config.Transmission {
			kind = string(q.Usage)
		} else if q.IsDynamic() {
			kind = string(q.Source)
		}
		if q.Depth > 0 && q.Kernel == nil {
			oldest = (time.Duration(q.OldestAgeSeconds) * time.Second).String()
		}
		if !q.Holds() {
			t.add(q.Name, kind, "-", "-", q.GoesTo())
		} else {
			depth := number(q.Depth)
			if q.Kernel != nil && q.Kernel.Waiting > 0 {
				depth += " (+" + number(q.Kernel.Waiting) + " waiting)"
			}
			t.add(q.Name, kind, depth, oldest, q.GoesTo())
		}
	}
	return t
}

func (a *app) listenerCommand() *cobra.Command {
	return family("listener", "List, show, define, alter or delete listeners",
		listCommand(a, "List the listeners", admin.ListListeners, func(listeners []config.Listener) table {
			t := table{{"NAME", "ADDRESS", "TLS", "USER"}}
			for _, l := range listeners {
				t.add(l.Name, l.Address, yesOrNo(l.Secure()), cmp.Or(l.User, "-"))
			}
			return t
		}),
		showCommand[config.Listener](a, "Show a listener's definition", admin.ShowListener),
		settingsCommand[config.Listener](a, "define NAME", "Define a listener, and start it", admin.DefineListener),
		settingsCommand[config.Listener](a, "alter NAME", "Change a listener's definition, and restart it", admin.AlterListener),
		a.namingCommand("delete", "Stop a listener and delete it", admin.DeleteListener))
}

// namingCommand makes a command that needs only an object's name.
func (a *app) namingCommand(word, short string, verb admin.Verb) *cobra.Command {
	return a.command(word+" NAME", short, func(args []string) error { return a.change(admin.Request{Verb: verb, Name: args[0]}) })
}

func listCommand[T any](a *app, short string, verb admin.Verb, tabulate func([]T) table) *cobra.Command {
	return a.command("list", short, func([]string) error { return list(a, admin.Request{Verb: verb}, tabulate) })
}

func list[T any](a *app, request admin.Request, tabulate func([]T) table) error {
	items, err := ask[T](a, home.ClientSocket, request)
	if err != nil {
		return err
	}
	if a.json {
		return printJSON(items)
	}
	t := tabulate(items)
	return t.print()
}

func showCommand[T any](a *app, short string, verb admin.Verb) *cobra.Command {
	return a.command("show NAME", short, func(args []string) error {
		item, err := askOne[T](a, home.ClientSocket, admin.Request{Verb: verb, Name: args[0]})
		if err != nil {
			return err
		}
		return printObject(a, item)
	})
}

// settingsCommand makes a command whose flags are a definition's keys.
func settingsCommand[T config.Definition](a *app, use, short string, verb admin.Verb) *cobra.Command {
	var settings []config.Setting
	command := a.command(use, short, func(args []string) error {
		for _, setting := range settings {
			isPath := slices.ContainsFunc(config.Keys[T](), func(key config.Key) bool { return key.Name == setting.Key && key.IsPath })
			if isPath && setting.Values[0] != "" && a.server() == "" { // as a shell's user means it
				setting.Values[0], _ = filepath.Abs(setting.Values[0])
			}
		}
		return a.change(admin.Request{Verb: verb, Name: args[0], Settings: settings})
	})
	for _, key := range config.Keys[T]() {
		if key.Name == "name" {
			continue
		}
		flag := command.Flags().VarPF(settingFlag{key, &settings}, strings.ReplaceAll(key.Name, "_", "-"), "", key.Help)
		if key.IsBool {
			flag.NoOptDefVal = "true"
		}
	}
	return command
}

// A settingFlag collects one key's values. A list's add up, and may be separated by commas.
type settingFlag struct {
	key      config.Key
	settings *[]config.Setting
}

func (f settingFlag) String() string { return "" }

func (f settingFlag) Type() string {
	switch {
	case f.key.IsBool:
		return "bool"
	case f.key.List:
		return "list"
	}
	return "value"
}

func (f settingFlag) Set(text string) error {
	setting := config.Setting{Key: f.key.Name, Values: []string{text}}
	if f.key.List {
		setting.Values = nil
		for _, earlier := range *f.settings {
			if earlier.Key == f.key.Name {
				setting.Values = earlier.Values
			}
		}
		setting.Values = append(setting.Values, strings.FieldsFunc(text, func(r rune) bool { return r == ',' && !f.key.Commas })...)
	}
	*f.settings = append(*f.settings, setting)
	return nil
}
