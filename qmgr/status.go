package qmgr

import (
	"context"
	"fmt"
	"maps"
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
	from *conn
}

func (s *server) link(channel string) admin.Link {
	if reported, ok := s.links[channel]; ok {
		return reported.Link
	}
	return admin.Link{State: admin.Starting}
}

func (s *server) channel(name string) (admin.ChannelStatus, error) {
	status, err := s.engine.ChannelStatus(name)
	status.Link = s.link(name)
	return status, err
}

func (s *server) channels() []admin.ChannelStatus {
	all := s.engine.Channels()
	for i := range all {
		all[i].Link = s.link(all[i].Name)
	}
	return all
}

func (c call) health() error {
	s := c.server
	s.Lock()
	health, channels, secured := s.engine.Health(), s.channels(), s.catalog().Secured()
	s.Unlock()
	for _, channel := range channels {
		health.Attention = append(health.Attention, channelTroubles(channel)...)
	}
	seen := map[config.Certificates]bool{}
	for _, name := range slices.Sorted(maps.Keys(secured)) {
		if certificates := secured[name]; !seen[certificates] {
			seen[certificates] = true
			for _, trouble := range certificates.Files(s.child.Dir).Troubles(time.Now()) {
				health.Attention = append(health.Attention, name+": "+trouble)
			}
		}
	}
	return reply(c, health)
}

// refusalNews is how long a refusal is worth attention on a channel that is working.
const refusalNews = 5 * time.Minute

func channelTroubles(c admin.ChannelStatus) (troubles []string) {
	add := func(format string, args ...any) { troubles = append(troubles, fmt.Sprintf(format, args...)) }
	if c.LostByPartner > 0 {
		add("%s has been rebuilt or restored, and lacks %s that it had confirmed: when that is dealt with, run `barge channel resolve %s --accept-loss`",
			c.Partner, admin.Messages(c.LostByPartner), c.Name)
	}
	switch {
	case c.State == admin.Retrying || c.State == admin.Paused:
		add("channel %s is %s: %s", c.Name, c.State, c.LastError)
	case c.State == admin.Inactive && !c.Refused.IsZero():
		add("channel %s was dialled, but did not start: %s", c.Name, c.LastError)
	case time.Since(c.Refused) < refusalNews:
		add("channel %s is running, and has turned another caller away: %s", c.Name, c.LastError)
	case c.State == admin.Inactive && c.Backlog > 0:
		add("channel %s has %s waiting for %s to dial in: check the channel there", c.Name, admin.Messages(c.Backlog), c.Partner)
	}
	return troubles
}

// supervisorPatience is longer than any process takes to start or stop.
const supervisorPatience = time.Minute

// askSupervisor is for administrators who cannot reach its socket themselves.
func askSupervisor[T any](c call) ([]T, error) {
	ctx, cancel := context.WithTimeout(c.life, supervisorPatience)
	defer cancel()
	conn, welcome, err := c.server.child.Dir.Connect(ctx, home.SupervisorSocket, wire.Hello{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return admin.Call[T](ctx, admin.NewConn(conn, welcome), c.Request)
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
