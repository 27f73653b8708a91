package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/internal/version"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// refusalNews is how long a refusal is worth attention on a channel that is working.
	refusalNews = 5 * time.Minute
	// healthPatience leaves qmgr time to answer for a supervisor that is stuck.
	healthPatience = 3 * time.Second
	// maxItemsOfKind keeps the answer small when a whole estate is in trouble.
	maxItemsOfKind = 100
)

func (c call) health() error { return reply(c, c.Health(c.Life)) }

// Health adds to the engine's account of itself whatever else needs attention. The caller does not have the lock.
func (h *Handler) Health(ctx context.Context) admin.ManagerHealth {
	occupied := h.engine.OccupiedQueues(h.Driver.Locker())
	h.Driver.Lock()
	health := h.engine.HealthOf(occupied)
	statuses := h.channelStatuses()
	secured := h.catalog().Secured()
	gate := h.engine.Rights().Gate
	health.Openings = gate.Openings(h.catalog())
	items := slices.Concat(health.AttentionItems,
		attention.AccessLocked.Each(attention.Manager, attention.Unknown, gate.Troubles(h.catalog())),
		h.strayTroubles())
	h.Driver.DispatchAndUnlock()

	for _, channel := range statuses {
		items = append(items, channelTroubles(channel)...)
	}
	for _, name := range gate.StoppedChannels() {
		items = append(items, attention.ChannelStopped.Of("channel "+name, attention.Unknown,
			"channel %s is STOPPED, and admits no clients: run START CHANNEL('%[1]s') in `barge mqsc`", name))
	}
	items = append(items, h.certificateTroubles(secured)...)
	items = slices.Concat(items, h.keyTroubles(), h.diskTroubles())
	if h.Member == nil {
		items = append(items, attention.FileChanged.Each(attention.Manager, attention.Unknown, h.fileTroubles())...)
	} else { // whose machines each have a file, and none need be current
		health.Replicas = h.Member.List()
		items = append(items, replicaTroubles(health.Replicas)...)
	}
	items = append(items, ProcessTroubles(ctx, h.Dir)...)
	items = h.Estate.AddHealth(&health, items)
	h.troubleDates.Complete(items, time.Now())
	if len(items) > maxItemsOfKind {
		worst := attention.Worst(items, maxItemsOfKind)
		health.AttentionOmitted = len(items) - len(worst)
		items = worst
	}
	attention.Set(&health, items)
	health.Version = version.Running()
	return health
}

// strayTroubles is for under the lock.
func (h *Handler) strayTroubles() (troubles []admin.AttentionItem) {
	for _, stray := range h.strays {
		_, defined := h.catalog().Channels[stray.channel]
		if !defined && time.Since(stray.at) < refusalNews {
			troubles = append(troubles, attention.CallerRefused.Of(attention.Manager, attention.Unknown,
				"%s has called for channel %.64q, which is not defined: define it, or correct the name there; "+
					"if that is a joined site, invite it again",
				stray.from, stray.channel))
		}
	}
	return troubles
}

