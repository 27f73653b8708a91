package control

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/logs"
)

// NewLogger returns a child's logger. The supervisor reads its standard error.
func NewLogger(role admin.Role) zerolog.Logger {
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader is no reason to stop
	return logs.NewLogger(os.Stderr, role, os.Getpid())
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
