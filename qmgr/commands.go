package qmgr

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// An answer is the items for a command, before they have its number.
type answer func(request uint64) ([]wire.Frame, error)

func many[T any](items []T) answer {
	return func(request uint64) ([]wire.Frame, error) { return admin.Items(request, items...) }
}

func one[T any](item T, err error) (answer, error) { return many([]T{item}), err }

func (c *conn) command(f *wire.Command) {
	request, err := admin.Parse(f)
	if err == nil && request.Verb == admin.MoveMessages && c.hello.Role == wire.RoleClient {
		err = c.move(f.Request, request)
	} else if err == nil {
		var items answer
		if items, err = c.execute(request); err == nil {
			err = c.reply(f.Request, items)
		}
	}
	c.sendSynced(wire.Outcome(f.Request, asRefusal(err)))
}

func (c *conn) reply(request uint64, items answer) error {
	frames, err := items(request)
	c.sendSynced(frames...)
	return err
}

func (c *conn) sendSynced(frames ...wire.Frame) {
	c.server.Lock()
	defer c.server.Unlock()
	for _, f := range frames {
		c.Send(f, c.server.engine.Written())
	}
}

// asRefusal gives mistakes in definitions their reason.
func asRefusal(err error) error {
	if _, ok := errors.AsType[config.Problems](err); ok {
		return wire.Errorf(wire.BadDefinition, "%v", err)
	}
	return err
}

func (c *conn) execute(r admin.Request) (answer, error) {
	s := c.server
	switch {
	case c.hello.Role != wire.RoleClient:
		return c.executeForChild(r)
	case !c.caller.Admin:
		if err := c.authorise(r); err != nil {
			return nil, err
		}
	}
	var changed admin.Changed
	var err error
	switch r.Verb {
	case admin.Reload:
		changed, err = s.declare(false)
	case admin.DefineQueue, admin.AlterQueue, admin.DeleteQueue:
		changed, err = s.editQueue(r)
	case admin.DefineChannel, admin.AlterChannel, admin.DeleteChannel:
		changed, err = s.editChannel(r)
	case admin.ClearQueue, admin.ResolveChannel:
		err = s.alter(func() (err error) { changed, err = s.disposeOfMessages(r); return err })
	default:
		return s.describe(r)
	}
	if err == nil {
		s.child.Log.Info().Str("user", c.caller.User).Str("command", string(r.Verb)).Strs("changes", changed.Changes).Msg("carried out a command")
	}
	return one(changed, err)
}

// programKeys are those that the setprop privilege covers.
var programKeys = []string{"delivery_mode", "max_depth", "max_length"}

// authorise refuses a command to a caller who is no administrator, unless a grant allows it.
func (c *conn) authorise(r admin.Request) error {
	c.server.Lock()
	defer c.server.Unlock()
	switch {
	case r.Verb == admin.ShowQueue:
		return c.session.Authorise(r.Name, config.GetProp)
	case r.Verb == admin.AlterQueue && !slices.ContainsFunc(r.Settings, func(s config.Setting) bool { return !slices.Contains(programKeys, s.Key) }):
		return c.session.Authorise(r.Name, config.SetProp)
	}
	return wire.Errorf(wire.NotAuthorised, "only an administrator may do that: run it as root or as the owner of the manager's directory")
}

// move lets go of the engine between transactions, and stops if the caller has gone.
func (c *conn) move(request uint64, r admin.Request) (err error) {
	s := c.server
	s.Lock()
	mover := c.session.Move(r.Name, r.Move)
	s.Unlock()
	for more := true; more && err == nil && !wire.HungUp(c.socket); {
		s.Lock()
		more, err = mover.Step()
		s.Unlock()
		err = errors.Join(err, c.reply(request, many([]admin.Moved{mover.Result})))
	}
	if result := mover.Result; result.Moved > 0 {
		s.child.Log.Info().Str("user", c.caller.User).Str("from", r.Name).Str("to", r.Move.To).Int64("messages", result.Moved).Msg("moved messages")
	}
	return err
}

