package admin

import (
	"net"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// ChannelState is one of IBM MQ's names for what a channel is doing.
type ChannelState string

// The states.
const (
	Inactive ChannelState = "INACTIVE" // waiting to be dialled or, if on demand, for a message
	Starting ChannelState = "STARTING" // its process is not yet up
	Binding  ChannelState = "BINDING"  // connecting for the first time
	Running  ChannelState = "RUNNING"
	Paused   ChannelState = "PAUSED"   // connected, but the next message cannot move
	Retrying ChannelState = "RETRYING" // the last attempt failed
	Stopping ChannelState = "STOPPING" // finishing its batches
	Stopped  ChannelState = "STOPPED"  // by an operator
)

// A Link is what a chanmgr knows of its channel.
type Link struct {
	State       ChannelState `json:"state"`
	Since       time.Time    `json:"since,omitzero"`
	LastError   string       `json:"last_error"`
	Reason      wire.Reason  `json:"reason,omitempty"` // of the last error
	PID         int          `json:"pid"`
	NextAttempt time.Time    `json:"next_attempt,omitzero"`
	// Refused is when a caller last failed to get going, if none has succeeded since.
	Refused time.Time `json:"last_refused,omitzero"`
	Traffic
	// Partners are those of a shared receiver.
	Partners []Partner `json:"partners,omitempty"`
}

// Traffic is on the network, since the channel's process started.
type Traffic struct {
	RemoteAddress string  `json:"remote_address,omitempty"`
	RoundTripMS   float64 `json:"round_trip_ms"`
	BytesSent     int64   `json:"bytes_sent"`
	BytesReceived int64   `json:"bytes_received"`
}

// A Flow is the messages that have been confirmed since qmgr started.
type Flow struct {
	LastConfirmed time.Time `json:"last_confirmed,omitzero"`
	Messages      int64     `json:"messages_confirmed"`
	Rate          float64   `json:"messages_per_second"` // over the last ten seconds or so
}

// A Partner is one of a shared receiver's.
type Partner struct {
	Name      string       `json:"name"`
	State     ChannelState `json:"state"`
	Since     time.Time    `json:"since,omitzero"`
	LastError string       `json:"last_error"`
	Traffic
	Flow
}

// ChannelStatus is a channel's definition and state.
type ChannelStatus struct {
	config.Channel
	Link
	Flow
	// Backlog is the depth of a sender's transmission queue, InDoubt included.
	Backlog          int64 `json:"backlog"`
	OldestAgeSeconds int64 `json:"oldest_age_seconds"`
	InDoubt          int64 `json:"in_doubt"`
	// LostByPartner counts confirmed messages that a rebuilt or restored
	// receiver was found not to have.
	LostByPartner uint64 `json:"lost_by_partner"`
	// Held is the first of the messages that a hold is about. Only ShowChannel gives it.
	Held []HeldMessage `json:"held_messages,omitempty"`
	// Waiting is the addresses whose messages wait at the sender, while others may pass.
	Waiting []WaitingAddress `json:"waiting,omitempty"`
	// HalfReceived is the attachments and long bodies that have yet to arrive whole.
	HalfReceived []HalfReceived `json:"half_received,omitempty"`
	// Stalled is the backlogs that have not moved for a minute.
	Stalled []Stall `json:"stalled,omitempty"`
}

// MaxListed is the most that a ChannelStatus has in each of Waiting, HalfReceived and Stalled.
const MaxListed = 100

// A WaitingAddress is one for which the receiver has no room.
type WaitingAddress struct {
	Partner string      `json:"partner"`
	Address string      `json:"address"`
	Since   time.Time   `json:"since"`
	Reason  wire.Reason `json:"reason"`
	Why     string      `json:"why"`
}

// HalfReceived is one message's cargo. A released sender does not say its address or size.
type HalfReceived struct {
	Partner   string    `json:"partner"`
	Address   string    `json:"address,omitempty"`
	Bytes     int64     `json:"bytes"`
	Size      int64     `json:"size,omitempty"`
	LastChunk time.Time `json:"last_chunk"`
}

// A Stall is a backlog at either end. The receiver has it by the sender's last word.
type Stall struct {
	Partner  string    `json:"partner"`
	Messages int64     `json:"messages"`
	Since    time.Time `json:"since"`
}

// A HeldMessage may or may not have reached the partner.
type HeldMessage struct {
	ID          string    `json:"id"`
	Destination string    `json:"destination"`
	PutTime     time.Time `json:"put_time"`
}

// A Pong is a partner's answer to a ping.
type Pong struct {
	Partner     string  `json:"partner"`
	Address     string  `json:"address"`
	RoundTripMS float64 `json:"round_trip_ms"`
}

// NewPong returns a Pong.
func NewPong(partner string, address net.Addr, roundTrip time.Duration) Pong {
	return Pong{partner, address.String(), float64(roundTrip.Microseconds()) / 1000}
}
