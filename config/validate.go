package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
)

// The kinds of definition, as the file names them.
const (
	managerKind  = ""
	queueKind    = "queue"
	channelKind  = "channel"
	listenerKind = "listener"
	userKind     = "user"
	groupKind    = "group"
	grantKind    = "grant"
	recordKind   = "MQSC"
)

// Validate checks a catalog that has its implied queues. Its error is Problems.
func (c *Catalog) Validate() error { return c.validate(c, c.predefinedQueues()) }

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
	return len(c.Grants) + len(c.Users) + len(c.Groups) + len(c.Records) + predefinedQueues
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
	if n := len(c.Channels) + len(c.Listeners); n > maxProcesses {
		v.check("channel", fmt.Errorf("there are %d channels and listeners: define at most %d", n, maxProcesses))
	}
	checkAll(v, queueKind, v.part.Queues, v.queue)
	checkAll(v, channelKind, v.part.Channels, v.channel)
	checkAll(v, listenerKind, v.part.Listeners, v.listener)
	checkAll(v, userKind, v.part.Users, v.user)
	checkAll(v, groupKind, v.part.Groups, v.group)
	checkAll(v, grantKind, v.part.Grants, v.grant)
}

func (v *validator) manager(m Manager) {
	v.check("name", CheckName(m.Name))
	v.optional("dead_letter_queue", m.DeadLetterQueue, CheckQueueName)
	v.optional("default_transmission_queue", m.DefaultTransmissionQueue, CheckName)
	v.refuse(m.MaxHops < 1 || m.MaxHops > math.MaxUint8, "max_hops", "must be from 1 to 255")
	v.refuse(m.MaxDisk != 0 && m.MaxDisk < minDisk, "max_disk", "must be at least 64MiB, or 0 for no limit")
}

func checkAll[T object](v *validator, kind string, objects Objects[T], check func(T)) {
	for _, def := range objects.Sorted() {
		v.kind, v.name = kind, def.key()
		check(def)
	}
}

func (v *validator) queue(q Queue) {
	v.check("name", CheckQueueName(q.Name))
	v.check("type", suggest.OneOf(q.Type, queueTypes...))
	v.optional("description", q.Description, names.CheckText)
	v.keysFitType(q)
	v.refuse(q.IsDynamic() && (q.Type != Local || q.Usage != Normal), "type", "a dynamic queue stays local and normal: delete it, and define another")
	v.refuse(q.Source == Temporary && !q.MemoryOnly, "memory_only", "cannot be turned off on a temporary queue")
	switch q.Type {
	case Local, Kernel, Model:
		v.check("usage", suggest.OneOf(q.Usage, Normal, Transmission))
		v.refuse(q.MaxDepth < NoLimit, "max_depth", "must be 0 or more, or -1 for no limit")
		v.refuse(q.MaxLength > MaxLength, "max_length", "must be at most 100MiB: send anything longer as an attachment")
		v.refuse(q.Type == Kernel && q.MaxLength > DefaultLength, "max_length", "must be at most 4MiB on a kernel queue")
		v.check("delivery_mode", suggest.OneOf(q.DeliveryMode, OnRequest, Notice))
		v.refuse(q.MemoryOnly && q.Usage == Transmission, "memory_only", "would have a transmission queue lose persistent messages: leave it out")
		v.refuse(q.WarnDepth < 0, "warn_depth", "must be 0 or more")
		v.refuse(q.BackoutThreshold < 0 || q.BackoutThreshold > math.MaxUint16, "backout_threshold", "must be from 1 to 65535, or 0 for none")
		v.optional("backout_queue", q.BackoutQueue, CheckQueueName)
		if q.Type == Kernel {
			v.kernelQueue(q)
		}
	case Remote:
		v.optional("remote_queue", q.RemoteQueue, CheckQueueName)
		v.refuse(q.NamesManager() && (strings.Contains(q.Name, ":") || q.Name == v.catalog.Manager.Name), "remote_queue",
			"is missing, which makes this an alias for a manager, and its name cannot be one: name the queue there")
		v.check("remote_manager", CheckName(q.RemoteManager))
		v.optional("transmission_queue", q.TransmissionQueue, CheckName)
	case Alias:
		_, err := ParseAddress(q.Target)
		v.check("target", err)
	}
}

