package config

import (
	"maps"
	"slices"

	"github.com/bargemq/barge/config/internal/sets"
)

// A need is a queue that a definition names, and that must exist.
type need struct {
	queue string
	why   purpose
}

type purpose uint8

const (
	forMessages purpose = iota // a backout, copy or dead-letter queue
	forTransmission
	bySender
	byTrigger // the default initiation queue
)

// needs counts the definitions that have each. The manager's own are not among them.
type needs map[need]int

func (n needs) count(all []need, sign int) {
	for _, each := range all {
		n[each] += sign
		if n[each] == 0 {
			delete(n, each)
		}
	}
}

func named(all ...need) []need {
	return slices.DeleteFunc(all, func(n need) bool { return n.queue == "" })
}

func (q Queue) needs() []need {
	all := named(need{q.BackoutQueue, forMessages}, need{q.TransmissionQueue, forTransmission})
	if q.CopyTo != "" && CheckQueueName(q.CopyTo) == nil { // so not an address with a manager
		all = append(all, need{q.CopyTo, forMessages})
	}
	if q.InitiationQueue == DefaultInitiationQueue {
		all = append(all, need{DefaultInitiationQueue, byTrigger})
	}
	return all
}

func (m Manager) needs() []need {
	return named(need{m.DeadLetterQueue, forMessages}, need{m.DefaultTransmissionQueue, forTransmission})
}

func (c Channel) needs() []need {
	if !c.Sends() {
		return nil
	}
	return named(need{c.Serves(), bySender})
}

// unsettled returns the catalog's needs, and the queues that might have to come or go for them.
func (c *Catalog) unsettled() (needs, sets.Set[string]) {
	all, names := needs{}, sets.Set[string]{}
	managers := c.Manager.needs()
	if ed := c.editor; ed != nil {
		all = ed.needs
		maps.Copy(names, ed.unsettled)
		for s := range ed.kept {
			names[s.key] = true
		}
		managers = append(managers, ed.manager.needs()...)
	} else {
		for name, q := range c.Queues {
			all.count(q.needs(), +1)
			names[name] = true
		}
		for _, channel := range c.Channels {
			all.count(channel.needs(), +1)
		}
		for n := range all {
			names[n.queue] = true
		}
	}
	for _, n := range managers {
		names[n.queue] = true
	}
	return all, names
}

// usageNeeded returns what a queue is named for by the manager or another queue, or "".
func (c *Catalog) usageNeeded(all needs, name string) Usage {
	switch {
	case name == c.Manager.DeadLetterQueue || all[need{name, forMessages}] > 0:
		return Normal
	case name == c.Manager.DefaultTransmissionQueue || all[need{name, forTransmission}] > 0:
		return Transmission
	}
	return ""
}

func (c *Catalog) provide(name string, usage Usage, source Source) {
	q := NewQueue(name, source)
	q.Usage, q.MaxLength = usage, MaxLength
	c.Put(q)
}

// Presume makes the queues that a script has named before defining them.
func (c *Catalog) Presume() {
	all, names := c.unsettled()
	presumed := map[string]Usage{} // all found first, since one may replace a kept queue that names another
	for name := range names {
		source := c.Queues[name].Source
		if (source == "" || source == Kept) && name != DeadLetterQueue && CheckQueueName(name) == nil {
			presumed[name] = c.usageNeeded(all, name)
		}
	}
	for name, usage := range presumed {
		if usage != "" {
			c.provide(name, usage, Presumed)
		}
	}
}

// Imply gives c exactly the queues that its other definitions take for granted:
// the default dead-letter and initiation queues, and each sender's transmission queue.
func (c *Catalog) Imply() {
	all, names := c.unsettled()
	for name := range names {
		q, defined := c.Queues[name]
		if q.Source == Implied || q.Source == Presumed && c.usageNeeded(all, name) == "" {
			c.Remove(q)
			defined = false
		}
		switch {
		case defined || CheckName(name) != nil:
		case name == DeadLetterQueue && c.Manager.DeadLetterQueue == DeadLetterQueue:
			c.provide(name, Normal, Implied)
		case all[need{name, bySender}] > 0:
			c.provide(name, Transmission, Implied)
		case all[need{name, byTrigger}] > 0:
			c.provide(name, Normal, Implied)
		}
	}
}
