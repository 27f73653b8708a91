package config

import (
	"maps"

	"github.com/bargemq/barge/config/internal/attrs"
	"github.com/bargemq/barge/config/internal/authority"
)

// Attributes are MQSC's, by their names. A list has one item a line.
type Attributes map[string]string

// List returns the items of an attribute.
func (a Attributes) List(name string) []string { return attrs.Map(a).List(name) }

// A RecordKind is what a Record is about.
type RecordKind string

// The kinds. A queue, channel or listener is a record while it has nothing to do:
// a template, a SVRCONN, a stopped listener.
const (
	QueueRecord    RecordKind = "QUEUE"
	ChannelRecord  RecordKind = "CHANNEL"
	ListenerRecord RecordKind = "LISTENER"
	ManagerRecord  RecordKind = "QMGR"
	AuthInfoRecord RecordKind = "AUTHINFO"
	RuleRecord     RecordKind = "CHLAUTH"
	// A TopicRecord gives a name to the topic in its TOPICSTR.
	TopicRecord RecordKind = "TOPIC"
	// A SubscriptionRecord is only ever the template.
	SubscriptionRecord RecordKind = "SUB"
	// A ProcessRecord is one of IBM MQ's own processes, which have no program.
	ProcessRecord RecordKind = "PROCESS"
	// A BarRecord is named after a user or group that has had CONNECT taken away.
	BarRecord RecordKind = "NOCONNECT"
	// A DisplayRecord says whether its ENTITY has DSP on the objects of an OBJTYPE that fit a PROFILE.
	DisplayRecord RecordKind = "DSP"
	// A LockoutRecord stands in for a restriction whose command failed.
	LockoutRecord RecordKind = "LOCKOUT"
	// A shutRecord tells a channel's process that its user may put nowhere. It is never stored.
	shutRecord RecordKind = "SHUT"
)

// BaseTopic is the topic object that stands for every topic.
const BaseTopic = authority.BaseTopic

// A Record is an MQSC definition that has no counterpart among Barge's own.
// Package mqsc checks and writes them, and a Gate enforces them.
type Record struct {
	Kind       RecordKind `json:"kind"`
	Name       string     `json:"name"`
	Attributes Attributes `json:"attributes,omitempty"`
	Source     Source     `json:"source"`
}

// RecordKey returns the key of a record in a catalog.
func RecordKey(kind RecordKind, name string) string { return string(kind) + "(" + name + ")" }

func (r Record) key() string    { return RecordKey(r.Kind, r.Name) }
func (r Record) source() Source { return r.Source }

// GivesDisplay reports whether r is a DisplayRecord that has DSP.
func (r Record) GivesDisplay() bool {
	return r.Kind == DisplayRecord && r.Attributes["AUTHLIST"] == "DSP"
}

// IsStoppedChannel reports whether r is a SVRCONN that an operator has stopped.
func (r Record) IsStoppedChannel() bool {
	return r.Kind == ChannelRecord && r.Attributes["STATUS"] == "STOPPED"
}

// KeepState leaves a SVRCONN stopped if the one that it replaces was.
func (r *Record) KeepState(old Record) {
	if status := old.Attributes["STATUS"]; status != "" {
		kept := Attributes{"STATUS": status}
		maps.Copy(kept, r.Attributes)
		r.Attributes = kept
	}
}
