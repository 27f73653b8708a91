package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/produce"
	"github.com/bargemq/barge/cmd/barge/internal/watch"
)

const (
	defaultSettle = 2 * time.Second
	maxSettle     = 24 * time.Hour
)

// notWithWatch are put's flags that make sense for one message, and not for each of many files.
var notWithWatch = []string{"file", "attach", "lines", "atomic", "key", "at", "own-id", "group-seq", "group-last"}

// watchFlags are the flags of put --watch.
type watchFlags struct {
	flags   *pflag.FlagSet
	options watch.Options
}

func addWatchFlags(command *cobra.Command) *watchFlags {
	command.Long += `

With --watch, send each file in a folder and its subfolders once it is complete, and
then move it to .sent in that folder. It goes on until interrupted, through outages.`
	flags := command.Flags()
	f := &watchFlags{flags: flags}
	o := &f.options
	flags.StringVar(&o.Dir, "watch", "", "send each file that appears in this `directory`")
	flags.DurationVar(&o.Settle, "settle", defaultSettle, "with --watch, how long a file must stay unchanged")
	flags.StringVar(&o.MoveTo, "move-to", "", "with --watch, move each file to this `directory` once it is sent")
	flags.BoolVar(&o.Delete, "delete", false, "with --watch, delete each file once it is sent")
	flags.BoolVar(&o.Once, "once", false, "with --watch, send the files that are there, and exit")
	command.MarkFlagsMutuallyExclusive("move-to", "delete")
	return f
}

// given reports whether the user has given any of them.
func (f *watchFlags) given() bool {
	_, ok := f.firstOf("watch", "settle", "move-to", "delete", "once")
	return ok
}

func (f *watchFlags) firstOf(names ...string) (name string, ok bool) {
	for _, name := range names {
		if f.flags.Changed(name) {
			return name, true
		}
	}
	return "", false
}

// run watches the folder, and gives each file's message the fields of a put.
func (f *watchFlags) run(mgr *manager.Handle, put produce.Options) error {
	if err := f.check(put); err != nil {
		return err
	}
	o := f.options
	o.Address = put.Address
	o.Message = put.Message
	o.Wait = put.Wait
	o.JSON = put.JSON
	return watch.Run(mgr, o)
}

func (f *watchFlags) check(put produce.Options) error {
	if name, ok := givenEmpty(f.flags, "watch", "move-to"); ok {
		return exit.Usagef("--%s is empty", name)
	}
	switch {
	case f.options.Dir == "":
		return exit.Usagef("--settle, --move-to, --delete and --once need --watch DIR")
	case f.options.Settle < 0 || f.options.Settle > maxSettle:
		return exit.Usagef("--settle %s is not valid: use from 0 to 24h", f.options.Settle)
	case put.Source.Text != nil:
		return exit.Usagef("%q is one argument too many: with --watch, the files are the messages", *put.Source.Text)
	case put.Message.Persistence == client.NonPersistent:
		return exit.Usagef("with --watch, a restart could lose a file that is not persistent: leave out --persistent")
	}
	if name, ok := f.firstOf(notWithWatch...); ok {
		return exit.Usagef("--%s cannot be used with --watch, which makes a message of each file: leave it out", name)
	}
	for name := range put.Message.Properties {
		if strings.HasPrefix(name, filelabel.Prefix) {
			return exit.Usagef("--watch sets the properties that begin %s: rename %s", filelabel.Prefix, name)
		}
	}
	return nil
}