// keysFitType refuses a key that q's type would ignore.
func (v *validator) keysFitType(q Queue) {
	if suggest.OneOf(q.Type, queueTypes...) != nil {
		return
	}
	given, defaults := reflect.ValueOf(q), reflect.ValueOf(NewQueue(q.Name, q.Source))
	for _, key := range queueKeys {
		if len(key.queueTypes) > 0 && !slices.Contains(key.queueTypes, string(q.Type)) &&
			!reflect.DeepEqual(given.FieldByIndex(key.field).Interface(), defaults.FieldByIndex(key.field).Interface()) {
			v.check(key.Name, fmt.Errorf(`is only for a queue with type = "%s"`, strings.Join(key.queueTypes, `" or "`)))
		}
	}
}

var queueKeys = Keys[Queue]()

// queueReferences checks the queues that q names.
func (v *validator) queueReferences(q Queue) {
	c := v.catalog
	v.needQueue("transmission_queue", q.TransmissionQueue, Transmission)
	v.refuse(q.NamesManager() && q.TransmissionQueue == "" && c.Queues[q.RemoteManager].NamesManager(), "remote_manager", "is itself an alias: name the manager that that stands for")
	v.needQueue("backout_queue", q.BackoutQueue, Normal)
	for at, steps := q, 0; at.BackoutThreshold > 0 && steps < len(c.Queues); steps++ {
		if at = c.Queues[cmp.Or(at.BackoutQueue, c.Manager.DeadLetterQueue, at.Name)]; at.Name == q.Name {
			v.refuse(true, "backout_queue", "must name another queue, and one that does not send its own backouts here")
			break
		}
	}
	if to, err := ParseAddress(q.Target); err == nil && c.isHere(to) {
		v.refuse(c.Queues[to.Queue].Type == Alias, "target", "is itself an alias: name the queue that that stands for")
	}
}

func (v *validator) channel(c Channel) {
	v.check("name", CheckName(c.Name))
	v.check("type", suggest.OneOf(c.Type, Sender, Receiver))
	v.optional("description", c.Description, names.CheckText)
	v.optional("partner", c.Partner, CheckName)
	v.channelTuning(c)
	v.optional("transmission_queue", c.TransmissionQueue, CheckName)
	v.optional("user", c.User, names.CheckText)
	v.check("allow", c.Allow.check())
	heartbeat := time.Duration(c.Heartbeat)
	v.refuse(heartbeat < MinHeartbeat || heartbeat > maxHeartbeat, "heartbeat", "must be from 100ms to 1h")
	v.refuse(c.Partner == "" && (c.Type == Sender || c.Address != "") && !c.IBMDefaults || c.Type == Sender && c.Serves() == "", "partner", "is missing: name the manager at the other end")
	v.refuse(c.Partner != "" && c.Partner == v.catalog.Manager.Name, "partner", "is this manager itself: name the manager at the other end")
	v.refuse(c.Address == "" && len(c.Allow) == 0 && !c.Secure() && !c.IBMDefaults, "address",
		`is missing: set address = "HOST:PORT" to dial the partner, or name who may dial in, with peers or allow`)
	v.channelPeers(c)
	v.refuse(c.Address != "" && len(c.Allow) > 0, "allow", "is only for the end that listens, and this end has an address to dial")
	v.refuse(c.Type == Sender && c.User != "", "user", "is only for a receiver")
	v.refuse(c.Type == Receiver && c.TransmissionQueue != "", "transmission_queue", "is only for a sender")
}

func (v *validator) listener(l Listener) {
	v.check("name", CheckName(l.Name))
	v.check("address", CheckHostPort(l.Address))
	v.optional("user", l.User, names.CheckText)
	v.check("allow", l.Allow.check())
	v.refuse(len(l.Protocols) == 0, "protocols", `is empty: use ["barge"]`)
	for _, protocol := range l.Protocols {
		v.check("protocols", suggest.OneOf(protocol, Native, Classic, HTTP, STOMP))
	}
	v.hosts(l)
	v.origins(l)
	v.certificates(l.Certificates)
	v.refuse(l.LoginRequired && (l.User != "" || slices.Contains(l.Protocols, Classic)), "login_required", "leaves no caller to be its user, or to speak the classic protocol: keep one or the other")
	v.refuse(l.Secure() && slices.Contains(l.Protocols, Classic), "protocols", "the classic protocol has no TLS: give it a listener of its own")
	if l.ClassicLayout != "" {
		v.check("classic_layout", suggest.OneOf(l.ClassicLayout, Layout64, Layout32Little, Layout32Big))
		v.refuse(!slices.Contains(l.Protocols, Classic), "classic_layout", `is only for a listener with "classic" among its protocols`)
	}
}

