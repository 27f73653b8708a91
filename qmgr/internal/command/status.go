package command

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/engine"
)

func (c call) showManager() (config.Manager, error) { return c.catalog().Manager, nil }

func (c call) syncTimes() error { return reply(c, c.SyncTimes()) }

func (c call) showQueue() (admin.QueueStatus, error) {
	if _, err := queues.find(c); err != nil {
		return admin.QueueStatus{}, err
	}
	return c.engine.QueueStatus(c.Name)
}

func (c call) listQueues() ([]admin.QueueStatus, error) {
	return c.engine.ListQueues(c.Driver.Locker()), nil
}

// queueStatus is zero for a queue that the engine does not have.
func (h *Handler) queueStatus(lock sync.Locker, name string) (q admin.QueueStatus) {
	lock.Lock()
	defer lock.Unlock()
	if _, ok := h.catalog().Queues[name]; ok {
		q, _ = h.engine.QueueStatus(name)
	}
	return q
}

func (c call) showChannel() (admin.ChannelStatus, error) {
	return c.channelStatus(engine.Held{}, c.Name)
}

func (c call) listChannels() (all []admin.ChannelStatus, err error) {
	err = c.ifAuthorised(func() error {
		all = c.channelStatuses()
		return nil
	})
	return all, err
}

func (h *Handler) channelStatus(lock sync.Locker, name string) (admin.ChannelStatus, error) {
	lock.Lock()
	defer lock.Unlock()
	status, err := h.engine.ChannelStatus(name)
	if err == nil {
		h.completeStatus(&status, h.engine.Flows()[name])
	}
	return status, err
}

// channelStatuses is for under the lock.
func (h *Handler) channelStatuses() []admin.ChannelStatus {
	all := h.engine.Channels()
	flows := h.engine.Flows()
	for i := range all {
		h.completeStatus(&all[i], flows[all[i].Name])
	}
	return all
}

// completeStatus joins what the engine knows of a channel to what its process has reported.
func (h *Handler) completeStatus(c *admin.ChannelStatus, flows map[string]admin.Flow) {
	def := h.catalog().Channels[c.Name]
	reported, hasProcess := h.links[c.Name]
	c.Link = reported.Link
	switch {
	case h.engine.Finishing(c.Name) || hasProcess && reported.control != def.Control:
		c.State = admin.Stopping
		c.NextAttempt = time.Time{}
	case def.Stopped():
		c.Link = admin.Link{State: admin.Stopped, Since: time.Unix(def.Control.StoppedAt, 0)}
	case !h.engine.Active(def):
		c.Link = admin.Link{State: admin.Inactive, Since: h.engine.RestingSince(c.Name), PID: c.PID}
	case !hasProcess:
		c.State = admin.Starting
	case c.State == admin.Running && def.Type == config.Sender && h.catalog().Queues[def.Serves()].InhibitGet:
		c.State = admin.Paused
		c.LastError = fmt.Sprintf("gets from its transmission queue are inhibited: "+
			"run `barge queue alter %s --inhibit-get=false`", def.Serves())
	}

	partners := map[string]admin.Partner{}
	for _, p := range c.Partners {
		partners[p.Name] = p
	}
	for name, flow := range flows {
		p := cmp.Or(partners[name], admin.Partner{Name: name, State: admin.Inactive})
		p.Flow = flow
		partners[name] = p
		c.Messages += flow.Messages
		c.Rate = math.Round(100*(c.Rate+flow.Rate)) / 100
		if flow.LastConfirmed.After(c.LastConfirmed) {
			c.LastConfirmed = flow.LastConfirmed
		}
	}
	delete(partners, "") // a sender that names no partner counts under no name
	if def.Partner == "" {
		byName := func(a, b admin.Partner) int { return cmp.Compare(a.Name, b.Name) }
		c.Partners = slices.SortedFunc(maps.Values(partners), byName)
	}
}
