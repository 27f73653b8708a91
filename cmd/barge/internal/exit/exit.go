// Package exit has the barge command's exit statuses, and says which one an error leads to.
package exit

import (
	"errors"
	"fmt"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A Status is what the process exits with.
type Status int

// The statuses that all commands share.
const (
	Failed      Status = 1
	Usage       Status = 2
	NoMessage   Status = 3
	Unreachable Status = 4
	Unknown     Status = 5
	Attention   Status = 6
)

// A statusError chooses its own exit status.
type statusError struct {
	status Status
	text   string
}

func (e statusError) Error() string { return e.text }

// Errorf returns an error that leads to status. It wraps none of its arguments.
func Errorf(status Status, format string, args ...any) error {
	return statusError{status, fmt.Sprintf(format, args...)}
}

// Usagef returns an error for a mistake in the command line.
func Usagef(format string, args ...any) error { return Errorf(Usage, format, args...) }

// Silently returns an error that leads to status, and has no text to print.
func Silently(status Status) error { return statusError{status: status} }

// NoMessageOn returns the error of a command that found nothing on a queue.
func NoMessageOn(queue string) error { return wire.Errorf(wire.NoMessage, "no message on %s", queue) }

type repeatError struct{ error }

func (e repeatError) Unwrap() error { return e.error }

// MayRepeat marks err as meaning that a message has been dealt with, and perhaps not removed.
// It leads to Unknown, whatever the reason that it wraps.
func MayRepeat(err error) error { return repeatError{err} }

// IsMayRepeat reports whether err has been marked by MayRepeat.
func IsMayRepeat(err error) bool {
	_, ok := errors.AsType[repeatError](err)
	return ok
}

// StatusOf returns the status of a command that has failed with err.
func StatusOf(err error) Status {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	if _, ok := errors.AsType[config.Problems](err); ok {
		return Usage
	}
	if IsMayRepeat(err) {
		return Unknown
	}
	reason := wire.ReasonOf(err)
	if e, ok := errors.AsType[*client.Error](err); ok {
		reason = wire.Reason(e.Reason)
	}
	switch reason {
	case wire.BadDefinition, wire.BadName, wire.BadMessage, wire.BadOption, wire.BadSelector, wire.BadTopic:
		return Usage
	case wire.NoMessage:
		return NoMessage
	case wire.Unavailable, wire.ConnectionBroken, wire.Quiescing:
		return Unreachable
	case wire.OutcomeUnknown:
		return Unknown
	default:
		return Failed
	}
}
