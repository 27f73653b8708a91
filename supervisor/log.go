package supervisor

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/logs"
)

// book belongs to the whole process, as does the standard error that it takes over.
var book *logs.Book

// OpenLog starts the manager's log, and returns the supervisor's own logger. It comes before Run.
func OpenLog(dir home.Dir) zerolog.Logger {
	signal.Ignore(syscall.SIGPIPE) // losing the log's reader is no reason to stop
	book = logs.Open(dir.Log())
	return logs.NewLogger(book, admin.RoleSupervisor, os.Getpid())
}

// CloseLog writes out the last lines.
func CloseLog() { book.Close() }

// copyToLog reads a child's standard error. The channel closes when that has ended.
func copyToLog(output *os.File, spec control.Spec, pid int) chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		book.Copy(output, control.WithName(logs.NewLogger(book, spec.Role, pid), spec.Role, spec.Name))
		_ = output.Close()
	}()
	return ended
}
