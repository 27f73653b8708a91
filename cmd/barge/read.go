package main

import (
	"encoding/hex"
	"encoding/json"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/terminal"
	"github.com/bargemq/barge/ipc/wire"
)

// selectOptions are the flags that choose messages.
type selectOptions struct {
	mtype        int64
	id, correlID string

	flags     *pflag.FlagSet
	parsedID  []byte
	selectors []client.Selector
}

func (o *selectOptions) addTo(flags *pflag.FlagSet) {
	o.flags = flags
	flags.Int64Var(&o.mtype, "type", 0, "select as msgrcv does: `n` for that type, or -n for the lowest type up to n")
	flags.StringVar(&o.id, "id", "", "select the message with this id, as --json shows it")
	flags.StringVar(&o.correlID, "correl-id", "", "select the messages with this correlation `id`")
}

func (o *selectOptions) check() (err error) {
	for _, name := range []string{"id", "correl-id"} {
		if flag := o.flags.Lookup(name); flag.Changed && flag.Value.String() == "" { // which would select any message
			return usageErrorf("--%s is empty", name)
		}
	}
	o.selectors = []client.Selector{client.OfType(o.mtype), client.WithCorrelID([]byte(o.correlID))}
	if o.id != "" {
		if o.parsedID, err = hex.DecodeString(o.id); err != nil || len(o.parsedID) != len(client.ID{}) {
			return usageErrorf("--id %.64q is not 48 hex digits", o.id)
		}
		o.selectors = append(o.selectors, client.WithID(client.ID(o.parsedID)))
	}
	return nil
}

// readOptions are the flags that get and browse share.
type readOptions struct {
	selectOptions
	saver      saver
	count      int
	all, lines bool
}

func (o *readOptions) addTo(command *cobra.Command) {
	command.Flags().IntVarP(&o.count, "count", "n", 1, "how many messages, at most")
	command.Flags().BoolVar(&o.all, "all", false, "every message")
	command.Flags().BoolVar(&o.lines, "lines", false, "end each body with a newline")
	o.selectOptions.addTo(command.Flags())
	o.saver.addTo(command.Flags())
	command.MarkFlagsMutuallyExclusive("count", "all")
}

// limit checks the options, and returns how many messages to read, or 0 for all.
func (o *readOptions) limit() (int, error) {
	if o.count < 1 {
		return 0, usageErrorf("--count %d is not valid: use 1 or more, or --all", o.count)
	}
	err := o.check()
	if err == nil {
		err = o.saver.check()
	}
	if o.all {
		return 0, err
	}
	return o.count, err
}

func (a *app) render(m *client.Message, o *readOptions) ([]byte, error) {
	if !a.json {
		if o.lines {
			return fitFor(os.Stdout, append(m.Body, '\n')), nil
		}
		return fitFor(os.Stdout, m.Body), nil
	}
	text, err := json.Marshal(messagejson.Of(m))
	return append(terminal.JSON(text), '\n'), err
}

func errNoMessage(queue string) error { return wire.Errorf(wire.NoMessage, "no message on %s", queue) }
