package qmgr

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// A kind is one sort of definition, as commands handle it.
type kind[T config.Named] struct {
	name   string
	in     func(*config.Catalog) config.Objects[T]
	fresh  func(name string, source config.Source) T
	source func(*T) *config.Source
	// These may be nil.
	complete func(c call, d *draft, def *T) error
	deleting func(c call, d *draft) error
}

var (
	queues = kind[config.Queue]{
		name: "queue", fresh: config.NewQueue, deleting: call.emptyForDeletion,
		in:     func(c *config.Catalog) config.Objects[config.Queue] { return c.Queues },
		source: func(q *config.Queue) *config.Source { return &q.Source },
	}
	channels = kind[config.Channel]{
		name: "channel", fresh: config.NewChannel, deleting: call.refuseInDoubt,
		in:     func(c *config.Catalog) config.Objects[config.Channel] { return c.Channels },
		source: func(c *config.Channel) *config.Source { return &c.Source },
	}
	listeners = kind[config.Listener]{
		name: "listener", fresh: config.NewListener,
		in:     func(c *config.Catalog) config.Objects[config.Listener] { return c.Listeners },
		source: func(l *config.Listener) *config.Source { return &l.Source },
	}
	users = kind[config.User]{
		name: "user", complete: call.setPassword, deleting: call.forget,
		fresh:  func(name string, source config.Source) config.User { return config.User{Name: name, Source: source} },
		in:     func(c *config.Catalog) config.Objects[config.User] { return c.Users },
		source: func(u *config.User) *config.Source { return &u.Source },
	}
	groups = kind[config.Group]{
		name: "group", deleting: call.forget,
		fresh:  func(name string, source config.Source) config.Group { return config.Group{Name: name, Source: source} },
		in:     func(c *config.Catalog) config.Objects[config.Group] { return c.Groups },
		source: func(g *config.Group) *config.Source { return &g.Source },
	}
)

func (k kind[T]) list(c call) ([]T, error) {
	var all config.Objects[T]
	err := c.look(func() error {
		all = maps.Clone(k.in(c.server.catalog()))
		return nil
	})
	return all.Sorted(), err
}

// find is for under the lock.
func (k kind[T]) find(c call) (T, error) {
	all := k.in(c.server.catalog())
	def, exists := all[c.Name]
	if !exists {
		return def, k.unknown(c, all)
	}
	return def, nil
}

func (k kind[T]) findIn(d *draft, c call) (T, error) {
	all := k.in(d.Catalog)
	def, exists := all[c.Name]
	if !exists {
		return def, d.locked(func() error { return k.unknown(c, all) })
	}
	return def, nil
}

func (k kind[T]) unknown(c call, all config.Objects[T]) error {
	if !c.session.Administers(config.Display) {
		all = nil // so that no other name is suggested
	}
	return engine.Unknown(c.server.engine, k.name, c.Name, all)
}

// define may take the place of an object that is only implied or kept.
func (k kind[T]) define(c call) (admin.Changed, error) {
	return k.edit(c, func(d *draft) error {
		old, exists := k.in(d.Catalog)[c.Name]
		if exists && !k.source(&old).Provisional() {
			return wire.Errorf(wire.AlreadyExists, "%s %s exists already: change it with `barge %[1]s alter %[2]s`", k.name, c.Name)
		}
		return k.set(c, d, k.fresh(c.Name, config.FromCommand))
	})
}

func (k kind[T]) alter(c call) (admin.Changed, error) {
	return k.edit(c, func(d *draft) error {
		def, err := k.findIn(d, c)
		if err != nil {
			return err
		}
		if source := k.source(&def); source.Provisional() {
			*source = config.FromCommand
		}
		return k.set(c, d, def)
	})
}

func (k kind[T]) delete(c call) (admin.Changed, error) {
	return k.edit(c, func(d *draft) error {
		def, err := k.findIn(d, c)
		if err != nil {
			return err
		}
		d.Remove(def)
		if k.deleting == nil {
			return nil
		}
		return k.deleting(c, d)
	})
}

