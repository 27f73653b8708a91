package qmgr

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// publish tells the supervisor which processes are needed. The caller holds the lock.
func (s *server) publish() {
	catalog := s.catalog()
	if s.digests == nil {
		s.digests = digestsOf(catalog, s.engine.Rights())
	}
	specs := []control.Spec{{Role: admin.RoleQmgr, Name: catalog.Manager.Name}}
	for _, def := range catalog.Listeners.Sorted() {
		specs = append(specs, control.Spec{Role: admin.RoleListener, Name: def.Name, Address: config.WithPort(def.Address), Digest: s.digests.listeners[def.Name]})
	}
	running := map[string]control.Spec{}
	for _, def := range catalog.Channels.Sorted() {
		spec, had := s.running[def.Name]
		switch {
		case had && s.engine.Finishing(def.Name): // it keeps the process that it has
		case s.engine.Active(def) || s.pings[def.Name] > 0:
			spec = control.Spec{Role: admin.RoleChanmgr, Name: def.Name, Digest: s.digests.channels[def.Name]}
		default:
			continue
		}
		specs, running[def.Name] = append(specs, spec), spec
	}
	// By the clock, so that it rises across restarts too.
	s.running, s.revision = running, max(s.revision+1, uint64(time.Now().UnixMicro()))
	s.child.Want(s.revision, specs)
}

// digests has one for each process that the catalog could call for, by name.
type digests struct{ listeners, channels map[string]uint64 }

func digestsOf(catalog *config.Catalog, rights *config.Rights) *digests {
	all := &digests{map[string]uint64{}, map[string]uint64{}}
	for name, def := range catalog.Listeners {
		all.listeners[name] = digest(catalog, rights.Gate.Listener(def))
	}
	for name, def := range catalog.Channels {
		def.Source = ""
		all.channels[name] = digest(catalog, rights.Gate.Channel(def, rights))
	}
	return all
}

// digest covers all that a child learns when it starts.
func digest[T config.Listener | config.Channel](catalog *config.Catalog, def T) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(catalog.Manager.Name))
	_ = json.NewEncoder(hash).Encode(def) // neither can fail
	return hash.Sum64()
}

func (d *draft) channel(name string) (admin.ChannelStatus, error) {
	d.lock.Lock()
	defer d.lock.Unlock()
	return d.server.channel(name)
}

// control starts, stops or restarts a channel. It does not wait for batches to finish.
func (c call) control() (admin.Changed, error) {
	s := c.server
	var line string
	result, err := c.define(func(d *draft) error {
		status, err := d.channel(c.Name)
		if err != nil {
			return err
		}
		def := d.Channels[c.Name]
		switch {
		case c.Verb == admin.StopChannel && def.Stopped():
			if line = "stopped channel " + c.Name; status.State == admin.Stopped {
				line = "channel " + c.Name + " was stopped already"
			}
		case c.Verb == admin.StopChannel:
			line, def.Control.StoppedAt = "stopped channel "+c.Name, time.Now().Unix()
		case c.Verb == admin.StartChannel && (status.State == admin.Running || status.State == admin.Paused):
			line = "channel " + c.Name + " is running already"
		default: // which also spares one that is retrying its wait
			line, def.Control = "started channel "+c.Name, config.Control{Starts: def.Control.Starts + 1}
			d.after = func() { s.engine.Wake(c.Name) }
			if c.Verb == admin.RestartChannel {
				line = "re" + line
			}
		}
		d.Put(def)
		return nil
	})
	if err == nil && c.Now {
		s.Lock()
		s.engine.Cut(c.Name)
		s.publish()
		result.Revision = s.revision
		s.Unlock()
	}
	result.Changes, result.Warnings = []string{line}, []string{}
	return result, err
}

func (c call) ping() error {
	pong, err := c.pingPartner()
	if err != nil {
		return err
	}
	return reply(c, pong)
}

// pingPartner has the channel's own process try the partner. One that has none gets one meanwhile.
func (c call) pingPartner() (pong admin.Pong, err error) {
	s := c.server
	s.Lock()
	_, err = channels.find(c)
	if s.pings[c.Name]++; err == nil {
		s.publish()
	}
	wait := call{conn: c.conn, Request: admin.Request{Verb: admin.Processes, Revision: s.revision}}
	s.Unlock()
	defer func() {
		s.Lock()
		defer s.Unlock()
		if s.pings[c.Name]--; s.pings[c.Name] == 0 {
			delete(s.pings, c.Name)
		}
		s.publish()
	}()
	if err == nil {
		_, err = askSupervisor[admin.Supervision](wait)
	}
	if err != nil {
		return pong, err
	}
	ctx, cancel := context.WithTimeout(c.life, supervisorPatience)
	defer cancel()
	conn, err := handoff.StandIn(ctx, s.child.Dir, home.ChannelHandoff(c.Name), handoff.Note{Hello: wire.Hello{Role: wire.RoleClient}})
	if err != nil {
		return pong, fmt.Errorf("cannot reach the process of channel %s: %w: see `barge status`", c.Name, err)
	}
	defer func() { _ = conn.Close() }()
	return admin.CallOne[admin.Pong](ctx, admin.NewConn(conn, wire.Welcome{}), c.Request)
}

// maxStrays is how many of the latest calls for channels that do not exist are remembered.
const maxStrays = 8

// A stray is such a call.
type stray struct {
	channel, from string
	at            time.Time
}

// whyNoChannel answers a listener that has found no process for a partner's call.
func (c call) whyNoChannel() error {
	s := c.server
	s.Lock()
	defer s.Unlock()
	catalog := s.catalog()
	switch def, defined := catalog.Channels[c.Name]; {
	case def.Stopped():
		return s.engine.ErrStopped(c.Name)
	case defined && def.Address != "":
		return def.ErrBothDial()
	case defined:
		return wire.Errorf(wire.Unavailable, "channel %s is starting at %s: try again", c.Name, catalog.Manager.Name)
	}
	strays := []stray{{c.Name, c.Site.Address, time.Now()}}
	for _, earlier := range s.strays {
		if earlier.channel != strays[0].channel && len(strays) < maxStrays {
			strays = append(strays, earlier)
		}
	}
	s.strays = strays
	return wire.Errorf(wire.UnknownObject, "%s has no channel %.64q: define it there, with the same name at both ends", catalog.Manager.Name, c.Name)
}