func channelTroubles(c admin.ChannelStatus) (troubles []admin.AttentionItem) {
	add := func(kind attention.Kind, since time.Time, format string, args ...any) {
		troubles = append(troubles, kind.Of("channel "+c.Name, since, format, args...))
	}
	if c.LostByPartner > 0 {
		add(attention.PartnerLost, attention.Unknown,
			"%s has been rebuilt or restored, and lacks %s that it had confirmed: "+
				"when that is dealt with, run `barge channel resolve %s --accept-loss`",
			c.PartnerName(), admin.Messages(c.LostByPartner), c.Name)
	}
	switch {
	case c.State == admin.Retrying:
		add(attention.ChannelDown, c.Since, "channel %s is %s: %s", c.Name, c.State, c.LastError)
	case c.State == admin.Paused:
		add(attention.ChannelPaused, c.Since, "channel %s is %s: %s", c.Name, c.State, c.LastError)
	case c.State == admin.Stopped && c.Backlog > 0:
		add(attention.ChannelStopped, c.Since,
			"channel %s is STOPPED, with %s waiting: run `barge channel start %[1]s`",
			c.Name, admin.Messages(c.Backlog))
	case c.State == admin.Stopped && c.Shared:
		add(attention.ChannelStopped, c.Since, "channel %s is STOPPED, and so are all that it carries: "+
			"run `barge channel start %[1]s`", c.Name)
	case c.State == admin.Inactive && c.Reason == wire.ChannelHeld:
		fix := ""
		if c.Type == config.Receiver && c.User == config.SiteUser(c.Partner) {
			fix = "; or here, to have every site send those again, run `barge site resolve '*' --accept-loss`"
		}
		add(attention.ChannelPaused, attention.Unknown, "channel %s was dialled, but did not start: %s%s",
			c.Name, c.LastError, fix)
	case c.State == admin.Inactive && !c.Refused.IsZero():
		add(attention.CallerRefused, attention.Unknown,
			"channel %s was dialled, but did not start: %s", c.Name, c.LastError)
	case time.Since(c.Refused) < refusalNews:
		add(attention.CallerRefused, attention.Unknown, "channel %s is running, and has turned another caller away: %s",
			c.Name, c.LastError)
	case c.State == admin.Inactive && c.Backlog > 0:
		oldest := time.Now().Add(-time.Duration(c.OldestAgeSeconds) * time.Second)
		add(attention.ChannelDown, oldest, "channel %s has %s waiting for %s to dial in: check the channel there",
			c.Name, admin.Messages(c.Backlog), c.PartnerName())
	}
	return troubles
}

func (h *Handler) certificateTroubles(secured map[string]config.Certificates) (troubles []admin.AttentionItem) {
	seen := map[config.Certificates]bool{}
	for _, name := range slices.Sorted(maps.Keys(secured)) {
		certificates := secured[name]
		if seen[certificates] {
			continue
		}
		seen[certificates] = true
		for _, trouble := range certificates.Files(h.Dir).Troubles(time.Now()) {
			troubles = append(troubles, attention.Certificate.Of(name, attention.Unknown, "%s: %s", name, trouble))
		}
	}
	return troubles
}

// diskTroubles warns before the store itself has to refuse anything.
func (h *Handler) diskTroubles() []admin.AttentionItem {
	space, err := h.Dir.Space()
	_, full := h.engine.Log().Usage()
	if err != nil || full != nil || !space.Low() {
		return nil
	}
	return []admin.AttentionItem{attention.DiskLow.Of(attention.Manager, attention.Unknown,
		"the disk under %s is nearly full, with %s: free some space, or puts will be refused", h.Dir.Data(), space)}
}

// fileTroubles says if the definitions that are running are not those in barge.toml.
func (h *Handler) fileTroubles() []string {
	drift := h.ConfigFile.Drift()
	switch {
	case drift.Refusal != "":
		return []string{fmt.Sprintf("the last reload failed, so the old definitions are running: %s; "+
			"mend that, and run `barge reload`", drift.Refusal)}
	case drift.Edited != "":
		return []string{drift.Edited + " has changed since it was applied: run `barge reload`"}
	}
	return nil
}

// ProcessTroubles asks the supervisor in dir what needs attention.
func ProcessTroubles(ctx context.Context, dir home.Dir) []admin.AttentionItem {
	answers, err := askSupervisor[admin.ManagerHealth](ctx, dir, admin.Request{Verb: admin.Health}, healthPatience)
	if err != nil || len(answers) == 0 {
		return []admin.AttentionItem{attention.ProcessDown.Of("supervisor", attention.Unknown,
			"the supervisor is not answering, so a process that fails may stay down: restart the manager")}
	}
	return answers[0].AttentionItems
}
