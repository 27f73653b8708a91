package logview

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/logs"
)

type filter struct {
	earliest time.Time
	least    zerolog.Level
	role     admin.Role
	channel  string
	listener string
}

var roles = []admin.Role{admin.RoleSupervisor, admin.RoleQmgr, admin.RoleListener, admin.RoleChanmgr}

// newFilter checks the options.
func newFilter(o Options, now time.Time) (filter, error) {
	level, err := zerolog.ParseLevel(strings.TrimSuffix(strings.ToLower(o.Level), "ing")) // warning is warn
	f := filter{least: level, role: admin.Role(o.Process), channel: o.Channel, listener: o.Listener}
	switch {
	case err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel:
		return f, exit.Usagef("--level %.64q is not valid: use debug, info, warn or error", o.Level)
	case o.Count < 0:
		return f, exit.Usagef("--count %d is not valid: use 0 or more, or --all", o.Count)
	case f.role != "" && !slices.Contains(roles, f.role):
		return f, exit.Usagef("--process %.64q is not a role: "+
			"use supervisor, qmgr, listener or chanmgr, or else --channel or --listener", o.Process)
	case o.Since != "":
		f.earliest, err = parseSince(o.Since, now)
	}
	return f, err
}

func (f filter) wants(e logs.Entry) bool {
	return e.Level >= f.least &&
		!e.Time.Before(f.earliest) &&
		(f.role == "" || f.role == e.Process || f.role == e.Child) &&
		(f.channel == "" || f.channel == e.Channel) &&
		(f.listener == "" || f.listener == e.Listener)
}

// parseSince reads how long ago, or a time, which is local unless it says otherwise.
func parseSince(text string, now time.Time) (time.Time, error) {
	ago, err := time.ParseDuration(text)
	if err == nil {
		return now.Add(-ago.Abs()), nil
	}
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		days, err := strconv.ParseUint(digits, 10, 16)
		if err == nil {
			return now.AddDate(0, 0, -int(days)), nil
		}
	}
	withDate := strings.Replace(text, "T", " ", 1)
	today := now.Format(time.DateOnly) + " " + text
	for _, full := range []string{withDate, today} {
		for _, layout := range []string{time.DateOnly, "2006-01-02 15:04", time.DateTime, time.DateTime + "Z07:00"} {
			t, err := time.ParseInLocation(layout, full, time.Local)
			if err == nil {
				return t, nil
			}
		}
	}
	return now, exit.Usagef(`--since %.64q is not a time: use one such as 15m, 2d, 09:30 or "2026-03-01 09:30"`, text)
}
