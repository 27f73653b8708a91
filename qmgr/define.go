package qmgr

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// declare applies barge.toml, whole or not at all. A manager may start without one.
func (s *server) declare(starting bool) (admin.Changed, error) {
	file, err := config.ReadFile(s.child.Dir.Config())
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && starting: // and what an earlier file declared stays
		return s.define(func(*config.Catalog) error { return nil })
	case absent:
		return admin.Changed{}, fmt.Errorf("there is no %s to reload: write one", s.child.Dir.Config())
	case err != nil:
		return admin.Changed{}, asRefusal(err)
	case !starting:
		if err := s.tryNewPorts(file.Catalog); err != nil {
			return admin.Changed{}, err
		}
	}
	result, err := s.define(func(next *config.Catalog) error {
		next.Declare(file.Catalog)
		return nil
	})
	if err != nil {
		return result, asRefusal(file.Locate(err))
	}
	s.child.Log.Info().Int("changes", len(result.Changes)).Msg("applied barge.toml")
	for _, warning := range result.Warnings {
		s.child.Log.Warn().Str("warning", warning).Msg("check the definitions")
	}
	return result, nil
}

// tryNewPorts refuses a reload before it costs a listener that works.
func (s *server) tryNewPorts(file *config.Catalog) error {
	portOf := func(l config.Listener) string {
		_, port, _ := net.SplitHostPort(config.WithPort(l.Address))
		return port
	}
	s.Lock()
	catalog, _ := s.engine.Catalog()
	current := catalog.Listeners.Sorted()
	s.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, def := range file.Listeners.Sorted() {
		address := config.WithPort(def.Address)
		if slices.ContainsFunc(current, func(l config.Listener) bool { return l.Address == def.Address }) {
			continue
		}
		if slices.ContainsFunc(current, func(l config.Listener) bool { return portOf(l) == portOf(def) }) {
			address = strings.TrimSuffix(address, portOf(def)) + "0" // we have the port, so try just the host
		}
		l, err := control.ListenTCP(ctx, control.Spec{Name: def.Name, Address: address})
		if err != nil {
			return err
		}
		_ = l.Close()
	}
	return nil
}

// define changes the catalog, and asks the supervisor for the processes it then needs.
func (s *server) define(edit func(next *config.Catalog) error) (result admin.Changed, err error) {
	err = s.alter(func() error {
		before, _ := s.engine.Catalog()
		known := before.Warnings()
		change, err := s.engine.Define(func(next *config.Catalog) error {
			if next.Manager.Name == "" {
				next.Manager = config.NewManager(cmp.Or(s.child.Name, config.DefaultManagerName))
			}
			return edit(next)
		})
		catalog, revision := s.engine.Catalog()
		result = changed(change.Summary()...)
		result.Revision = revision
		result.Warnings = append(s.engine.KeptObjects(), slices.DeleteFunc(catalog.Warnings(), func(w string) bool { return slices.Contains(known, w) })...)
		return err
	})
	return result, err
}

func (s *server) publish() {
	catalog, revision := s.engine.Catalog()
	specs := []control.Spec{{Role: admin.RoleQmgr, Name: catalog.Manager.Name}}
	for _, def := range catalog.Listeners.Sorted() {
		specs = append(specs, control.Spec{Role: admin.RoleListener, Name: def.Name, Address: config.WithPort(def.Address), Digest: digest(catalog, def)})
	}
	for _, def := range catalog.Channels.Sorted() {
		specs = append(specs, control.Spec{Role: admin.RoleChanmgr, Name: def.Name, Digest: digest(catalog, def)})
	}
	s.child.Want(revision, specs)
}

// digest covers all that a child learns when it starts.
func digest[T config.Listener | config.Channel](catalog *config.Catalog, def T) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(catalog.Manager.Name))
	_ = json.NewEncoder(hash).Encode(def) // neither can fail
	return hash.Sum64()
}

