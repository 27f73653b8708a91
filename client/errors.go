package client

import (
	"errors"

	"github.com/bargemq/barge/ipc/wire"
)

// An Error is a failure with a reason code, which is IBM MQ's where one fits.
// To errors.Is, two with the same Reason are the same.
type Error struct {
	Reason int
	Text   string // what failed, why, and what to do

	cause error
}

// The errors that programs commonly act on.
var (
	ErrConnectionBroken = &Error{Reason: 2009, Text: "the connection is broken"}
	ErrGetInhibited     = &Error{Reason: 2016, Text: "gets are inhibited"}
	ErrTooManyOpen      = &Error{Reason: 2017, Text: "too many are open"}
	ErrTxTooLarge       = &Error{Reason: 2024, Text: "the transaction is too large"}
	ErrTooLong          = &Error{Reason: 2030, Text: "the message is too long for the queue"}
	ErrNoMessage        = &Error{Reason: 2033, Text: "no message"}
	ErrNotAuthorised    = &Error{Reason: 2035, Text: "not authorised"}
	ErrInUse            = &Error{Reason: 2042, Text: "the queue is in use"}
	ErrPutInhibited     = &Error{Reason: 2051, Text: "puts are inhibited"}
	ErrQueueFull        = &Error{Reason: 2053, Text: "the queue is full"}
	ErrNotEmpty         = &Error{Reason: 2055, Text: "the queue is not empty"}
	ErrNoSpace          = &Error{Reason: 2056, Text: "no space on disk"}
	ErrUnavailable      = &Error{Reason: 2059, Text: "the manager is not available"}
	ErrUnknownQueue     = &Error{Reason: 2085, Text: "unknown queue"}
	ErrUnknownManager   = &Error{Reason: 2087, Text: "unknown remote manager"}
	ErrExists           = &Error{Reason: 2100, Text: "the queue exists already"}
	ErrQuiescing        = &Error{Reason: 2161, Text: "the manager is stopping"}
	ErrUnsupported      = &Error{Reason: 2298, Text: "the manager is too old for that"}
	ErrBadCertificate   = &Error{Reason: 2393, Text: "a certificate is missing or refused"}
	ErrBadTopic         = &Error{Reason: 2425, Text: "the topic or the pattern is not valid"}
	ErrNoSubscription   = &Error{Reason: 2428, Text: "unknown subscription"}
	ErrBadSelector      = &Error{Reason: 2459, Text: "the selector has a mistake"}
	ErrHasAttachments   = &Error{Reason: 9013, Text: "the message has attachments"}
	ErrCorrupt          = &Error{Reason: 9014, Text: "an attachment is corrupt"}
	ErrNoReply          = &Error{Reason: 9015, Text: "no reply"}
	ErrKeyUsed          = &Error{Reason: 9018, Text: "the key was used for another body"}
	// ErrOutcomeUnknown means that a request was sent, and its fate could not be
	// learnt. If a context ended, it wraps that context's cause.
	ErrOutcomeUnknown = &Error{Reason: 9001, Text: "the outcome is unknown"}
)

func (e *Error) Error() string { return e.Text }

// Is reports whether target is an Error with the same Reason.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Reason == e.Reason
}

// Unwrap returns the cause, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// public turns a refusal on the wire into an *Error.
func public(err error) error {
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return &Error{Reason: int(refusal.Reason), Text: refusal.Text}
	}
	return err
}