// references checks that definitions agree with those they name.
func (v *validator) references() {
	c := v.catalog
	v.kind, v.name = managerKind, ""
	v.needQueue("dead_letter_queue", c.Manager.DeadLetterQueue, Normal)
	v.needQueue("default_transmission_queue", c.Manager.DefaultTransmissionQueue, Transmission)
	checkAll(v, queueKind, v.part.Queues, v.queueReferences)

	senders := map[string]string{} // by transmission queue
	checkAll(v, channelKind, v.part.Channels, func(channel Channel) {
		if channel.Type != Sender {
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
		v.check(key, fmt.Errorf("queue %s is dynamic or memory_only, and could lose messages: name one that is neither", name))
	}
}

// Warnings lists what is valid but unlikely to be meant.
func (c *Catalog) Warnings() []string { return c.warnings(c, c.Rights()) }

// warnings lists those of the manager, and of the objects in part.
func (c *Catalog) warnings(part *Catalog, rights *Rights) (warnings []string) {
	if g, exists := c.Existing(Grant{Who: Anonymous}); exists {
		warnings = append(warnings, fmt.Sprintf("everyone who can connect is an administrator, with %s: revoke that from %s unless it is meant", g.Privileges[len(g.Privileges)-1], Anonymous))
	}
	for _, channel := range part.Channels.Sorted() {
		if channel.Address == "" && len(c.Listeners) == 0 {
			warnings = append(warnings, fmt.Sprintf("channel %s waits to be dialled, but there is no listener: add a [[listener]]", channel.Name))
		}
		switch channel.User = rights.Gate.UserOf(channel); {
		case rights.Gate.shutByUser(channel, rights):
			warnings = append(warnings, fmt.Sprintf("channel %s may put to no queue, so it admits no partner: "+
				"run `barge grant %s QUEUE deliver`", channel.Name, channel.User))
		case channel.Type == Sender || channel.IBMDefaults && channel.User == "" || rights.Any(channel.User, nil, func(g Grant) bool { return slices.Contains(g.Privileges, Deliver) }):
		case channel.User == "":
			warnings = append(warnings, fmt.Sprintf("channel %s may put to no queue, so its messages will be dead-lettered: "+
				"give it a user, and that user a [[grant]] of deliver", channel.Name))
		default:
			warnings = append(warnings, fmt.Sprintf("channel %s may put to no queue, so its messages will be dead-lettered: "+
				"run `barge grant %s QUEUE deliver`", channel.Name, channel.User))
		}
	}
	for _, q := range part.Queues.Sorted() {
		if to := c.unalias(Address{Queue: q.Name}); q.Type == Alias && c.isHere(to) && c.Queues[to.Queue].Name == "" {
			warnings = append(warnings, fmt.Sprintf("queue %s is an alias of %s, which is not defined: define it", q.Name, to.Queue))
		}
		to, _ := ParseAddress(q.Forward)
		if to = c.unalias(to); !c.isHere(to) && !c.reaches(to.Manager) {
			warnings = append(warnings, fmt.Sprintf("queue %s has no way to reach %s, so its messages will stay in the kernel: "+
				"add a sender [[channel]] with that partner", q.Name, to.Manager))
		}
		if q.Type == Remote && q.RemoteManager != c.Manager.Name && !c.reaches(cmp.Or(q.TransmissionQueue, q.RemoteManager)) {
			warnings = append(warnings, fmt.Sprintf("queue %s has no way to reach %s, so puts to it will be refused: "+
				"add a sender [[channel]] with that partner", q.Name, q.RemoteManager))
		}
	}
	return warnings
}

func (c *Catalog) reaches(manager string) bool {
	return c.Queues[manager].Usage == Transmission || c.Queues[manager].NamesManager() || c.Manager.DefaultTransmissionQueue != ""
}
