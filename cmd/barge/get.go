package main

import (
	"encoding/hex"
	"errors"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/attachment"
	"github.com/bargemq/barge/cmd/barge/internal/consume"
	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/internal/selector"
)

func (a *app) getCommand() *cobra.Command {
	command := newCommand("get QUEUE [COMMAND...]",
		"Take messages off a queue, and print them or give them to a command")
	command.Use = "get QUEUE [flags] [--exec -- COMMAND...]"
	command.Long = `Take messages off a queue, and print their bodies byte for byte.
A message is removed only once a pipe's reader has taken it, or a file has it synced.
A kernel queue gives it up at once, and takes it back at its tail if it cannot be printed.

With --exec, run COMMAND for each message, with the body on its standard input and the
fields in BARGE_* variables. Exit status 0 removes the message, and any other backs it out.
So does reaching --time-limit, which sends COMMAND's process group SIGTERM, and SIGKILL 5s later.`
	return a.completeGet(command, func(*consume.GetOptions, *selectFlags) error { return nil })
}

func (a *app) subscribeCommand() *cobra.Command {
	command := newCommand("subscribe PATTERN [COMMAND...]",
		"Take what is published to some topics, and print it or give it to a command")
	command.Use = "subscribe PATTERN [flags] [--exec -- COMMAND...]"
	command.Long = `Subscribe to the topics that match PATTERN, and take their messages as get does.
In PATTERN a level may be +, for any one level, and the last may be #, for all the rest.
Unless it has --wait or --all, this goes on until it is interrupted, or has had its --count.`
	flags := command.Flags()
	durable := flags.String("durable", "", "make or resume the subscription with this `name`, which outlasts this")
	shared := flags.String("share", "", "share a temporary subscription with others that give this `name`")
	command.MarkFlagsMutuallyExclusive("durable", "share")
	defer func() { flags.Lookup("count").DefValue = "no limit" }()
	return a.completeGet(command, func(o *consume.GetOptions, selection *selectFlags) error {
		if name, ok := givenEmpty(flags, "durable", "share"); ok {
			return exit.Usagef("--%s is empty", name)
		}
		o.Follow = o.Follow || !flags.Changed("wait") && !flags.Changed("all") && !flags.Changed("follow")
		options := client.SubscribeOptions{Name: *durable + *shared, Durable: *durable != "", Where: selection.where}
		o.Subscription = &consume.Subscription{Pattern: o.Queue, SubscribeOptions: options}
		return nil
	})
}

// completeGet gives a command get's flags and work. It calls adapt once it has parsed those.
func (a *app) completeGet(command *cobra.Command, adapt func(*consume.GetOptions, *selectFlags) error) *cobra.Command {
	var o consume.GetOptions
	read := addReadFlags(command)
	flags := command.Flags()
	flags.DurationVar(&o.Wait, "wait", 0, "how long to wait for each message")
	flags.BoolVar(&o.Follow, "follow", false, "wait for messages until interrupted, through restarts of the manager")
	execute := flags.Bool("exec", false, "run the command after -- for each message")
	flags.IntVar(&o.Jobs, "jobs", 1, "with --exec, how many commands to run at once")
	flags.DurationVar(&o.TimeLimit, "time-limit", 0, "with --exec, how long each command may run (default no limit)")
	flags.BoolVar(&read.saver.Skip, "skip-attachments", false, "take messages that have attachments, and drop those")
	flags.BoolVar(&read.saver.ByOrigin, "by-origin", false,
		"with --save-to, give each site a folder of its own, and number a name that is taken")
	command.MarkFlagsMutuallyExclusive("follow", "wait")
	command.MarkFlagsMutuallyExclusive("exec", "lines")
	return a.setRun(command, func(args []string) (err error) {
		if o.Wait < 0 {
			return exit.Usagef("--wait %s is not valid: use 0 or more", o.Wait)
		}
		o.Command = args[1:]
		if err := checkExec(*execute, o.Command, flags.ArgsLenAtDash()); err != nil {
			return err
		}
		if err := checkJobs(o, flags); err != nil {
			return err
		}
		read.saver.Taking = true
		read.saver.ForCommand = *execute
		o.Options, err = read.parse(args[0], a.json)
		if err == nil {
			err = adapt(&o, read.selection)
		}
		if err != nil {
			return err
		}
		if (o.Follow || *execute) && !flags.Changed("count") {
			o.Limit = 0
		}
		return consume.Get(&a.mgr, o)
	})
}

// checkExec checks that get has a command to run if, and only if, it has --exec.
func checkExec(execute bool, command []string, argsBeforeDash int) error {
	switch {
	case !execute && len(command) > 0:
		return exit.Usagef("%q is one argument too many", command[0])
	case !execute:
		return nil
	case len(command) == 0 || argsBeforeDash != 1:
		return exit.Usagef("--exec needs a command, last and after two hyphens: barge get QUEUE --exec -- COMMAND")
	}
	if _, err := exec.LookPath(command[0]); err != nil {
		return exit.Usagef("cannot run %s: %v", command[0], errors.Unwrap(err))
	}
	return nil
}

