package admin

import (
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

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
	Reason    wire.Reason  `json:"reason,omitempty"` // of the last error
	// Refused is when a caller last failed to get going, if none has succeeded since.
	Refused time.Time `json:"refused,omitzero"`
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
