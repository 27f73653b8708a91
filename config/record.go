package config

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/config/internal/attrs"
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
	// A BarRecord is named after a user or group that has had CONNECT taken away.
	BarRecord RecordKind = "NOCONNECT"
	// A LockoutRecord stands in for a restriction whose command failed.
	LockoutRecord RecordKind = "LOCKOUT"
	// A shutRecord tells a channel's process that its user may put nowhere. It is never stored.
	shutRecord RecordKind = "SHUT"
)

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

// KeepState leaves a SVRCONN stopped if the one that it replaces was.
func (r *Record) KeepState(old Record) {
	if status := old.Attributes["STATUS"]; status != "" {
		kept := Attributes{"STATUS": status}
		maps.Copy(kept, r.Attributes)
		r.Attributes = kept
	}
}

// Check is the part of Validate that concerns one definition by itself.
func Check[T Definition](c *Catalog, def T) error {
	v := validator{catalog: c}
	switch def := any(def).(type) {
	case Manager:
		v.manager(def)
	case Queue:
		v.queue(def)
	case Channel:
		v.channel(def)
	case Listener:
		v.listener(def)
	case User:
		v.user(def)
	case Group:
		v.group(def)
	case Grant:
		v.grant(def)
	}
	if len(v.problems) > 0 {
		return v.problems
	}
	return nil
}

// Settings returns those that make def out of defaults.
func Settings[T Definition](def, defaults T) (settings []Setting) {
	for _, key := range differences(def, defaults) {
		settings = append(settings, Setting{key.Name, Get(def, key.Name)})
	}
	return settings
}

// Get returns a key's value as Set takes it.
func Get[T Definition](def T, name string) []string {
	keys := Keys[T]()
	return fieldTexts(def, keys[slices.IndexFunc(keys, func(k Key) bool { return k.Name == name })])
}
