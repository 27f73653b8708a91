package command

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/define"
)

// A kind is one sort of definition, as commands handle it.
type kind[T config.Named] struct {
	name   string
	in     func(*config.Catalog) config.Objects[T]
	fresh  func(name string, source config.Source) T
	source func(*T) *config.Source
	// These may be nil.
	complete func(c call, d *define.Draft, def *T) error
	deleting func(c call, d *define.Draft) error
	missing  func(c call) error
}

var (
	queues = kind[config.Queue]{
		name:     "queue",
		fresh:    config.NewQueue,
		deleting: call.emptyForDeletion,
		in:       func(c *config.Catalog) config.Objects[config.Queue] { return c.Queues },
		source:   func(q *config.Queue) *config.Source { return &q.Source },
	}
	channels = kind[config.Channel]{
		name:     "channel",
		fresh:    config.NewChannel,
		deleting: call.refuseInDoubt,
		in:       func(c *config.Catalog) config.Objects[config.Channel] { return c.Channels },
		source:   func(c *config.Channel) *config.Source { return &c.Source },
	}
	listeners = kind[config.Listener]{
		name:   "listener",
		fresh:  config.NewListener,
		in:     func(c *config.Catalog) config.Objects[config.Listener] { return c.Listeners },
		source: func(l *config.Listener) *config.Source { return &l.Source },
	}
	processes = kind[config.Process]{
		name: "process",
		fresh: func(name string, source config.Source) config.Process {
			return config.Process{Name: name, Source: source}
		},
		in:     func(c *config.Catalog) config.Objects[config.Process] { return c.Processes },
		source: func(p *config.Process) *config.Source { return &p.Source },
	}
	users = kind[config.User]{
		name:     "user",
		complete: call.setPassword,
		deleting: call.forget,
		fresh: func(name string, source config.Source) config.User {
			return config.User{Name: name, Source: source}
		},
		in:     func(c *config.Catalog) config.Objects[config.User] { return c.Users },
		source: func(u *config.User) *config.Source { return &u.Source },
	}
	groups = kind[config.Group]{
		name:     "group",
		deleting: call.forget,
		fresh: func(name string, source config.Source) config.Group {
			return config.Group{Name: name, Source: source}
		},
		in:     func(c *config.Catalog) config.Objects[config.Group] { return c.Groups },
		source: func(g *config.Group) *config.Source { return &g.Source },
	}
)

func (k kind[T]) list(c call) ([]T, error) {
	var all config.Objects[T]
	err := c.ifAuthorised(func() error {
		all = maps.Clone(k.in(c.catalog()))
		return nil
	})
	return all.Sorted(), err
}

// find is for under the lock.
func (k kind[T]) find(c call) (T, error) {
	all := k.in(c.catalog())
	def, exists := all[c.Name]
	if !exists {
		return def, k.unknown(c, all)
	}
	return def, nil
}

func (k kind[T]) findIn(d *define.Draft, c call) (T, error) {
	all := k.in(d.Catalog)
	def, exists := all[c.Name]
	if !exists {
		return def, d.Locked(func() error { return k.unknown(c, all) })
	}
	return def, nil
}

func (k kind[T]) unknown(c call, all config.Objects[T]) error {
	if k.missing != nil {
		return k.missing(c)
	}
	if !c.Session.Administers(config.Display) {
		all = nil // so that no other name is suggested
	}
	return engine.Unknown(c.engine, k.name, c.Name, all)
}

// define may take the place of an object that is only implied or kept.
func (k kind[T]) define(c call) (admin.Changed, error) {
	return k.edit(c, func(d *define.Draft) error {
		old, exists := k.in(d.Catalog)[c.Name]
		if exists && !k.source(&old).Provisional() {
			return wire.Errorf(wire.AlreadyExists,
				"%s %s exists already: change it with `barge %[1]s alter %[2]s`", k.name, c.Name)
		}
		return k.set(c, d, k.fresh(c.Name, config.FromCommand))
	})
}

func (k kind[T]) alter(c call) (admin.Changed, error) {
	return k.edit(c, func(d *define.Draft) error {
		def, err := k.findIn(d, c)
		if err != nil {
			return err
		}
		source := k.source(&def)
		if source.Provisional() {
			*source = config.FromCommand
		}
		return k.set(c, d, def)
	})
}

func (k kind[T]) delete(c call) (admin.Changed, error) {
	return k.edit(c, func(d *define.Draft) error {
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

func (k kind[T]) edit(c call, edit func(*define.Draft) error) (admin.Changed, error) {
	var source config.Source
	result, err := c.edit(func(d *define.Draft) error {
		old := k.in(d.Catalog)[c.Name]
		source = *k.source(&old)
		return edit(d)
	})
	if c.Password != nil {
		source = "" // a reload keeps it
	}
	return warnOfFile(result, source, k.name+" "+c.Name), err
}

func (k kind[T]) set(c call, d *define.Draft, def T) error {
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

// warnOfFile adds a warning if the object came from barge.toml.
func warnOfFile(result admin.Changed, source config.Source, object string) admin.Changed {
	if source == config.FromFile {
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"%s is in barge.toml, so the next start or reload will undo this: change the file too", object))
	}
	if source == config.Assigned {
		result.Warnings = append(result.Warnings, fmt.Sprintf(
			"%s is in a file that head office has assigned, so this is being undone: change that file instead", object))
	}
	return result
}

// problemf returns one mistake in a definition.
func problemf(format string, args ...any) error {
	return config.Problems{{Text: fmt.Sprintf(format, args...)}}
}
