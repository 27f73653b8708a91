package control

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/bargemq/barge/ipc/admin"
)

// NewLogger returns a process's logger. All of a manager's processes share the
// supervisor's standard error: readable lines on a terminal, JSON otherwise.
func NewLogger(role admin.Role) zerolog.Logger {
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader is no reason to stop
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
	var out io.Writer = os.Stderr
	if term.IsTerminal(int(os.Stderr.Fd())) {
		out = zerolog.ConsoleWriter{
			Out: os.Stderr, TimeFormat: time.TimeOnly, NoColor: os.Getenv("NO_COLOR") != "",
			PartsOrder:    []string{zerolog.TimestampFieldName, zerolog.LevelFieldName, "process", zerolog.MessageFieldName},
			FieldsExclude: []string{"process", "pid"},
		}
	}
	return zerolog.New(out).With().Timestamp().Str("process", string(role)).Int("pid", os.Getpid()).Logger()
}

// WithName adds to a logger the channel or listener that a process serves.
func WithName(log zerolog.Logger, role admin.Role, name string) zerolog.Logger {
	switch role {
	case admin.RoleChanmgr:
		return log.With().Str("channel", name).Logger()
	case admin.RoleListener:
		return log.With().Str("listener", name).Logger()
	default:
		return log
	}
}

// Sparingly returns a logger for events that strangers can cause at will.
func Sparingly(log zerolog.Logger) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})
}