func checkJobs(o consume.GetOptions, flags *pflag.FlagSet) error {
	switch {
	case len(o.Command) == 0 && (flags.Changed("jobs") || flags.Changed("time-limit")):
		return exit.Usagef("--jobs and --time-limit need --exec")
	case o.Jobs < 1 || o.Jobs > consume.MaxJobs:
		return exit.Usagef("--jobs %d is not valid: use 1 to %d", o.Jobs, consume.MaxJobs)
	case o.TimeLimit < 0:
		return exit.Usagef("--time-limit %s is not valid: use more than 0, or 0 for none", o.TimeLimit)
	case o.Jobs > 1 && flags.Changed("overwrite"):
		return exit.Usagef("with --jobs, --overwrite could replace a file that another job is using: leave one out")
	}
	return nil
}

func (a *app) browseCommand() *cobra.Command {
	command := newCommand("browse QUEUE", "Print messages, and leave them on their queue")
	read := addReadFlags(command)
	return a.setRun(command, func(args []string) error {
		o, err := read.parse(args[0], a.json)
		if err != nil {
			return err
		}
		return consume.Browse(&a.mgr, o)
	})
}

// readFlags are the flags that get and browse share.
type readFlags struct {
	selection *selectFlags
	saver     attachment.Saver
	count     int
	all       bool
	lines     bool
}

func addReadFlags(command *cobra.Command) *readFlags {
	flags := command.Flags()
	f := &readFlags{selection: addSelectFlags(flags)}
	flags.IntVarP(&f.count, "count", "n", 1, "how many messages, at most")
	flags.BoolVar(&f.all, "all", false, "every message")
	flags.BoolVar(&f.lines, "lines", false, "end each body with a newline")
	flags.StringVar(&f.saver.Dir, "save-to", "", "save attachments in this `directory`")
	flags.StringArrayVar(&f.saver.Only, "attachment", nil, "save only the attachment with this `name`; may be repeated")
	flags.BoolVar(&f.saver.Overwrite, "overwrite", false, "let an attachment replace a file")
	command.MarkFlagsMutuallyExclusive("count", "all")
	return f
}

// parse checks the flags, and makes the directory for attachments.
func (f *readFlags) parse(queue string, asJSON bool) (consume.Options, error) {
	o := consume.Options{
		Queue:  queue,
		Limit:  f.count,
		Format: display.MessageFormat{JSON: asJSON, Lines: f.lines},
		Saver:  f.saver,
	}
	if f.count < 1 {
		return o, exit.Usagef("--count %d is not valid: use 1 or more, or --all", f.count)
	}
	if f.all {
		o.Limit = 0
	}
	id, err := f.selection.parse()
	if err != nil {
		return o, err
	}
	o.Selectors = []client.Selector{client.OfType(f.selection.mtype), client.WithCorrelID([]byte(f.selection.correlID))}
	o.Selectors = append(o.Selectors, client.Where(f.selection.where))
	if id != nil {
		o.Selectors = append(o.Selectors, client.WithID(client.ID(id)))
	}
	return o, o.Saver.Prepare()
}

// selectFlags are the flags that choose messages.
type selectFlags struct {
	flags    *pflag.FlagSet
	mtype    int64
	id       string
	correlID string
	where    string
}

func addSelectFlags(flags *pflag.FlagSet) *selectFlags {
	f := &selectFlags{flags: flags}
	flags.Int64Var(&f.mtype, "type", 0, "select as msgrcv does: `n` for that type, or -n for the lowest type up to n")
	flags.StringVar(&f.id, "id", "", "select the message with this id, as --json shows it")
	flags.StringVar(&f.correlID, "correl-id", "", "select the messages with this correlation `id`")
	flags.StringVar(&f.where, "where", "", "select by a JMS `expression`, such as \"region = 'north' AND total > 100\"")
	return f
}

// parse checks the flags, and returns the message id that they select, or nil.
func (f *selectFlags) parse() ([]byte, error) {
	if name, ok := givenEmpty(f.flags, "id", "correl-id"); ok { // which would select any message
		return nil, exit.Usagef("--%s is empty", name)
	}
	if f.flags.Changed("where") && strings.TrimSpace(f.where) == "" {
		return nil, exit.Usagef("--where is empty")
	}
	if _, err := selector.Parse(f.where); err != nil {
		return nil, exit.Usagef("--where: %v", err)
	}
	if f.id == "" {
		return nil, nil
	}
	id, err := hex.DecodeString(f.id)
	if err != nil || len(id) != len(client.ID{}) {
		return nil, exit.Usagef("--id %.64q is not 48 hex digits", f.id)
	}
	return id, nil
}
