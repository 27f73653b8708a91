package command

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/engine"
)

func (c call) showManager() (config.Manager, error) { return c.catalog().Manager, nil }

func (c call) syncTimes() error { return reply(c, c.SyncTimes()) }

func (c call) showQueue() (admin.QueueStatus, error) {
	if _, found := topic.SubscriptionIn(c.Name); found {
		return c.engine.QueueStatus(c.Name)
	}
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
	if !c.catalog().Channels[c.Name].Shared {
		return c.channelStatus(engine.Held{}, c.Name)
	}
	all := foldCarried(c.channelStatuses())
	return all[slices.IndexFunc(all, func(s admin.ChannelStatus) bool { return s.Name == c.Name })], nil
}

func (c call) listChannels() (all []admin.ChannelStatus, err error) {
	err = c.ifAuthorised(func() error {
		all = c.channelStatuses()
		return nil
	})
	return foldCarried(all), err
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
	carrier := h.catalog().Channels[def.CarriedBy]
	if def.CarriedBy != "" {
		reported.control = def.Control // which changes with no new process
		if process, runs := h.links[carrier.Name]; runs && !hasProcess {
			c.Link = admin.Link{State: admin.Inactive, Since: process.Since, PID: process.PID}
			hasProcess = true
		}
	}
	switch {
	case h.engine.Finishing(c.Name) || hasProcess && reported.control != def.Control:
		c.State = admin.Stopping
		c.NextAttempt = time.Time{}
	case def.Stopped() || carrier.Stopped():
		stoppedAt := cmp.Or(def.Control.StoppedAt, carrier.Control.StoppedAt)
		c.Link = admin.Link{State: admin.Stopped, Since: time.Unix(stoppedAt, 0)}
	case !h.engine.Active(def):
		c.Link = admin.Link{State: admin.Inactive, Since: h.engine.RestingSince(c.Name), PID: c.PID}
	case !hasProcess:
		c.State = admin.Starting
	case c.State == admin.Running && def.Type == config.Sender && h.catalog().Queues[def.Serves()].InhibitGet:
		c.State = admin.Paused
		c.LastError = fmt.Sprintf("gets from its transmission queue are inhibited: "+
			"run `barge queue alter %s --inhibit-get=false`", def.Serves())
	}

	if seen := h.Estate.LastSeen(def); c.State == admin.Inactive && !seen.IsZero() {
		c.Since = seen // which outlasts the process
	}
	if def.Partner != "" {
		addFlow(&c.Flow, flows[def.Partner])
		return
	}
	partners := map[string]admin.Partner{}
	for _, p := range c.Partners {
		partners[p.Name] = p
	}
	for name, flow := range flows {
		p := cmp.Or(partners[name], admin.Partner{Name: name, State: admin.Inactive})
		p.Flow = flow
		partners[name] = p
		addFlow(&c.Flow, flow)
	}
	delete(partners, "") // a sender that names no partner counts under no name
	byName := func(a, b admin.Partner) int { return cmp.Compare(a.Name, b.Name) }
	c.Partners = slices.SortedFunc(maps.Values(partners), byName)
}