func (s *server) disposeOfMessages(r admin.Request) (admin.Changed, error) {
	if r.AcceptLoss {
		n, err := s.engine.AcceptLoss(r.Name)
		return changed(fmt.Sprintf("accepted the loss of %s by the partner of channel %s", admin.Messages(n), r.Name)), err
	}
	if r.Verb == admin.ResolveChannel {
		n, err := s.engine.Resolve(r.Name, r.Resend)
		if r.Resend {
			return changed(fmt.Sprintf("channel %s will send %s again", r.Name, admin.Messages(n))), err
		}
		return changed(fmt.Sprintf("dead-lettered %s of channel %s", admin.Messages(n), r.Name)), err
	}
	n, err := s.engine.Clear(r.Name)
	if err != nil {
		return admin.Changed{}, err
	}
	result := changed(fmt.Sprintf("deleted %s from queue %s", admin.Messages(n), r.Name))
	q, err := s.engine.QueueStatus(r.Name)
	if q.Held > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("left %s held by a program or in doubt on a channel", admin.Messages(q.Held)))
	}
	return result, err
}

func changed(lines ...string) admin.Changed {
	return admin.Changed{Changes: append([]string{}, lines...), Warnings: []string{}}
}

func (s *server) describe(r admin.Request) (answer, error) {
	s.Lock()
	defer s.Unlock()
	switch r.Verb {
	case admin.Health:
		return one(s.health(), nil)
	case admin.ListQueues:
		return many(s.engine.Queues()), nil
	case admin.ShowQueue:
		return one(s.engine.QueueStatus(r.Name))
	case admin.ListChannels:
		return many(s.channels()), nil
	case admin.ShowChannel:
		status, err := s.engine.ChannelStatus(r.Name)
		status.Link = s.link(r.Name)
		return one(status, err)
	default:
		return nil, admin.UnknownVerb(r.Verb)
	}
}

func (s *server) channels() []admin.ChannelStatus {
	all := s.engine.Channels()
	for i := range all {
		all[i].Link = s.link(all[i].Name)
	}
	return all
}

func (s *server) health() admin.ManagerHealth {
	health := s.engine.Health()
	for _, c := range s.channels() {
		if c.LostByPartner > 0 {
			health.Attention = append(health.Attention, fmt.Sprintf("%s has been rebuilt or restored, and lacks %s that it had confirmed: "+
				"when that is dealt with, run `barge channel resolve %s --accept-loss`", c.Partner, admin.Messages(c.LostByPartner), c.Name))
		}
		switch {
		case c.State == admin.Retrying || c.State == admin.Paused:
			health.Attention = append(health.Attention, fmt.Sprintf("channel %s is %s: %s", c.Name, c.State, c.LastError))
		case c.State == admin.Inactive && c.Refusing:
			health.Attention = append(health.Attention, fmt.Sprintf("channel %s was dialled, but did not start: %s", c.Name, c.LastError))
		case c.State == admin.Inactive && c.Backlog > 0:
			health.Attention = append(health.Attention, fmt.Sprintf("channel %s has %s waiting for %s to dial in: check the channel there", c.Name, admin.Messages(c.Backlog), c.Partner))
		}
	}
	return health
}

// A reportedLink holds only while the chanmgr that reported it stays connected.
type reportedLink struct {
	admin.Link
	from *conn
}

func (s *server) link(channel string) admin.Link {
	if reported, ok := s.links[channel]; ok {
		return reported.Link
	}
	return admin.Link{State: admin.Starting}
}

func (c *conn) executeForChild(r admin.Request) (answer, error) {
	s, name := c.server, c.hello.Name
	s.Lock()
	defer s.Unlock()
	catalog, _ := s.engine.Catalog()
	switch isChannel := c.hello.Role == wire.RoleChannel; {
	case r.Verb == admin.OwnDefinition && isChannel:
		status, err := s.engine.ChannelStatus(name)
		return one(status.Channel, err)
	case r.Verb == admin.OwnDefinition:
		if def, ok := catalog.Listeners[name]; ok {
			return one(def, nil)
		}
		return nil, wire.Errorf(wire.UnknownObject, "listener %s is no longer defined", name)
	case r.Verb == admin.ReportLink && isChannel:
		s.links[name] = reportedLink{r.Link, c}
		return many([]admin.Link{}), nil
	}
	return nil, wire.Errorf(wire.NotAuthorised, "a process in this role may not do that")
}