func (s *server) editQueue(r admin.Request) (admin.Changed, error) {
	var purged int64
	var source config.Source
	result, err := s.define(func(next *config.Catalog) error {
		q, err := s.engine.QueueStatus(r.Name)
		switch source = q.Source; {
		case r.Verb == admin.DefineQueue:
			return add(next.Queues, "queue", r, source, config.NewQueue(r.Name, config.FromCommand))
		case err != nil:
			return err
		case r.Verb == admin.AlterQueue:
			q.Source = altered(source)
			return set(next.Queues, r, q.Queue)
		}
		delete(next.Queues, r.Name)
		purged, err = s.emptyForDeletion(next, q, r.Purge)
		return err
	})
	if purged > 0 {
		result.Changes = append(result.Changes, fmt.Sprintf("deleted its %s", admin.Messages(purged)))
	}
	return warnOfFile(result, source, "queue", r.Name), err
}

// emptyForDeletion deletes messages only once nothing else can stop the deletion.
func (s *server) emptyForDeletion(next *config.Catalog, q admin.QueueStatus, purge bool) (int64, error) {
	next.Imply()
	if k := q.Kernel; k != nil {
		if !purge && !k.Made && k.Waiting+k.Fed+k.Forwarding == 0 {
			q.Depth = 0 // an adopted queue is left as it is, with its messages
		}
		q.Depth = max(q.Depth, k.Fed) + k.Waiting + k.Forwarding
	}
	switch _, needed := next.Queues[q.Name]; {
	case needed:
		return 0, wire.Errorf(wire.InUse, "queue %s is needed, by a channel or for dead letters: use `barge queue clear` to empty it", q.Name)
	case q.Handles > 0:
		return 0, wire.Errorf(wire.InUse, "programs have queue %s open: try again when they have closed it", q.Name)
	case q.Held > 0:
		return 0, wire.Errorf(wire.InUse, "programs are holding %d messages of queue %s: try again when they have finished", q.Held, q.Name)
	case q.Depth > 0 && !purge:
		return 0, wire.Errorf(wire.NotEmpty, "queue %s holds %s: empty it, or add --purge to delete all it holds", q.Name, admin.Messages(q.Depth))
	case q.Depth == 0:
		return 0, nil
	}
	if err := next.Validate(); err != nil {
		return 0, err
	}
	return s.engine.Clear(q.Name)
}

func (s *server) editChannel(r admin.Request) (admin.Changed, error) {
	var source config.Source
	result, err := s.define(func(next *config.Catalog) error {
		c, err := s.engine.ChannelStatus(r.Name)
		switch source = c.Source; {
		case r.Verb == admin.DefineChannel:
			return add(next.Channels, "channel", r, source, config.NewChannel(r.Name, config.FromCommand))
		case err != nil:
			return err
		case r.Verb == admin.AlterChannel:
			c.Source = altered(source)
			return set(next.Channels, r, c.Channel)
		case c.InDoubt > 0:
			return wire.Errorf(wire.InUse, "channel %s has %d messages in doubt: let it reconnect to %s first or, if that is gone for good, run `barge channel resolve %[1]s`", c.Name, c.InDoubt, c.Partner)
		}
		delete(next.Channels, r.Name)
		return nil
	})
	return warnOfFile(result, source, "channel", r.Name), err
}

// add defines an object. It may take the place of one that is only implied or kept.
func add[T config.Queue | config.Channel](objects map[string]T, kind string, r admin.Request, existing config.Source, def T) error {
	if existing != "" && existing != config.Implied && existing != config.Kept {
		return wire.Errorf(wire.AlreadyExists, "%s %s exists already: change it with `barge %[1]s alter %[2]s`", kind, r.Name)
	}
	return set(objects, r, def)
}

func set[T config.Queue | config.Channel](objects map[string]T, r admin.Request, def T) error {
	var problems config.Problems
	for i, err := range config.Set(&def, r.Settings) {
		if strings.EqualFold(r.Settings[i].Key, "name") {
			err = errors.New("name: cannot be changed")
		}
		if err != nil {
			problems = append(problems, config.Problem{Text: err.Error()})
		}
	}
	if problems != nil {
		return problems
	}
	objects[r.Name] = def
	return nil
}

// altered returns the source of an object that a command has changed.
func altered(source config.Source) config.Source {
	if source == config.Implied || source == config.Kept {
		return config.FromCommand
	}
	return source
}

func warnOfFile(result admin.Changed, source config.Source, kind, name string) admin.Changed {
	if source == config.FromFile {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s %s is in barge.toml, so the next start or reload will undo this: change the file too", kind, name))
	}
	return result
}
