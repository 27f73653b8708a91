package config

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/ipc/wire"
)

func (v *validator) queue(q Queue) {
	v.check("name", CheckQueueName(q.Name))
	v.check("type", suggest.OneOf(q.Type, queueTypes...))
	v.optional("description", q.Description, names.CheckText)
	v.keysFitType(q)
	v.refuse(q.IsDynamic() && (q.Type != Local || q.Usage != Normal), "type",
		"a dynamic queue stays local and normal: delete it, and define another")
	v.refuse(q.Source == Temporary && !q.MemoryOnly, "memory_only", "cannot be turned off on a temporary queue")
	v.refuse(q.DefaultPriority < 0 || q.DefaultPriority > wire.MaxPriority, "default_priority", "must be from 0 to 9")
	switch q.Type {
	case Local, Kernel, Model:
		v.check("usage", suggest.OneOf(q.Usage, Normal, Transmission))
		v.refuse(q.MaxDepth < NoLimit, "max_depth", "must be 0 or more, or -1 for no limit")
		v.refuse(q.MaxLength > MaxLength, "max_length", "must be at most 100MiB: send anything longer as an attachment")
		v.refuse(q.Type == Kernel && q.MaxLength > DefaultLength, "max_length",
			"must be at most 4MiB on a kernel queue")
		v.check("delivery_mode", suggest.OneOf(q.DeliveryMode, OnRequest, Notice))
		v.refuse(q.MemoryOnly && q.Usage == Transmission, "memory_only",
			"would have a transmission queue lose persistent messages: leave it out")
		v.refuse(q.WarnDepth < 0, "warn_depth", "must be 0 or more")
		v.refuse(q.BackoutThreshold < 0 || q.BackoutThreshold > math.MaxUint16, "backout_threshold",
			"must be from 1 to 65535, or 0 for none")
		v.optional("backout_queue", q.BackoutQueue, CheckQueueName)
		if q.Type == Kernel {
			v.kernelQueue(q)
		} else {
			v.localQueue(q)
		}
	case Remote:
		v.optional("remote_queue", q.RemoteQueue, CheckQueueName)
		unfitForManager := strings.Contains(q.Name, ":") || q.Name == v.catalog.Manager.Name
		v.refuse(q.NamesManager() && unfitForManager, "remote_queue",
			"is missing, which makes this an alias for a manager, and its name cannot be one: name the queue there")
		v.check("remote_manager", CheckName(q.RemoteManager))
		v.optional("transmission_queue", q.TransmissionQueue, CheckName)
	case Alias:
		v.check("target", checkDestination(q.Target))
	}
}

// localQueue checks the keys that only a local queue and a model have.
func (v *validator) localQueue(q Queue) {
	v.refuse(len(q.RetryDelay) > maxRetryDelays, "retry_delay",
		fmt.Sprintf("may list at most %d times: the last is used for all later retries", maxRetryDelays))
	outOfRange := func(d Duration) bool { return d < 0 || d > Duration(wire.MaxDelay) }
	v.refuse(slices.ContainsFunc(q.RetryDelay, outOfRange), "retry_delay",
		fmt.Sprintf("must be from 0s to 10 years (%.0fh)", wire.MaxDelay.Hours()))
	v.triggering(q)
	v.optional("copy_to", q.CopyTo, checkAddress)
	if q.CopyIfFull != "" {
		v.check("copy_if_full", suggest.OneOf(q.CopyIfFull, RefusePut, SkipCopy))
		v.refuse(q.CopyTo == "", "copy_if_full", `is for a queue with a copy_to: give it one, or set this to ""`)
	}
	if q.Usage != Transmission {
		return
	}
	const unfit = "is not for a transmission queue, "
	v.refuse(len(q.RetryDelay) > 0, "retry_delay", unfit+"whose channel must send in order: set it at the destination")
	v.refuse(q.CopyTo != "", "copy_to", unfit+"whose messages are only passing through: set it at the destination")
	v.refuse(q.FIFO, "fifo", unfit+"whose channel sends by priority: set it at the destination")
	v.refuse(q.OneConsumer, "one_consumer", unfit+"whose channel is its one consumer already: leave it out")
}

func checkAddress(text string) error {
	_, err := ParseAddress(text)
	return err
}

func checkDestination(text string) error {
	_, err := ParseDestination(text)
	return err
}

// keysFitType refuses a key that q's type would ignore.
func (v *validator) keysFitType(q Queue) {
	if suggest.OneOf(q.Type, queueTypes...) != nil {
		return
	}
	given := reflect.ValueOf(q)
	defaults := reflect.ValueOf(NewQueue(q.Name, q.Source))
	for _, key := range queueKeys {
		if len(key.queueTypes) == 0 || slices.Contains(key.queueTypes, string(q.Type)) {
			continue
		}
		if !reflect.DeepEqual(given.FieldByIndex(key.field).Interface(), defaults.FieldByIndex(key.field).Interface()) {
			v.check(key.Name, fmt.Errorf(
				`is only for a queue with type = "%s"`, strings.Join(key.queueTypes, `" or "`)))
		}
	}
}

var queueKeys = Keys[Queue]()

// queueReferences checks the queues that q names.
func (v *validator) queueReferences(q Queue) {
	c := v.catalog
	v.needQueue("transmission_queue", q.TransmissionQueue, Transmission)
	v.refuse(q.NamesManager() && q.TransmissionQueue == "" && c.Queues[q.RemoteManager].NamesManager(),
		"remote_manager", "is itself an alias: name the manager that that stands for")
	v.needQueue("backout_queue", q.BackoutQueue, Normal)
	v.copyTarget(q)
	at := q
	for steps := 0; at.BackoutThreshold > 0 && steps < len(c.Queues); steps++ {
		at = c.Queues[cmp.Or(at.BackoutQueue, c.Manager.DeadLetterQueue, at.Name)]
		if at.Name == q.Name {
			v.refuse(true, "backout_queue", "must name another queue, and one that does not send its own backouts here")
			break
		}
	}
	to, err := ParseAddress(q.Target)
	if err == nil && c.isHere(to) {
		v.refuse(c.Queues[to.Queue].Type == Alias, "target", "is itself an alias: name the queue that that stands for")
	}
}

func (v *validator) needQueue(key, name string, usage Usage) {
	if CheckQueueName(name) != nil {
		return // unset, or reported already
	}
	q, defined := v.catalog.Queues[name]
	switch {
	case !defined:
		v.check(key, fmt.Errorf("queue %s is not defined: define it with usage = %q", name, usage))
	case q.Type != Local || q.Usage != usage:
		v.check(key, fmt.Errorf("queue %s must be a local queue with usage = %q", name, usage))
	case q.IsDynamic() || q.MemoryOnly:
		v.check(key, fmt.Errorf(
			"queue %s is dynamic or memory_only, and could lose messages: name one that is neither", name))
	}
}
