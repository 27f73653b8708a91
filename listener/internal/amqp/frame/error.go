package frame

import (
	"errors"
	"fmt"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
)

// A Condition is the standard's name for a kind of error.
type Condition string

// The conditions.
const (
	InternalError      Condition = "amqp:internal-error"
	NotFound           Condition = "amqp:not-found"
	Unauthorized       Condition = "amqp:unauthorized-access"
	DecodeError        Condition = "amqp:decode-error"
	LimitExceeded      Condition = "amqp:resource-limit-exceeded"
	NotAllowed         Condition = "amqp:not-allowed"
	InvalidField       Condition = "amqp:invalid-field"
	NotImplemented     Condition = "amqp:not-implemented"
	Locked             Condition = "amqp:resource-locked"
	PreconditionFailed Condition = "amqp:precondition-failed"
	IllegalState       Condition = "amqp:illegal-state"
	FrameSizeTooSmall  Condition = "amqp:frame-size-too-small"

	Forced       Condition = "amqp:connection:forced"
	FramingError Condition = "amqp:connection:framing-error"

	HandleInUse      Condition = "amqp:session:handle-in-use"
	UnattachedHandle Condition = "amqp:session:unattached-handle"

	TransferLimitExceeded Condition = "amqp:link:transfer-limit-exceeded"
	MessageTooLong        Condition = "amqp:link:message-size-exceeded"

	UnknownTransaction Condition = "amqp:transaction:unknown-id"
	RolledBack         Condition = "amqp:transaction:rollback"
)

// conditions has those of Barge's reasons that are no mere PreconditionFailed.
var conditions = map[wire.Reason]Condition{
	wire.NotAuthorised: Unauthorized, wire.BadCertificate: Unauthorized, wire.NoGrant: Unauthorized,
	wire.UnknownObject: NotFound, wire.UnknownManager: NotFound, wire.NoSubscription: NotFound,
	wire.QueueFull: LimitExceeded, wire.NoSpace: LimitExceeded, wire.NoMemory: LimitExceeded,
	wire.TxTooLarge: LimitExceeded, wire.TooManyHandles: LimitExceeded, wire.TooManyConns: LimitExceeded,
	wire.BadName: InvalidField, wire.BadTopic: InvalidField, wire.BadSelector: InvalidField,
	wire.BadOption: InvalidField, wire.BadMessage: InvalidField,
	wire.PutInhibited: NotAllowed, wire.GetInhibited: NotAllowed, wire.ProtocolError: NotAllowed,
	wire.InUse: Locked, wire.AlreadyExists: Locked,
	wire.Quiescing: Forced, wire.Unavailable: Forced, wire.ConnectionBroken: Forced,
	wire.TooLong: MessageTooLong, wire.Unsupported: NotImplemented, wire.Failed: InternalError,
}

// An Error ends a link, a session or a connection, or refuses a message.
type Error struct {
	Condition   Condition
	Description string
	// Reason is Barge's own, if the error began there.
	Reason wire.Reason
	// Field is the one that is invalid, if a client may need to know.
	Field string
}

func (e *Error) Error() string { return e.Description }

// Errorf returns an *Error.
func Errorf(condition Condition, format string, args ...any) error {
	return &Error{Condition: condition, Description: fmt.Sprintf(format, args...)}
}

// Malformed returns the error for what codec cannot read, or nil.
func Malformed(cause error) error {
	if cause == nil {
		return nil
	}
	return Errorf(DecodeError, "what was sent cannot be read: %v", cause)
}

// ErrorOf puts any error in AMQP's terms.
func ErrorOf(cause error) Error {
	own, isOwn := errors.AsType[*Error](cause)
	if isOwn {
		return *own
	}
	reason := wire.ReasonOf(cause)
	condition, listed := conditions[reason]
	if !listed {
		condition = PreconditionFailed
	}
	return Error{Condition: condition, Description: cause.Error(), Reason: reason}
}

// maxDescription leaves room for the rest of a frame of MinSize.
const maxDescription = 380

func encodeError(e *codec.Encoder, cause error) {
	if cause == nil {
		e.Null()
		return
	}
	failure := ErrorOf(cause)
	e.List(codec.Error)
	e.Symbol(string(failure.Condition))
	e.String(strings.ToValidUTF8(failure.Description[:min(len(failure.Description), maxDescription)], "?"))
	e.Compound(codec.Map8)
	if failure.Reason != 0 {
		e.Symbol("barge-reason")
		e.Number(codec.Int, uint64(failure.Reason))
	}
	if failure.Field != "" {
		e.Symbol("invalid-field")
		e.Symbol(failure.Field)
	}
	e.End()
	e.End()
}
