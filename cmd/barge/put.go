package main

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/produce"
)

func (a *app) putCommand() *cobra.Command {
	command := newCommand("put ADDRESS [TEXT]", "Put a message, from TEXT, a file or standard input")
	command.Long = "Put a message on QUEUE, or on QUEUE@MANAGER at another site. Exit status 0 means that it is stored."
	flags := command.Flags()
	message := addMessageFlags(flags)
	lines := flags.Bool("lines", false, "make a message of each line")
	flags.DurationVar(&message.options.Wait, "wait", 0,
		"how long each message may wait for room, if the queue or the disk is full")
	command.MarkFlagsMutuallyExclusive("lines", "attach")
	return a.setRun(command, func(args []string) error {
		o, err := message.parse(args, a.json)
		if err != nil {
			return err
		}
		if *lines {
			return produce.PutLines(&a.mgr, o)
		}
		return produce.Put(&a.mgr, o)
	})
}

func (a *app) requestCommand() *cobra.Command {
	command := newCommand("request ADDRESS [TEXT]", "Put a message, and print the reply")
	command.Long = `Put a message, and print the reply. Whoever serves ADDRESS puts that to the request's
reply-to address, with its correlation id. Exit status 3 means that none came in time.`
	message := addMessageFlags(command.Flags())
	command.Flags().DurationVar(&message.options.Wait, "wait", 30*time.Second, "how long to wait for the reply")
	return a.setRun(command, func(args []string) error {
		if message.options.Wait <= 0 {
			return exit.Usagef("--wait %s is not valid: use more than 0", message.options.Wait)
		}
		o, err := message.parse(args, a.json)
		if err != nil {
			return err
		}
		return produce.Request(&a.mgr, o)
	})
}

// messageFlags are the flags that put and request share.
type messageFlags struct {
	flags      *pflag.FlagSet
	options    produce.Options // for the flags that need no parsing
	persistent bool
	correlID   string
	properties []string
}

func addMessageFlags(flags *pflag.FlagSet) *messageFlags {
	f := &messageFlags{flags: flags}
	m := &f.options.Message
	source := &f.options.Source
	flags.StringVarP(&source.File, "file", "f", "", "read the body from this `file`")
	flags.BoolVar(&f.persistent, "persistent", false,
		"whether it outlives a restart; also --persistent=false (default: as the queue says)")
	flags.DurationVar(&m.Expiry, "expiry", 0, "how long until it is deleted unread")
	flags.Int64Var(&m.Type, "type", 1, "the message's type, 1 or more")
	flags.IntVar(&m.Priority, "priority", 0, "0 to 9; the higher are delivered first")
	flags.StringVar(&f.correlID, "correl-id", "", "a correlation `id`")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "the `address` for a reply")
	flags.StringArrayVar(&f.properties, "property", nil, "a property, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&source.Attach, "attach", nil, "send this `file` with the message; may be repeated")
	return f
}

// parse checks the flags, and joins them with the arguments ADDRESS and TEXT.
func (f *messageFlags) parse(args []string, asJSON bool) (produce.Options, error) {
	o := f.options
	if err := checkPersistentSpelling(os.Args); err != nil {
		return o, err
	}
	if o.Message.Type < 1 {
		return o, exit.Usagef("--type %d is not valid: use 1 or more", o.Message.Type)
	}
	properties, err := parseProperties(f.properties)
	if err != nil {
		return o, err
	}
	o.Address = args[0]
	o.Source.Text = optional(args, 1)
	o.JSON = asJSON
	o.Message.CorrelID = []byte(f.correlID)
	o.Message.Properties = properties
	if f.persistent {
		o.Message.Persistence = client.Persistent
	} else if f.flags.Changed("persistent") {
		o.Message.Persistence = client.NonPersistent
	}
	return o, nil
}

// checkPersistentSpelling refuses `--persistent false`, which would put a persistent message whose body is "false".
func checkPersistentSpelling(argv []string) error {
	at := slices.Index(argv, "--persistent")
	if at <= 0 || at+1 == len(argv) {
		return nil
	}
	next := argv[at+1]
	if next == "true" || next == "false" {
		return exit.Usagef(
			"write --persistent=%s, with the equals sign; for that word as the body, put it before the flag", next)
	}
	return nil
}

func parseProperties(texts []string) (map[string]string, error) {
	properties := map[string]string{}
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		_, repeated := properties[name]
		if !ok || name == "" || repeated {
			return nil, exit.Usagef("--property %q: use NAME=VALUE, and each name once", text)
		}
		properties[name] = value
	}
	return properties, nil
}
