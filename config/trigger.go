package config

import (
	"cmp"
	"fmt"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/internal/trigger"
	"github.com/bargemq/barge/ipc/wire"
)

// DefaultInitiationQueue is where a monitor looks unless it is told otherwise. It exists once a queue names it.
const DefaultInitiationQueue = "SYSTEM.DEFAULT.INITIATION.QUEUE"

// maxTriggerNumber is IBM MQ's limit on a trigger's depth, and on the type of a program.
const maxTriggerNumber = 999_999_999

// A TriggerType says which arrivals call for a program.
type TriggerType string

// The types. Unstated means the first.
const (
	TriggerFirst TriggerType = "first"
	TriggerEvery TriggerType = "every"
	TriggerDepth TriggerType = "depth"
	TriggerNone  TriggerType = "none"
)

// Triggering is the keys by which a queue's messages have a program started.
type Triggering struct {
	Trigger         bool        `json:"trigger,omitempty" for:"local" help:"have a monitor start its process"`
	TriggerType     TriggerType `json:"trigger_type,omitempty" for:"local" help:"first, every, depth or none"`
	TriggerDepth    int64       `json:"trigger_depth,omitempty" for:"local" help:"how many messages depth waits for"`
	TriggerPriority int64       `json:"trigger_priority,omitempty" for:"local" help:"the least priority that counts"`
	TriggerData     string      `json:"trigger_data,omitempty" for:"local" help:"text for the program"`
	InitiationQueue string      `json:"initiation_queue,omitempty" for:"local" help:"the queue that the monitor reads"`
	Process         string      `json:"process,omitempty" for:"local" help:"the process that names the program"`

	// TriggerUnanswered says that a depth has turned Trigger off, and that no program has come for the messages.
	TriggerUnanswered bool `json:"trigger_unanswered,omitempty"`
}

// Triggers reports whether messages can call for a program.
func (t Triggering) Triggers() bool {
	return t.Trigger && t.TriggerType != TriggerNone || t.TriggerUnanswered && t.TriggerType == TriggerDepth
}

// Process defines a program for a trigger monitor to start.
type Process struct {
	Name            string `json:"name" help:"the process's name"`
	Command         string `json:"command,omitempty" help:"the program, and any first arguments, for a shell"`
	EnvironmentData string `json:"environment_data,omitempty" help:"the end of its command line, such as &"`
	UserData        string `json:"user_data,omitempty" help:"text for the program"`
	ApplicationType int64  `json:"application_type,omitempty" help:"IBM MQ's number for its kind, if not Unix's"`
	Description     string `json:"description,omitempty" help:"a note for people"`

	Source Source `json:"source"`
}

func (Process) kind() string     { return processKind }
func (p Process) key() string    { return p.Name }
func (p Process) source() Source { return p.Source }

func (v *validator) process(p Process) {
	v.check("name", CheckName(p.Name))
	v.check("command", checkField(p.Command, trigger.MaxCommand))
	v.check("environment_data", checkField(p.EnvironmentData, trigger.MaxText))
	v.check("user_data", checkField(p.UserData, trigger.MaxText))
	v.refuse(p.ApplicationType < 0 || p.ApplicationType > maxTriggerNumber, "application_type",
		"must be from 1 to 999999999, or 0 for Unix")
	v.optional("description", p.Description, names.CheckText)
}

// checkField is for text that must fit in a trigger message.
func checkField(text string, width int) error {
	if len(text) > width || names.CheckText(text) != nil {
		return fmt.Errorf("must be one line of at most %d bytes, to fit in a trigger message", width)
	}
	return nil
}

func (v *validator) triggering(q Queue) {
	if q.Triggering == (Triggering{}) {
		return
	}
	v.refuse(q.Usage == Transmission, "trigger",
		"and its keys are not for a transmission queue: give its channel on_demand")
	v.refuse(q.IsDynamic(), "trigger", "and its keys are not for a dynamic queue: define one")
	v.refuse(len(q.Name) > trigger.MaxName, "name",
		fmt.Sprintf("must have at most %d bytes, to fit in a trigger message", trigger.MaxName))
	v.check("trigger_type", suggest.OneOf(cmp.Or(q.TriggerType, TriggerFirst),
		TriggerFirst, TriggerEvery, TriggerDepth, TriggerNone))
	v.refuse(q.TriggerDepth < 0 || q.TriggerDepth > maxTriggerNumber, "trigger_depth", "must be from 1 to 999999999")
	v.refuse(q.TriggerPriority < 0 || q.TriggerPriority > wire.MaxPriority, "trigger_priority", "must be from 0 to 9")
	v.check("trigger_data", checkField(q.TriggerData, trigger.MaxData))
	v.optional("initiation_queue", q.InitiationQueue, CheckQueueName)
	v.refuse(q.InitiationQueue == q.Name, "initiation_queue", "must name another queue")
	v.optional("process", q.Process, CheckName)
}

// TriggerFault says what the definitions lack for q's trigger to work, and the fix. It is "" if they lack nothing.
// IBM MQ's scripts define these objects in any order, so none of this makes a catalog invalid.
func (c *Catalog) TriggerFault(q Queue) string {
	initiation, defined := c.Queues[q.InitiationQueue]
	switch {
	case q.InitiationQueue == "":
		return "it has no initiation_queue: give it one, such as " + DefaultInitiationQueue
	case !defined:
		return fmt.Sprintf("its initiation queue is not defined: run `barge queue define %s`", q.InitiationQueue)
	case initiation.Type != Local || initiation.Usage != Normal:
		return fmt.Sprintf("its initiation queue %s is not an ordinary local queue: name another", initiation.Name)
	case initiation.Triggers():
		return fmt.Sprintf("its initiation queue %s has a trigger of its own: turn that off", initiation.Name)
	case q.Process == "":
		return "it has no process: give it one"
	case c.Processes[q.Process].Name == "":
		return fmt.Sprintf("its process is not defined: run `barge process define %s --command PROGRAM`", q.Process)
	}
	return ""
}
