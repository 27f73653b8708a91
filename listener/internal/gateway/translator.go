package gateway

import (
	"errors"

	"github.com/bargemq/barge/ipc/wire"
)

// A Translator is a protocol's half of a Session: it reads and writes one client's frames.
type Translator interface {
	// Greet reads the client's opening, calls [Session.Connect], and answers.
	Greet() error
	// ReadRequests passes requests to [Session.Do] and [Session.Put] until one fails or no more
	// can be read. It returns why, with the receipt of the request that it was reading.
	ReadRequests() (receipt string, err error)
	// Silence returns what to tell a client that has let a read's deadline pass.
	Silence() error

	Output
}

// An Output writes to a client. A Session calls one of its methods at a time.
type Output interface {
	// Deliver writes a message, which is valid only until it returns. An error is qmgr's
	// and ends the session. A failure to write is for Broken to report.
	Deliver(sub *Subscription, d *wire.Delivery, m *wire.Message) error
	// Confirm says that a request, and all those before it, have taken effect.
	// Stored is nil, but for a put that has a key or asks for reports, or a publication that nobody took.
	Confirm(receipt string, stored *wire.Stored)
	// Fail says why the session is ending. The receipt, if any, is that of the request at fault.
	Fail(receipt string, cause error)
	// Heartbeat writes one and flushes it.
	Heartbeat()
	Flush()
	// Broken reports whether a write or a flush has failed.
	Broken() bool
}

// ErrDisconnected is what ReadRequests returns when the client has said goodbye.
var ErrDisconnected = errors.New("the client has disconnected")

// Dropped marks a refusal whose cause is the client's death, such as half a frame.
type Dropped struct{ Refusal error }

func (d Dropped) Error() string { return d.Refusal.Error() }
func (d Dropped) Unwrap() error { return d.Refusal }
