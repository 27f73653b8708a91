package config

import (
	"errors"
	"fmt"
	"math"
)

// Validate checks a catalog that has its implied queues. Its error is Problems.
func (c *Catalog) Validate() error { return c.validate(c, c.predefinedQueues()) }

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
	case Subscription:
		v.subscription(def)
	case Process:
		v.process(def)
	}
	if len(v.problems) > 0 {
		return v.problems
	}
	return nil
}

func (c *Catalog) predefinedQueues() (n int) {
	for _, q := range c.Queues {
		if !q.IsDynamic() {
			n++
		}
	}
	return n
}

// validate checks the manager, and those of c's objects that are in part.
func (c *Catalog) validate(part *Catalog, predefinedQueues int) error {
	v := validator{catalog: c, part: part}
	v.each(predefinedQueues)
	v.references()
	v.kernelReferences()
	if len(v.problems) > 0 {
		return v.problems
	}
	return nil
}

type validator struct {
	catalog    *Catalog
	part       *Catalog // the objects to check, which Editor.scopeOf may have chosen
	kind, name string   // what is being checked
	problems   Problems
}

func (v *validator) check(key string, err error) {
	if err == nil {
		return
	}
	text := key + ": " + err.Error()
	if v.kind != managerKind {
		text = fmt.Sprintf("%s %.100q: %s", v.kind, v.name, text)
	}
	v.problems = append(v.problems, Problem{Text: text, kind: v.kind, name: v.name, key: key})
}

func (v *validator) refuse(wrong bool, key, text string) {
	if wrong {
		v.check(key, errors.New(text))
	}
}

func (v *validator) optional(key, value string, check func(string) error) {
	if value != "" {
		v.check(key, check(value))
	}
}

// counted returns how many objects count against maxObjects.
func (c *Catalog) counted(predefinedQueues int) int {
	return len(c.Grants) + len(c.Users) + len(c.Groups) + len(c.Records) + len(c.Processes) + predefinedQueues
}

// each checks every definition by itself.
func (v *validator) each(predefinedQueues int) {
	c := v.catalog
	v.kind, v.name = managerKind, ""
	v.manager(c.Manager)
	n := c.counted(predefinedQueues)
	if n > maxObjects {
		v.check("queue", fmt.Errorf("there are %d queues, users, groups, grants and MQSC records: define at most %d", n, maxObjects))
	}
	v.countProcesses()
	checkAll(v, queueKind, v.part.Queues, v.queue)
	checkAll(v, channelKind, v.part.Channels, v.channel)
	checkAll(v, listenerKind, v.part.Listeners, v.listener)
	checkAll(v, userKind, v.part.Users, v.user)
	checkAll(v, groupKind, v.part.Groups, v.group)
	checkAll(v, grantKind, v.part.Grants, v.grant)
	checkAll(v, subscriptionKind, v.part.Subscriptions, v.subscription)
	checkAll(v, processKind, v.part.Processes, v.process)
}

func (v *validator) manager(m Manager) {
	v.check("name", CheckName(m.Name))
	v.optional("dead_letter_queue", m.DeadLetterQueue, CheckQueueName)
	v.optional("default_transmission_queue", m.DefaultTransmissionQueue, CheckName)
	v.refuse(m.MaxHops < 1 || m.MaxHops > math.MaxUint8, "max_hops", "must be from 1 to 255")
	v.refuse(m.MaxDisk != 0 && m.MaxDisk < minDisk, "max_disk", "must be at least 64MiB, or 0 for no limit")
	v.refuse(m.JournalSize != 0 && (m.JournalSize < minJournal || m.JournalSize > maxJournal), "journal_size",
		"must be from 256KiB to 1GiB: for no journal, set journal_off = true")
	v.refuse(m.TriggerInterval < 0, "trigger_interval", "must be a positive time, or 0s for none")
	if m.KeyWindow != 0 {
		v.check("key_window", checkKeyWindow(m.KeyWindow))
	}
}

func checkKeyWindow(window Duration) error {
	if window < Duration(minKeyWindow) || window > Duration(maxKeyWindow) {
		return fmt.Errorf("must be from 1s to a year (%.0fh)", maxKeyWindow.Hours())
	}
	return nil
}

func checkAll[T object](v *validator, kind string, objects Objects[T], check func(T)) {
	for _, def := range objects.Sorted() {
		v.kind, v.name = kind, def.key()
		check(def)
	}
}

// references checks that definitions agree with those they name.
func (v *validator) references() {
	c := v.catalog
	v.kind, v.name = managerKind, ""
	v.needQueue("dead_letter_queue", c.Manager.DeadLetterQueue, Normal)
	v.needQueue("default_transmission_queue", c.Manager.DefaultTransmissionQueue, Transmission)
	checkAll(v, queueKind, v.part.Queues, v.queueReferences)
	checkAll(v, subscriptionKind, v.part.Subscriptions, v.subscriptionReferences)

	senders := map[string]string{} // by transmission queue
	checkAll(v, channelKind, v.part.Channels, func(channel Channel) {
		v.carrierOf(channel)
		if !channel.Sends() {
			return
		}
		key := "transmission_queue"
		if channel.TransmissionQueue == "" {
			key = "partner"
		}
		v.needQueue(key, channel.Serves(), Transmission)
		if other, taken := senders[channel.Serves()]; taken {
			v.check(key, fmt.Errorf("channel %s serves transmission queue %s already: give this one a transmission_queue of its own", other, channel.Serves()))
		}
		senders[channel.Serves()] = channel.Name
	})

	listeners := map[string]string{} // by address
	checkAll(v, listenerKind, v.part.Listeners, func(l Listener) {
		if other, taken := listeners[WithPort(l.Address)]; taken {
			v.check("address", fmt.Errorf("listener %s has %s already: choose another port", other, l.Address))
		}
		listeners[WithPort(l.Address)] = l.Name
	})
}
