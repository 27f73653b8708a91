// Package admin defines the commands that qmgr and the supervisor take, and
// their answers. They travel as JSON in wire's Command and Item frames, and the
// barge command prints the same JSON, so every field name is a promise.
package admin

import (
	"bytes"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

// Messages spells out a number of messages.
func Messages[T int | int64 | uint64](n T) string { return english.Plural(int(n), "message", "") }

// A Verb names a command. Its comment gives the type of the items that answer it.
type Verb string

// Commands to qmgr from an administrator.
const (
	Health         Verb = "health"          // ManagerHealth
	Reload         Verb = "reload"          // Changed
	ListQueues     Verb = "queue.list"      // QueueStatus
	ShowQueue      Verb = "queue.show"      // QueueStatus
	DefineQueue    Verb = "queue.define"    // Changed
	AlterQueue     Verb = "queue.alter"     // Changed
	DeleteQueue    Verb = "queue.delete"    // Changed
	ClearQueue     Verb = "queue.clear"     // Changed
	MoveMessages   Verb = "queue.move"      // Moved, after each transaction
	ListChannels   Verb = "channel.list"    // ChannelStatus
	ShowChannel    Verb = "channel.show"    // ChannelStatus
	DefineChannel  Verb = "channel.define"  // Changed
	AlterChannel   Verb = "channel.alter"   // Changed
	DeleteChannel  Verb = "channel.delete"  // Changed
	ResolveChannel Verb = "channel.resolve" // Changed
)

// Commands to qmgr from a listener or a chanmgr.
const (
	OwnDefinition Verb = "definition" // config.Listener or config.Channel
	ReportLink    Verb = "report"     // none
)

// Commands to the supervisor.
const (
	Processes Verb = "processes" // Supervision, once the processes match Revision
	Stop      Verb = "stop"      // none; the connection then ends when the manager has stopped
)

// A Request is a command and its arguments.
type Request struct {
	Verb     Verb             `json:"verb"`
	Name     string           `json:"name,omitempty"`
	Settings []config.Setting `json:"settings,omitempty"`
	// Purge lets a queue be deleted with its messages.
	Purge bool `json:"purge,omitempty"`
	// Resend makes ResolveChannel send the doubtful messages, not dead-letter them.
	Resend bool `json:"resend,omitempty"`
	// AcceptLoss makes ResolveChannel only forget what the partner has lost.
	AcceptLoss bool `json:"accept_loss,omitempty"`
	// Now makes Stop not wait for clients.
	Now      bool   `json:"now,omitempty"`
	Revision uint64 `json:"revision,omitempty"`
	Link     Link   `json:"link,omitzero"`
	Move     Move   `json:"move,omitzero"`
}

// A Move says which messages to move, and where. Its zero fields select any.
type Move struct {
	To          string      `json:"to,omitempty"` // if not where each was going
	Count       int64       `json:"count,omitempty"`
	Type        int64       `json:"type,omitempty"`
	ID          []byte      `json:"id,omitempty"`
	CorrelID    []byte      `json:"correl_id,omitempty"`
	Reason      wire.Reason `json:"reason,omitempty"`
	Destination string      `json:"destination,omitempty"`
}

// Selects reports whether m is among the messages to move.
func (o Move) Selects(m *wire.Message) bool {
	return sysv.Selector{Type: o.Type}.Matches(m.Type) && (o.ID == nil || bytes.Equal(o.ID, m.ID[:])) && (o.CorrelID == nil || bytes.Equal(o.CorrelID, m.CorrelID)) &&
		(o.Reason == 0 || o.Reason == m.DeadReason) && (o.Destination == "" || o.Destination == m.Destination)
}

// Moved is the outcome of a Move.
type Moved struct {
	Moved   int64  `json:"moved"`
	Left    int64  `json:"left"`              // selected, and refused where they were to go
	Problem string `json:"problem,omitempty"` // with the first of those
}

// Changed is the outcome of a command that changes something.
type Changed struct {
	Changes  []string `json:"changes"`
	Warnings []string `json:"warnings"`
	// Revision is the catalog's, which rises with each change to it.
	Revision uint64 `json:"revision"`
}

// ManagerHealth is qmgr's part of `barge status`.
type ManagerHealth struct {
	Name      string   `json:"name"`
	Messages  int64    `json:"messages"`
	Waiting   int64    `json:"waiting"` // of those, to be fed to kernel queues
	Purged    int64    `json:"purged"`  // as queues were closed, since qmgr started
	DiskBytes int64    `json:"disk_bytes"`
	Attention []string `json:"attention"`
}

// QueueStatus is a queue's definition and state.
type QueueStatus struct {
	config.Queue
	// Depth includes messages that are held or not yet committed.
	Depth            int64 `json:"depth"`
	Held             int64 `json:"held"`
	OldestAgeSeconds int64 `json:"oldest_age_seconds"`
	Handles          int   `json:"handles"`
	// These four go back to when qmgr started.
	Expired int64     `json:"expired"`
	Purged  int64     `json:"purged"`
	LastPut time.Time `json:"last_put,omitzero"`
	LastGet time.Time `json:"last_get,omitzero"`
	// Kernel is set for a kernel queue, whose Depth is the kernel's own count.
	Kernel *KernelStatus `json:"kernel,omitempty"`
}

// KernelStatus is the state of a System V queue, and of Barge's work on it.
type KernelStatus struct {
	Present bool       `json:"present"`
	Key     sysv.Key   `json:"key"`
	ID      sysv.Queue `json:"id"`
	Made    bool       `json:"made"` // by Barge, not adopted
	Bytes   int64      `json:"bytes"`
	Size    int64      `json:"size"`
	// Waiting messages are with Barge, and have yet to be fed to the kernel.
	Waiting int64 `json:"waiting"`
	// Fed messages are kept until they are seen to have left the kernel.
	Fed int64 `json:"fed"`
	// Forwarding messages have left the kernel, and wait for their destination.
	Forwarding int64  `json:"forwarding"`
	Problem    string `json:"problem,omitempty"`
}

// ChannelState is one of IBM MQ's names for what a channel is doing.
type ChannelState string

// The states.
const (
	Inactive ChannelState = "INACTIVE" // waiting to be dialled
	Starting ChannelState = "STARTING" // its process is not yet up
	Binding  ChannelState = "BINDING"  // connecting for the first time
	Running  ChannelState = "RUNNING"
	Paused   ChannelState = "PAUSED"   // connected, but the receiver cannot take the next message
	Retrying ChannelState = "RETRYING" // the last attempt failed
)

// A Link is what a chanmgr knows of its channel.
type Link struct {
	State     ChannelState `json:"state"`
	Since     time.Time    `json:"since,omitzero"`
	LastError string       `json:"last_error"`
	PID       int          `json:"pid"`
	// Refusing says that the last partner to dial in did not get going.
	Refusing bool `json:"refusing,omitempty"`
}

// ChannelStatus is a channel's definition and state.
type ChannelStatus struct {
	config.Channel
	Link
	// Backlog is the depth of a sender's transmission queue, InDoubt included.
	Backlog int64 `json:"backlog"`
	InDoubt int64 `json:"in_doubt"`
	// LostByPartner counts confirmed messages that a rebuilt or restored
	// receiver was found not to have.
	LostByPartner uint64 `json:"lost_by_partner"`
}

// A Role is one of the four kinds of process.
type Role string

// The roles. Each program's name is "barge-" and its role.
const (
	RoleSupervisor Role = "supervisor"
	RoleQmgr       Role = "qmgr"
	RoleListener   Role = "listener"
	RoleChanmgr    Role = "chanmgr"
)

// Program returns the name of the role's executable.
func (r Role) Program() string { return "barge-" + string(r) }

// ProcessState is what the supervisor knows of a process.
type ProcessState string

// The states.
const (
	ProcessStarting ProcessState = "starting"
	ProcessRunning  ProcessState = "running"
	ProcessStopping ProcessState = "stopping"
	ProcessWaiting  ProcessState = "waiting" // to be started again
	ProcessFailed   ProcessState = "failed"  // and will not be retried
)

// Process is one line of `barge status`.
type Process struct {
	Role        Role         `json:"role"`
	Name        string       `json:"name"`
	PID         int          `json:"pid"`
	State       ProcessState `json:"state"`
	Restarts    int          `json:"restarts"`
	MemoryBytes int64        `json:"memory_bytes"`
	LastError   string       `json:"last_error,omitempty"`
}

// Supervision is the supervisor's part of `barge status`.
type Supervision struct {
	Processes []Process `json:"processes"`
}
