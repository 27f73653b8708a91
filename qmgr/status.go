package qmgr

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// A reportedLink holds only while the chanmgr that reported it stays connected.
type reportedLink struct {
	admin.Link
	from    *conn
	control config.Control
}

func (s *server) channel(name string) (admin.ChannelStatus, error) {
	status, err := s.engine.ChannelStatus(name)
	if err == nil {
		s.complete(&status, s.engine.Flows()[name])
	}
	return status, err
}

func (s *server) channels() []admin.ChannelStatus {
	all, flows := s.engine.Channels(), s.engine.Flows()
	for i := range all {
		s.complete(&all[i], flows[all[i].Name])
	}
	return all
}

// complete joins what the engine knows of a channel to what its process has said.
func (s *server) complete(c *admin.ChannelStatus, flows map[string]admin.Flow) {
	def := s.catalog().Channels[c.Name]
	reported, hasProcess := s.links[c.Name]
	switch c.Link = reported.Link; {
	case s.engine.Finishing(c.Name) || hasProcess && reported.control != def.Control:
		c.State, c.NextAttempt = admin.Stopping, time.Time{}
	case def.Stopped():
		c.Link = admin.Link{State: admin.Stopped, Since: time.Unix(def.Control.StoppedAt, 0)}
	case !s.engine.Active(def):
		c.Link = admin.Link{State: admin.Inactive, Since: s.engine.RestingSince(c.Name), PID: c.PID}
	case !hasProcess:
		c.State = admin.Starting
	case c.State == admin.Running && def.Type == config.Sender && s.catalog().Queues[def.Serves()].InhibitGet:
		c.State, c.LastError = admin.Paused, fmt.Sprintf("gets from its transmission queue are inhibited: run `barge queue alter %s --inhibit-get=false`", def.Serves())
	}
	partners := map[string]admin.Partner{}
	for _, p := range c.Partners {
		partners[p.Name] = p
	}
	for name, flow := range flows {
		p := cmp.Or(partners[name], admin.Partner{Name: name, State: admin.Inactive})
		p.Flow, c.Messages, c.Rate = flow, c.Messages+flow.Messages, math.Round(100*(c.Rate+flow.Rate))/100
		if partners[name] = p; flow.LastConfirmed.After(c.LastConfirmed) {
			c.LastConfirmed = flow.LastConfirmed
		}
	}
	if delete(partners, ""); def.Partner == "" { // a sender that names no partner counts under no name
		c.Partners = slices.SortedFunc(maps.Values(partners), func(a, b admin.Partner) int { return cmp.Compare(a.Name, b.Name) })
	}
}

func (c call) health() error {
	s := c.server
	occupied := s.engine.OccupiedQueues(s)
	s.Lock()
	health, channels, secured := s.engine.HealthOf(occupied), s.channels(), s.catalog().Secured()
	gate := s.engine.Rights().Gate
	health.Openings, health.Attention = gate.Openings(s.catalog()), append(health.Attention, gate.Troubles(s.catalog())...)
	for _, call := range s.strays {
		if _, defined := s.catalog().Channels[call.channel]; !defined && time.Since(call.at) < refusalNews {
			health.Attention = append(health.Attention, fmt.Sprintf("%s has called for channel %.64q, which is not defined: define it, or correct the name there", call.from, call.channel))
		}
	}
	s.Unlock()
	for _, channel := range channels {
		health.Attention = append(health.Attention, channelTroubles(channel)...)
	}
	health.Attention = append(health.Attention, slices.Concat(s.certificateTroubles(secured), s.diskTroubles(), s.fileTroubles(), c.processTroubles())...)
	return reply(c, health)
}

func (s *server) certificateTroubles(secured map[string]config.Certificates) (troubles []string) {
	seen := map[config.Certificates]bool{}
	for _, name := range slices.Sorted(maps.Keys(secured)) {
		if certificates := secured[name]; !seen[certificates] {
			seen[certificates] = true
			for _, trouble := range certificates.Files(s.child.Dir).Troubles(time.Now()) {
				troubles = append(troubles, name+": "+trouble)
			}
		}
	}
	return troubles
}

// diskTroubles warns before the store itself has to refuse anything.
func (s *server) diskTroubles() []string {
	space, err := s.child.Dir.Space()
	if _, full := s.log.Usage(); err != nil || full != nil || !space.Low() {
		return nil
	}
	return []string{fmt.Sprintf("the disk under %s is nearly full, with %s: free some space, or puts will be refused", s.child.Dir.Data(), space)}
}

// healthPatience leaves qmgr time to answer for a supervisor that is stuck.
const healthPatience = 3 * time.Second

func (c call) processTroubles() []string {
	ctx, cancel := context.WithTimeout(c.life, healthPatience)
	defer cancel()
	answers, err := callSupervisor[admin.ManagerHealth](ctx, c.server.child.Dir, admin.Request{Verb: admin.Health})
	if err != nil || len(answers) == 0 {
		return []string{"the supervisor is not answering, so a process that fails may stay down: restart the manager"}
	}
	return answers[0].Attention
}

// refusalNews is how long a refusal is worth attention on a channel that is working.
const refusalNews = 5 * time.Minute

func channelTroubles(c admin.ChannelStatus) (troubles []string) {
	add := func(format string, args ...any) { troubles = append(troubles, fmt.Sprintf(format, args...)) }
	if c.LostByPartner > 0 {
		add("%s has been rebuilt or restored, and lacks %s that it had confirmed: when that is dealt with, run `barge channel resolve %s --accept-loss`",
			c.PartnerName(), admin.Messages(c.LostByPartner), c.Name)
	}
	switch {
	case c.State == admin.Retrying || c.State == admin.Paused:
		add("channel %s is %s: %s", c.Name, c.State, c.LastError)
	case c.State == admin.Stopped && c.Backlog > 0:
		add("channel %s is STOPPED, with %s waiting: run `barge channel start %[1]s`", c.Name, admin.Messages(c.Backlog))
	case c.State == admin.Inactive && !c.Refused.IsZero():
		add("channel %s was dialled, but did not start: %s", c.Name, c.LastError)
	case time.Since(c.Refused) < refusalNews:
		add("channel %s is running, and has turned another caller away: %s", c.Name, c.LastError)
	case c.State == admin.Inactive && c.Backlog > 0:
		add("channel %s has %s waiting for %s to dial in: check the channel there", c.Name, admin.Messages(c.Backlog), c.PartnerName())
	}
	return troubles
}

// supervisorPatience is longer than any process takes to start or stop.
const supervisorPatience = time.Minute

// askSupervisor is for administrators who cannot reach its socket themselves.
func askSupervisor[T any](c call) ([]T, error) {
	ctx, cancel := context.WithTimeout(c.life, supervisorPatience)
	defer cancel()
	return callSupervisor[T](ctx, c.server.child.Dir, c.Request)
}

func callSupervisor[T any](ctx context.Context, dir home.Dir, request admin.Request) ([]T, error) {
	conn, welcome, err := dir.Connect(ctx, home.SupervisorSocket, wire.Hello{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return admin.Call[T](ctx, admin.NewConn(conn, welcome), request)
}

func (c call) processes() error {
	items, err := askSupervisor[admin.Supervision](c)
	if err != nil {
		return err
	}
	return reply(c, items...)
}

func (c call) stop() error {
	c.audit("stopped the manager")
	c.life = context.WithoutCancel(c.life) // which the stop itself would end
	_, err := askSupervisor[struct{}](c)
	return err
}
