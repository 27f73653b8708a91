package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bargemq/barge/internal/topic"
)

// notes are sentences for an operator.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

// Warnings lists what is valid but unlikely to be meant.
func (c *Catalog) Warnings() []string { return c.warnings(c, c.Rights()) }

// warnings lists those of the manager, and of the objects in part.
func (c *Catalog) warnings(part *Catalog, rights *Rights) []string {
	var warnings notes
	if g, ok := c.Existing(Grant{Who: Anonymous}); ok {
		warnings.add("everyone who can connect is an administrator, with %s: revoke that from %s unless it is meant",
			g.Privileges[len(g.Privileges)-1], Anonymous)
	}
	for _, channel := range part.Channels.Sorted() {
		c.channelWarnings(&warnings, channel, rights)
	}
	for _, q := range part.Queues.Sorted() {
		c.queueWarnings(&warnings, q)
	}
	for _, s := range part.Subscriptions.Sorted() {
		c.subscriptionWarnings(&warnings, s, rights)
	}
	return warnings
}

func (c *Catalog) channelWarnings(warnings *notes, channel Channel, rights *Rights) {
	if channel.Shared {
		return
	}
	if channel.Address == "" && len(c.Listeners) == 0 {
		warnings.add("channel %s waits to be dialled, but there is no listener: add a [[listener]]", channel.Name)
	}
	channel.User = rights.Gate.UserOf(channel)
	delivers := func(g Grant) bool { return slices.Contains(g.Privileges, Deliver) }
	switch {
	case rights.Gate.shutByUser(channel, rights):
		warnings.add("channel %s may put to no queue, so it admits no partner: "+
			"run `barge grant %s QUEUE deliver`", channel.Name, channel.User)
	case channel.Type == Sender || channel.IBMDefaults && channel.User == "" || rights.Any(channel.User, nil, delivers):
	case channel.User == "":
		warnings.add("channel %s may put to no queue, so its messages will be dead-lettered: "+
			"give it a user, and that user a [[grant]] of deliver", channel.Name)
	default:
		warnings.add("channel %s may put to no queue, so its messages will be dead-lettered: "+
			"run `barge grant %s QUEUE deliver`", channel.Name, channel.User)
	}
}

func (c *Catalog) queueWarnings(warnings *notes, q Queue) {
	target := c.unalias(Address{Queue: q.Name})
	_, isTopic := topic.In(target.Queue)
	if q.Type == Alias && !isTopic && c.isHere(target) && c.Queues[target.Queue].Name == "" {
		warnings.add("queue %s is an alias of %s, which is not defined: define it", q.Name, target.Queue)
	}
	if q.Triggers() && c.TriggerFault(q) != "" {
		warnings.add("queue %s can start no program, since %s", q.Name, c.TriggerFault(q))
	}
	forward, _ := ParseAddress(q.Forward)
	forward = c.unalias(forward)
	if !c.isHere(forward) && !c.reaches(forward.Manager) {
		warnings.add("queue %s has no way to reach %s, so its messages will stay in the kernel: "+
			"add a sender [[channel]] with that partner", q.Name, forward.Manager)
	}
	copies, _ := ParseAddress(q.CopyTo)
	copies = c.unalias(copies)
	if !c.isHere(copies) && !c.reaches(copies.Manager) {
		outcome := "puts to it will be refused"
		if q.CopyIfFull == SkipCopy {
			outcome = "its copies will be skipped"
		}
		warnings.add("queue %s has no way to copy to %s, so %s: "+
			"add a sender [[channel]] with that partner", q.Name, copies.Manager, outcome)
	}
	route := cmp.Or(q.TransmissionQueue, q.RemoteManager)
	if q.Type == Remote && q.RemoteManager != c.Manager.Name && !c.reaches(route) {
		warnings.add("queue %s has no way to reach %s, so puts to it will be refused: "+
			"add a sender [[channel]] with that partner", q.Name, q.RemoteManager)
	}
}

func (c *Catalog) reaches(manager string) bool {
	q := c.Queues[manager]
	return q.Usage == Transmission || q.NamesManager() || c.Manager.DefaultTransmissionQueue != "" ||
		c.MeansMany(manager)
}
