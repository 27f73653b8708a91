package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/logs"
)

// followPause is how often --follow looks for more.
const followPause = 100 * time.Millisecond

// logOptions are the flags of `barge logs`.
type logOptions struct {
	count                 int
	all, follow           bool
	since, level, process string
	channel, listener     string

	earliest time.Time
	least    zerolog.Level
}

func (a *app) logsCommand() *cobra.Command {
	var o logOptions
	var command *cobra.Command
	command = a.command("logs", "Print the manager's log, whether or not it is running", func([]string) error {
		o.all = o.all || o.since != "" && !command.Flags().Changed("count")
		if err := o.check(time.Now()); err != nil {
			return err
		}
		return a.logs(&o)
	})
	flags := command.Flags()
	flags.IntVarP(&o.count, "count", "n", 50, "how many of the last lines")
	flags.BoolVar(&o.all, "all", false, "every line that is kept")
	flags.BoolVarP(&o.follow, "follow", "f", false, "go on printing lines as they come")
	flags.StringVar(&o.since, "since", "", "every line from this `time` on: 15m, 2d, 09:30 or 2026-03-01 09:30")
	flags.StringVar(&o.level, "level", "info", "the least that matters: debug, info, warn or error")
	flags.StringVar(&o.process, "process", "", "only lines from or about this `role`: supervisor, qmgr, listener or chanmgr")
	flags.StringVar(&o.channel, "channel", "", "only lines about the channel with this `name`")
	flags.StringVar(&o.listener, "listener", "", "only lines about the listener with this `name`")
	command.MarkFlagsMutuallyExclusive("count", "all")
	command.MarkFlagsMutuallyExclusive("channel", "listener")
	return command
}

func (o *logOptions) check(now time.Time) (err error) {
	roles := []admin.Role{"", admin.RoleSupervisor, admin.RoleQmgr, admin.RoleListener, admin.RoleChanmgr}
	switch o.least, err = zerolog.ParseLevel(strings.TrimSuffix(strings.ToLower(o.level), "ing")); {
	case err != nil || o.least < zerolog.DebugLevel || o.least > zerolog.ErrorLevel:
		return usageErrorf("--level %.64q is not valid: use debug, info, warn or error", o.level)
	case o.count < 0:
		return usageErrorf("--count %d is not valid: use 0 or more, or --all", o.count)
	case !slices.Contains(roles, admin.Role(o.process)):
		return usageErrorf("--process %.64q is not a role: use supervisor, qmgr, listener or chanmgr, or else --channel or --listener", o.process)
	case o.since != "":
		o.earliest, err = parseSince(o.since, now)
	}
	return err
}

// parseSince reads how long ago, or a time, which is local unless it says otherwise.
func parseSince(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil {
		return now.Add(-ago.Abs()), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, full := range []string{strings.Replace(text, "T", " ", 1), now.Format(time.DateOnly) + " " + text} {
		for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, time.DateTime + "Z07:00"} {
			if t, err := time.ParseInLocation(layout, full, time.Local); err == nil {
				return t, nil
			}
		}
	}
	return now, usageErrorf("--since %.64q is not a time: use one such as 15m, 2d, 09:30 or \"2026-03-01 09:30\"", text)
}

func (o *logOptions) wants(e logs.Entry) bool {
	role := admin.Role(o.process)
	return e.Level >= o.least && !e.Time.Before(o.earliest) && (role == "" || role == e.Process || role == e.Child) &&
		(o.channel == "" || o.channel == e.Channel) && (o.listener == "" || o.listener == e.Listener)
}

func (a *app) logs(o *logOptions) error {
	dir, err := a.dir()
	if err != nil {
		return err
	}
	reader, err := logs.NewReader(dir.Log())
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: run this as root or as the directory's owner", err)
	} else if err != nil {
		return err
	}
	defer reader.Close()
	switch {
	case reader.Absent() && !o.follow:
		return fmt.Errorf("there is no log in %s: no manager has run there; name another with -m or -d", dir)
	case reader.Absent():
		note("there is no log in %s yet: waiting", dir)
	case !o.all:
		err = reader.KeepLast(o.count, o.wants)
	}
	for coloured := logs.Coloured(os.Stdout); err == nil; {
		var entries []logs.Entry
		if entries, err = reader.Next(); len(entries) == 0 && (err != nil || !o.follow || readerLeavesWithin(followPause)) {
			break
		}
		var text []byte
		for _, e := range entries {
			if wanted := o.wants(e); wanted && a.json {
				text = append(text, e.JSON()...)
			} else if wanted {
				text = append(text, e.Readable(coloured)...)
			}
		}
		if len(text) > 0 {
			_, err = os.Stdout.Write(text)
		}
	}
	if errors.Is(err, syscall.EPIPE) {
		return nil // the reader has seen enough
	}
	return err
}

// readerLeavesWithin waits, and lets `barge logs -f | grep -m1 ready` end with no further line.
func readerLeavesWithin(pause time.Duration) bool {
	return (&output{file: os.Stdout}).poll(0, pause)&(unix.POLLERR|unix.POLLHUP) != 0
}