func (k kind[T]) edit(c call, edit func(*draft) error) (admin.Changed, error) {
	var source config.Source
	result, err := c.define(func(d *draft) error {
		old := k.in(d.Catalog)[c.Name]
		source = *k.source(&old)
		return edit(d)
	})
	if c.Password != nil {
		source = "" // a reload keeps it
	}
	return warnOfFile(result, source, k.name+" "+c.Name), err
}

func (k kind[T]) set(c call, d *draft, def T) error {
	var problems config.Problems
	for i, err := range config.Set(&def, c.Settings) {
		if strings.EqualFold(c.Settings[i].Key, "name") {
			err = errors.New("name: cannot be changed")
		}
		if err != nil {
			problems = append(problems, config.Problem{Text: err.Error()})
		}
	}
	if problems != nil {
		return problems
	}
	if k.complete != nil {
		if err := k.complete(c, d, &def); err != nil {
			return err
		}
	}
	d.Put(def)
	return nil
}

func warnOfFile(result admin.Changed, source config.Source, object string) admin.Changed {
	if source == config.FromFile {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s is in barge.toml, so the next start or reload will undo this: change the file too", object))
	}
	return result
}

// queueStatus is zero for a queue that the engine does not have.
func (s *server) queueStatus(lock sync.Locker, name string) (q admin.QueueStatus) {
	lock.Lock()
	defer lock.Unlock()
	if _, defined := s.catalog().Queues[name]; defined {
		q, _ = s.engine.QueueStatus(name)
	}
	return q
}

func (c call) emptyForDeletion(d *draft) error {
	q := c.server.queueStatus(d.lock, c.Name)
	if q.Kernel != nil && !d.keepsLock() {
		return errNeedsLock
	}
	d.Imply()
	if _, needed := d.Queues[c.Name]; needed {
		return wire.Errorf(wire.InUse, "queue %s is needed, by a channel or for dead letters: "+
			"use `barge queue clear` to empty it", c.Name)
	}
	if !q.IsDynamic() && d.Rights().Names(c.Name) {
		d.warnings = []string{fmt.Sprintf("its grants stay, for any queue of that name: "+
			"`barge grant --queue %s` lists them", c.Name)}
	}
	if q.Kernel != nil {
		return c.emptyKernelQueue(d, q)
	}
	if c.Purge {
		d.Purge = []string{c.Name}
	}
	return d.require(func() error { return c.mayDelete(c.server.queueStatus(engine.Held{}, c.Name)) })
}

func (c call) mayDelete(q admin.QueueStatus) error {
	switch {
	case q.Handles > 0:
		return wire.Errorf(wire.InUse, "programs have queue %s open: try again when they have closed it", q.Name)
	case q.Held > 0:
		return wire.Errorf(wire.InUse, "programs are holding %d messages of queue %s: "+
			"try again when they have finished", q.Held, q.Name)
	case q.Depth > 0 && !c.Purge:
		return wire.Errorf(wire.NotEmpty, "queue %s holds %s: empty it, or add --purge to delete all it holds",
			q.Name, admin.Messages(q.Depth))
	}
	return nil
}

// emptyKernelQueue is for a draft that keeps the lock.
func (c call) emptyKernelQueue(d *draft, q admin.QueueStatus) error {
	k := q.Kernel
	if !c.Purge && !k.Made && k.Waiting+k.Fed+k.Forwarding == 0 {
		q.Depth = 0 // an adopted queue is left as it is, with its messages
	}
	q.Depth = max(q.Depth, k.Fed) + k.Waiting + k.Forwarding
	if err := c.mayDelete(q); err != nil || q.Depth == 0 {
		return err
	}
	// The kernel's messages cannot go in the commit, so they go once nothing else can stop it.
	if _, err := d.Review(); err != nil {
		return err
	}
	n, err := c.server.engine.Clear(q.Name)
	d.done = append(d.done, fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), q.Name))
	return err
}

func (c call) refuseInDoubt(d *draft) error {
	return d.require(func() error {
		channel, _ := c.server.engine.ChannelStatus(c.Name) // one that a script has just defined has none
		if channel.InDoubt == 0 {
			return nil
		}
		return wire.Errorf(wire.InUse, "channel %s has %d messages in doubt: let it reconnect to %s first or, "+
			"if that is gone for good, run `barge channel resolve %[1]s`", c.Name, channel.InDoubt, channel.Partner)
	})
}
