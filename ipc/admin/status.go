package admin

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
)

// ManagerHealth is qmgr's part of `barge status`.
type ManagerHealth struct {
	Name        string `json:"name"`
	Messages    int64  `json:"messages"`
	Waiting     int64  `json:"waiting"` // of those, to be fed to kernel queues
	Purged      int64  `json:"purged"`  // as queues were closed or replaced, or links ended, since qmgr started
	DeadLetters int64  `json:"dead_letters"`
	DiskBytes   int64  `json:"disk_bytes"`
	// HalfReceived counts the messages of which only some cargo has come by a channel.
	HalfReceived      int64    `json:"half_received"`
	HalfReceivedBytes int64    `json:"half_received_bytes"`
	Attention         []string `json:"attention"`
	// Delayed counts those of Messages that wait for their time, or for a retry.
	Delayed int64 `json:"delayed"`
	// Keys counts those of puts that are remembered.
	Keys int64 `json:"keys"`
	// ReportsDropped counts those that could be neither sent nor dead-lettered, since qmgr started.
	ReportsDropped int64 `json:"reports_dropped"`
	// Openings are those that IBM MQ's defaults make, in what MQSC has defined.
	Openings []string `json:"openings,omitempty"`
	// Replicas are the machines of a replicated manager. All else is of the leader.
	Replicas []ReplicaStatus `json:"replicas,omitempty"`
	// AttentionItems has one for each sentence of Attention, in the same order.
	AttentionItems []AttentionItem `json:"attention_items"`
	// AttentionOmitted counts those that are left out, since there are so many of their kind.
	AttentionOmitted int `json:"attention_omitted,omitempty"`
	// KeptSent counts the messages that have been confirmed, and are kept for keep_sent. They are not among Messages.
	KeptSent      int64 `json:"kept_sent"`
	KeptSentBytes int64 `json:"kept_sent_bytes"`
	// Superseded counts the messages that later ones have replaced, since qmgr started.
	Superseded int64       `json:"superseded"`
	Topics     TopicHealth `json:"topics,omitzero"`
	// Sites are those that it has invited.
	Sites SiteCounts `json:"sites,omitzero"`
	// Version is that of the running qmgr.
	Version string `json:"version"`
}

// Severity says how much an AttentionItem matters.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"
	Critical Severity = "critical" // messages have stopped, or have been lost
)

// An AttentionItem is something that an operator should see to.
type AttentionItem struct {
	Code     string    `json:"code"`
	Object   string    `json:"object"` // such as "queue ORDERS", or "manager"
	Severity Severity  `json:"severity"`
	Since    time.Time `json:"since"`
	Text     string    `json:"text"`
}

// QueueStatus is a queue's definition and state.
type QueueStatus struct {
	config.Queue
	// Depth includes messages that are held, delayed or not yet committed.
	Depth            int64 `json:"depth"`
	Held             int64 `json:"held"`
	OldestAgeSeconds int64 `json:"oldest_age_seconds"`
	Handles          int   `json:"handles"`
	// Delayed counts the messages that wait for their time, or for a retry.
	Delayed int64 `json:"delayed"`
	// Consumers counts receivers, subscriptions and handles to fetch. Producers counts
	// the open connections and channels that have put to the queue, or have opened it to.
	Consumers int `json:"consumers"`
	Producers int `json:"producers"`
	// Bytes is what counts against max_bytes.
	Bytes int64 `json:"bytes"`
	// WaitingForRoom counts the channels, forwarders and puts that stand in line.
	WaitingForRoom int `json:"waiting_for_room"`
	// These go back to when qmgr started. Puts counts every arrival, and Gets
	// every message that has left and was not expired, purged or superseded.
	Puts    int64     `json:"puts"`
	Gets    int64     `json:"gets"`
	Expired int64     `json:"expired"`
	Purged  int64     `json:"purged"`
	LastPut time.Time `json:"last_put,omitzero"`
	LastGet time.Time `json:"last_get,omitzero"`
	// So do these. Duplicates counts puts with a key that had been used.
	Duplicates    int64 `json:"duplicates"`
	CopiesSkipped int64 `json:"copies_skipped"`
	Superseded    int64 `json:"superseded"`
	// TriggersMade counts its trigger messages. TriggerProblem says why its messages have no program, and the fix.
	TriggersMade   int64  `json:"triggers_made,omitempty"`
	TriggerProblem string `json:"trigger_problem,omitempty"`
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
	Goroutines  int          `json:"goroutines"`
	LastError   string       `json:"last_error,omitempty"`
}

// Supervision is the supervisor's part of `barge status`.
type Supervision struct {
	Processes []Process `json:"processes"`
}

// Status is all of `barge status`.
type Status struct {
	ManagerHealth
	Dir       home.Dir  `json:"dir,omitempty"` // empty for a caller from the network
	Processes []Process `json:"processes"`
}

// ProcessTroubles lists the processes that need attention.
func ProcessTroubles(processes []Process) (troubles []string) {
	for _, p := range processes {
		if p.State == ProcessWaiting || p.State == ProcessFailed {
			troubles = append(troubles, fmt.Sprintf("%s %s is down: %s", p.Role, p.Name, p.LastError))
		}
	}
	return troubles
}
