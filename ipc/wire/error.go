package wire

import (
	"errors"
	"fmt"
)

// A Reason says why a request failed. Those below 9000 are IBM MQ's codes.
type Reason uint32

// The reasons. A released number keeps its meaning.
const (
	ConnectionBroken Reason = 2009
	GetInhibited     Reason = 2016
	TooManyHandles   Reason = 2017
	TxTooLarge       Reason = 2024
	TooManyConns     Reason = 2025
	TooLong          Reason = 2030
	NoMessage        Reason = 2033
	NotAuthorised    Reason = 2035
	InUse            Reason = 2042
	WrongQueueType   Reason = 2045
	BadOption        Reason = 2046
	NotPersistent    Reason = 2048
	PutInhibited     Reason = 2051
	QueueFull        Reason = 2053
	NotEmpty         Reason = 2055
	NoSpace          Reason = 2056
	NotThisManager   Reason = 2058
	Unavailable      Reason = 2059
	NoMemory         Reason = 2071
	UnknownObject    Reason = 2085
	UnknownManager   Reason = 2087
	AlreadyExists    Reason = 2100
	BadName          Reason = 2152
	Quiescing        Reason = 2161
	Unsupported      Reason = 2298
	BackedOut        Reason = 2362
	BadCertificate   Reason = 2393
	BadTopic         Reason = 2425
	NoSubscription   Reason = 2428
	BadSelector      Reason = 2459

	OutcomeUnknown Reason = 9001
	BadDefinition  Reason = 9002
	BadMessage     Reason = 9003
	ProtocolError  Reason = 9004
	EarlierFailed  Reason = 9005
	TooManyHops    Reason = 9006
	ChannelHeld    Reason = 9007
	Replaced       Reason = 9008
	WrongPartner   Reason = 9009
	Failed         Reason = 9010
	KernelAbsent   Reason = 9011
	WouldLoop      Reason = 9012
	HasAttachments Reason = 9013
	Corrupt        Reason = 9014
	NoReply        Reason = 9015
	NoGrant        Reason = 9016
	ChannelEnded   Reason = 9017
	KeyUsed        Reason = 9018
)

// An Error is a refusal as it crosses a connection.
type Error struct {
	Reason Reason
	Text   string
}

// Errorf returns an *Error.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Text: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Text }

// ReasonOf returns err's reason: 0 for nil, and Failed if it carries none.
func ReasonOf(err error) Reason {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return Failed
}
