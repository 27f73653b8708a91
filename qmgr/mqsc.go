package qmgr

import (
	"encoding/json"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// A scripted call is the manager as an MQSC script sees it.
type scripted struct {
	call
	// trial is what a dry run has made of the catalog so far.
	trial *config.Catalog
}

func (c call) mqsc() (err error) {
	var statements []mqsc.Statement
	err = json.Unmarshal(append(c.text, c.Piece...), &statements)
	if c.text = nil; err != nil || len(statements) > mqsc.MaxCommands {
		return wire.Errorf(wire.ProtocolError, "the script is malformed, or has over %d commands", mqsc.MaxCommands)
	}
	mqsc.Run(&scripted{call: c}, statements, func(r mqsc.Result) {
		_ = reply(c, r) // a Result always has an encoding
	})
	return nil
}

// MayChange asks afresh each time, since a script can take its own caller's rights away.
func (s *scripted) MayChange() error {
	if err := s.life.Err(); err != nil {
		return wire.Errorf(wire.Quiescing, "the manager is stopping")
	}
	return s.authorise(command{needs: config.Unlimited})
}

func (s *scripted) Edit(edit func(mqsc.Draft)) (admin.Changed, error) {
	var edited *config.Catalog
	result, err := s.server.defineCarefully(func(d *draft) error {
		if d.dryRun = s.DryRun; s.trial != nil {
			d.Catalog = s.trial.Clone()
		}
		edit(mqsc.Draft{Catalog: d.Catalog, Deleting: func(kind config.RecordKind, name string, purge bool) error { return s.deleting(d, kind, name, purge) }})
		edited = d.Catalog
		return nil
	})
	if err == nil && s.DryRun {
		s.trial = edited
	} else if err == nil && len(result.Changes) > 0 {
		s.audit(result.Changes...)
	}
	return result, err
}

func (s *scripted) deleting(d *draft, kind config.RecordKind, name string, purge bool) error {
	c := s.call
	if c.Name = name; kind == config.ChannelRecord {
		return c.refuseInDoubt(d)
	}
	switch q, _ := s.server.engine.QueueStatus(name); { // one that the script has just defined has none
	case q.Handles > 0 || q.Held > 0:
		return wire.Errorf(wire.InUse, "programs or a channel are using queue %s: try again when they have finished", name)
	case q.Kernel != nil && q.Depth+q.Kernel.Waiting+q.Kernel.Fed+q.Kernel.Forwarding > 0:
		return wire.Errorf(wire.NotEmpty, "kernel queue %s has messages: CLEAR it first, or use `barge queue delete`", name)
	case q.Depth > 0 && purge:
		d.purge = append(d.purge, name)
	case q.Depth > 0 && !slices.Contains(d.purge, name):
		return wire.Errorf(wire.NotEmpty, "queue %s holds %s: empty it, or add PURGE to delete all it holds", name, admin.Messages(q.Depth))
	}
	return nil
}

func (s *scripted) Do(request admin.Request) (result admin.Changed, err error) {
	switch c := (call{s.conn, request, s.number}); {
	case s.DryRun || s.redundant(request):
		return result, nil
	case request.Verb == admin.PingChannel:
		_, err = c.pingPartner()
		return result, err
	case request.Verb == admin.ClearQueue:
		result, err = c.clear()
	case request.Verb == admin.ResolveChannel:
		result, err = c.resolve()
	default:
		result, err = c.control()
	}
	if err == nil {
		s.audit(result.Changes...)
	}
	return result, err
}

// redundant spares a long script the cost of commands that would change nothing.
func (s *scripted) redundant(request admin.Request) bool {
	s.server.Lock()
	defer s.server.Unlock()
	switch request.Verb {
	case admin.ClearQueue:
		q, err := s.server.engine.QueueStatus(request.Name)
		return err == nil && q.Kernel == nil && q.Depth == 0
	case admin.StartChannel:
		def := s.server.catalog().Channels[request.Name]
		return s.server.engine.Active(def) && !def.OnDemand && s.server.links[def.Name].State != admin.Retrying
	}
	return false
}

func (s *scripted) View(look func(mqsc.View)) {
	s.server.Lock()
	defer s.server.Unlock()
	view := mqsc.View{Catalog: s.server.catalog(), Queue: s.server.engine.QueueStatus, Channels: s.server.channels}
	if s.trial != nil {
		view.Catalog = s.trial
	}
	look(view)
}

func (s *scripted) Processes() ([]admin.Process, error) {
	s.server.Lock()
	wait := call{s.conn, admin.Request{Verb: admin.Processes, Revision: s.server.revision}, 0}
	s.server.Unlock()
	answers, err := askSupervisor[admin.Supervision](wait)
	if len(answers) == 0 {
		return nil, err
	}
	return answers[0].Processes, err
}
