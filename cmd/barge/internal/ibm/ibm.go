// Package ibm is IBM MQ's control commands and two of its samples, as scripts know them: their flags, output and
// exit statuses. Each exported function is a whole program, which takes its arguments and returns its status.
package ibm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/ipc/terminal"
	"github.com/bargemq/barge/ipc/wire"
)

// The exit statuses of IBM's control commands.
const (
	statusRunning       = 5
	statusExists        = 8
	statusNoManager     = 16
	statusUsage         = 36
	statusUnavailable   = 40
	statusStopping      = 49
	statusUnexpected    = 71
	statusBadName       = 72
	statusNotAuthorised = 119
	statusNoObject      = 133
	statusNameUnwanted  = 145
	statusNameMissing   = 146
	statusTypeMissing   = 147
	statusBadType       = 148
	statusEntityMissing = 149
	statusAuthMissing   = 150
	statusBadAuth       = 151
)

// A failure has IBM's exit status and first line, which scripts match, and then Barge's cause and fix.
type failure struct {
	status   int
	headline string
	cause    string
}

func (f failure) Error() string {
	if f.cause == "" {
		return f.headline
	}
	return f.headline + "\n" + f.cause
}

func (f failure) because(format string, args ...any) failure {
	f.cause = fmt.Sprintf(format, args...)
	return f
}

var (
	errUsage         = failureWith(statusUsage, "AMQ7024E: Arguments supplied to a command are not valid.")
	errBadName       = failureWith(statusBadName, "AMQ7048E: The queue manager name is either not valid or not known.")
	errExists        = failureWith(statusExists, "AMQ8110E: Barge queue manager already exists.")
	errNoManager     = failureWith(statusNoManager, "AMQ8118E: Barge queue manager does not exist.")
	errUnavailable   = failureWith(statusUnavailable, "AMQ8146E: Barge queue manager not available.")
	errRunning       = failureWith(statusRunning, "Barge queue manager running.")
	errStopping      = failureWith(statusStopping, "Barge queue manager stopping.")
	errNotAuthorised = failureWith(statusNotAuthorised, "AMQ8135E: Not authorized.")
	errUnexpected    = failureWith(statusUnexpected, "AMQ8101S: The command has failed.")
)

func failureWith(status int, headline string) failure {
	return failure{status: status, headline: headline}
}

func badArguments(status int, format string, args ...any) error {
	f := errUsage.because(format, args...)
	f.status = status
	return f
}

// failureOf finds IBM's words for any error.
func failureOf(err error) failure {
	if f, ok := errors.AsType[failure](err); ok {
		return f
	}
	switch reason := wire.ReasonOf(err); {
	case reason == wire.Unavailable, reason == wire.ConnectionBroken, reason == wire.Quiescing:
		return errUnavailable.because("%v", err)
	case reason == wire.NotAuthorised, errors.Is(err, fs.ErrPermission):
		return errNotAuthorised.because("%v", err)
	}
	return errUnexpected.because("%v", err)
}

// finish reports how a control command has ended, and returns its status.
func finish(err error) int {
	if err == nil {
		return 0
	}
	f := failureOf(err)
	display.Notef("%v", f)
	return f.status
}

// say prints a line of progress. A reader that has gone is no reason to leave the work half done.
func say(format string, args ...any) {
	_, _ = fmt.Fprintln(os.Stdout, terminal.Line(fmt.Sprintf(format, args...)))
}
