package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/names"
)

// MeansMany reports whether the manager's part of an address stands for several: it ends in *, or is
// the name of a group and of no way to a manager.
func (c *Catalog) MeansMany(manager string) bool {
	if strings.HasSuffix(manager, "*") {
		return true
	}
	group, isGroup := c.Groups[manager]
	if !isGroup || manager == c.Manager.Name {
		return false
	}
	if way := c.Queues[manager]; way.Usage == Transmission || way.NamesManager() {
		return false
	}
	// The default way leads to any name, and a group of users never took that from it.
	isSite := func(member string) bool { return strings.HasPrefix(member, names.SitePrefix) }
	return c.Manager.DefaultTransmissionQueue == "" || slices.ContainsFunc(group.Members, isSite)
}

// Sites returns, in order, the managers that a name for many stands for. They are the partners of
// its senders, but for a head office that it has joined.
func (c *Catalog) Sites(many string, rights *Rights) (sites []string) {
	prefix, isPrefix := strings.CutSuffix(many, "*")
	for _, channel := range c.Channels {
		site := cmp.Or(channel.Partner, channel.Serves())
		if !channel.Sends() || channel.Source == Kept || c.isHeadOffice(site) {
			continue
		}
		if isPrefix && strings.HasPrefix(site, prefix) || slices.Contains(rights.GroupsOf(SiteUser(site)), many) {
			sites = append(sites, site)
		}
	}
	slices.Sort(sites)
	return slices.Compact(sites)
}

func (c *Catalog) isHeadOffice(site string) bool {
	return c.IsJoinedTo(site) && c.Channels[ChannelBetween(site, c.Manager.Name)].Address != ""
}
