package command

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/define"
)

// A scripted call is the manager as an MQSC script sees it.
type scripted struct {
	call
	// trial is what a dry run has made of the catalog so far.
	trial *engine.Editor
}

func (c call) mqsc() (err error) {
	var statements []mqsc.Statement
	err = json.Unmarshal(append(c.text, c.Piece...), &statements)
	c.text = nil
	if err != nil || len(statements) > mqsc.MaxCommands {
		return wire.Errorf(wire.ProtocolError, "the script is malformed, or has over %d commands", mqsc.MaxCommands)
	}
	s := &scripted{call: c}
	if c.DryRun {
		c.Definer.View(func(editor *engine.Editor) { s.trial = editor.Trial() })
	}
	mqsc.Run(s, statements, s.answer)
	return nil
}

// answer shows nothing more to a caller who has lost the right to look, and no faster than it reads.
func (s *scripted) answer(r mqsc.Result) {
	if r.Shown != nil {
		_ = s.Peer.AwaitRoom(s.Life) // a stop only ends the wait
		if err := s.stillAuthorised(); err != nil {
			r = r.Refused(err)
		}
	}
	_ = reply(s.call, r) // a Result always has an encoding
}

// changer is the call as it is for the commands that do more than look.
func (s *scripted) changer() call {
	c := s.call
	c.permit = permit{needs: config.Unlimited}
	return c
}

// MayChange asks afresh each time, since a script can take its own caller's rights away.
func (s *scripted) MayChange() error {
	if err := s.Life.Err(); err != nil {
		return wire.Errorf(wire.Quiescing, "the manager is stopping")
	}
	return s.changer().stillAuthorised()
}

func (s *scripted) Edit(change func(mqsc.Draft)) (admin.Changed, error) {
	e := define.Edit{By: s.changer(), Trial: s.trial, DryRun: s.DryRun}
	e.Make = func(d *define.Draft) error {
		purged := map[string]bool{}
		deleting := func(kind config.RecordKind, name string, purge bool) error {
			c := s.call
			c.Name = name
			c.Purge = purge || purged[name]
			if kind == config.ChannelRecord {
				return c.refuseInDoubt(d)
			}
			if kind == config.SubscriptionRecord {
				c.Purge = true // as in IBM MQ, whose DELETE SUB has no PURGE
				return c.emptySubscription(d)
			}
			err := d.Require(c.mayDeleteByScript)
			if err == nil && purge && !purged[name] && s.queueStatus(d.Locker(), name).Kernel == nil {
				purged[name] = true
				d.Purge = append(d.Purge, name)
			}
			return err
		}
		change(mqsc.Draft{Catalog: d.Catalog, Deleting: deleting})
		return nil
	}
	result, err := s.Definer.Apply(e)
	if err == nil && !s.DryRun && len(result.Changes) > 0 {
		s.audit(result.Changes...)
	}
	return result, err
}

func (c call) mayDeleteByScript() error {
	if c.engine.Idle(c.Name) { // as is one that the script has just defined
		return nil
	}
	q := c.queueStatus(engine.Held{}, c.Name)
	switch {
	case q.Handles > 0 || q.Consumers > 0 || q.Held > 0:
		return wire.Errorf(wire.InUse, "programs or a channel are using queue %s: "+
			"try again when they have finished", c.Name)
	case q.Kernel != nil && q.Depth+q.Kernel.Waiting+q.Kernel.Fed+q.Kernel.Forwarding > 0:
		return wire.Errorf(wire.NotEmpty, "kernel queue %s has messages: "+
			"CLEAR it first, or use `barge queue delete`", c.Name)
	case q.Depth > 0 && !c.Purge:
		return wire.Errorf(wire.NotEmpty, "queue %s holds %s: empty it, or add PURGE to delete all it holds",
			c.Name, admin.Messages(q.Depth))
	}
	return nil
}

func (s *scripted) Do(request admin.Request) (result admin.Changed, err error) {
	c := s.changer()
	c.Request = request
	switch {
	case s.DryRun || s.redundant(request):
		return result, nil
	case request.Verb == admin.PingChannel:
		_, err = c.pingPartner()
		return result, err
	case request.Verb == admin.ClearQueue:
		result, err = c.clear()
	case request.Verb == admin.ClearRetained:
		result, err = c.clearRetained()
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
	s.Driver.Lock()
	defer s.Driver.DispatchAndUnlock()
	switch request.Verb {
	case admin.ClearQueue:
		q, err := s.engine.QueueStatus(request.Name)
		return err == nil && q.Kernel == nil && q.Depth == 0
	case admin.StartChannel:
		def := s.catalog().Channels[request.Name]
		return s.engine.Active(def) && !def.OnDemand && s.links[def.Name].State != admin.Retrying
	}
	return false
}

func (s *scripted) View(look func(mqsc.View)) {
	view := mqsc.View{
		Queue: func(name string) (admin.QueueStatus, error) {
			return s.queueStatus(s.Driver.Locker(), name), nil
		},
		Channels: func() []admin.ChannelStatus {
			s.Driver.Lock()
			defer s.Driver.DispatchAndUnlock()
			return s.channelStatuses()
		},
		Connections:        s.namedConnections,
		ConnectionCount:    s.register.count,
		Started:            s.register.started,
		SubscriptionStatus: s.subscriptionsNamed,
		Retained: func(pattern string) ([]admin.Retained, error) {
			c := s.call
			c.Name = pattern
			return c.listRetained()
		},
	}
	s.Definer.View(func(editor *engine.Editor) {
		view.Catalog = cmp.Or(s.trial, editor).Catalog
		view.Viewer = s.viewer()
		look(view)
	})
}

// subscriptionsNamed goes through them all only for a name with a *.
func (s *scripted) subscriptionsNamed(name string) ([]admin.SubscriptionStatus, error) {
	if strings.Contains(name, "*") {
		all, err := s.listSubscriptions()
		unfit := func(sub admin.SubscriptionStatus) bool { return !config.Generic(name, sub.Name) }
		return slices.DeleteFunc(all, unfit), err
	}
	s.Driver.Lock()
	defer s.Driver.DispatchAndUnlock()
	sub := s.topics().Named(name)
	if sub == nil {
		return nil, nil
	}
	return []admin.SubscriptionStatus{s.topics().Status(sub)}, nil
}

func (s *scripted) Processes() ([]admin.Process, error) {
	s.Driver.Lock()
	revision := s.Publisher.Revision()
	s.Driver.DispatchAndUnlock()
	return s.processesAt(revision)
}
