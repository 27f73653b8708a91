package config

import (
	"slices"
	"strings"

	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// A Privilege is a right on a queue, or on the manager.
type Privilege string

// The privileges.
const (
	Deliver = Privilege(authority.Deliver)
	Fetch   = Privilege(authority.Fetch)
	Browse  = Privilege(authority.Browse)
	GetProp = Privilege(authority.GetProp)
	SetProp = Privilege(authority.SetProp)
	GetSec  = Privilege(authority.GetSec)
	SetSec  = Privilege(authority.SetSec)
	// All is short for those above.
	All = Privilege(authority.All)

	Display   = Privilege(authority.Display)
	Unlimited = Privilege(authority.Unlimited)
)

// The privileges of each kind, in the order that they are shown.
var (
	QueuePrivileges = authority.Convert[Privilege](authority.OnQueue)
	AdminPrivileges = authority.Convert[Privilege](authority.OnManager)
)

// Grant gives privileges to a user, a group or Anonymous: on some addresses or,
// with no Queue, on the manager.
type Grant struct {
	Who        string      `json:"who" help:"a user, a group, or ANONYMOUS for everyone"`
	Queue      Pattern     `json:"queue,omitempty" help:"an address, which may end in *; none for an administrator"`
	Privileges []Privilege `json:"privileges" help:"what they may do there"`
	Profile    bool        `json:"profile,omitempty" help:"as SET AUTHREC makes it: of a grantee's that fit a queue, only the most specific counts"`

	Source Source `json:"source"`
}

// User defines someone who may connect over the network. The system's users need no definition.
type User struct {
	Name         string       `json:"name" help:"the user's name"`
	Description  string       `json:"description,omitempty" help:"a note for people"`
	Certificates secure.Peers `json:"certificates,omitempty" help:"a pin, or a subject such as CN=till1,O=Shop, that is this user"`
	PasswordFile Path         `json:"password_file,omitempty" help:"a file that holds the password"`

	// PasswordHash never leaves qmgr.
	PasswordHash string `json:"password_hash,omitempty"`
	Source       Source `json:"source"`
}

// Group defines a set of users.
type Group struct {
	Name    string   `json:"name" help:"the group's name"`
	Members []string `json:"members" help:"its users"`

	Source Source `json:"source"`
}

// Key returns the key of the grant in a catalog.
func (g Grant) Key() string { return g.key() }

func (g Grant) key() string {
	if g.Queue == "" {
		return g.Who + " on the manager"
	}
	return g.Who + " on " + string(g.Queue)
}

func (u User) key() string  { return u.Name }
func (g Group) key() string { return g.Name }

func (g Grant) source() Source { return g.Source }
func (u User) source() Source  { return u.Source }
func (g Group) source() Source { return g.Source }

// GoesWithQueue reports whether the grant was made on a dynamic queue, and so lasts no longer.
func (g Grant) GoesWithQueue() bool { return g.Source == Dynamic || g.Source == Temporary }

// IsOnTopics reports whether the grant is on a pattern of topics, or on MQSC's topic objects.
func (g Grant) IsOnTopics() bool {
	_, isPattern := topic.In(string(g.Queue))
	_, isProfile := topic.ObjectIn(string(g.Queue))
	return isPattern || isProfile
}

// JoinPrivileges lists privileges for people.
func JoinPrivileges(privileges []Privilege) string {
	return strings.Join(authority.Convert[string](privileges), ", ")
}

// tidy spells out All, and puts the privileges in order, once each.
func tidy(privileges []Privilege) (tidied []Privilege) {
	for _, p := range slices.Concat(QueuePrivileges, AdminPrivileges, privileges) {
		given := slices.Contains(privileges, p) || slices.Contains(privileges, All) && slices.Contains(QueuePrivileges, p)
		if given && p != All && !slices.Contains(tidied, p) {
			tidied = append(tidied, p)
		}
	}
	return tidied
}

// Existing returns the grant for the same grantee and queue as g, if there is one.
func (c *Catalog) Existing(g Grant) (Grant, bool) {
	if strings.EqualFold(g.Who, Anonymous) {
		g.Who = Anonymous
	}
	existing, exists := c.Grants[g.key()]
	return existing, exists
}

// Grant adds g's privileges to those that its grantee has there. A grant that is to last
// replaces one that goes with its queue, so that it takes on nothing that a program granted.
func (c *Catalog) Grant(g Grant) {
	existing, exists := c.Existing(g)
	if exists && (g.GoesWithQueue() || !existing.GoesWithQueue()) {
		g.Profile = g.Profile || existing.Profile
		g.Who, g.Source, g.Privileges = existing.Who, existing.Source, slices.Concat(existing.Privileges, g.Privileges)
	} else if strings.EqualFold(g.Who, Anonymous) {
		g.Who = Anonymous
	}
	if g.IsOnTopics() && slices.Contains(g.Privileges, All) {
		g.Privileges = []Privilege{Deliver, Fetch}
	}
	g.Privileges = tidy(g.Privileges)
	c.Put(g)
}

// Revoke takes g's privileges away or, if it lists none, all that its grantee has there.
func (c *Catalog) Revoke(g Grant) error {
	left, exists := c.Existing(g)
	gone := tidy(g.Privileges)
	for _, p := range gone {
		if err := suggest.OneOf(p, slices.Concat(QueuePrivileges, AdminPrivileges)...); err != nil {
			return Problems{{Text: "privileges: " + err.Error()}}
		}
	}
	if !exists {
		return wire.Errorf(wire.NoGrant, "there is no grant to %.200s: `barge grant` lists them, and a right may also come from a group or a *", g.key())
	}
	left.Privileges = slices.DeleteFunc(slices.Clone(left.Privileges), func(p Privilege) bool { return len(gone) == 0 || slices.Contains(gone, p) })
	c.Put(left)
	if len(left.Privileges) == 0 && (!left.Profile || len(gone) == 0) { // an empty profile still hides others
		c.Remove(left)
	}
	return nil
}

// GrantsOn returns the grants that spell out a queue's name.
func (c *Catalog) GrantsOn(queue string) []Grant {
	if c.editor != nil {
		return c.editor.rights.GrantsOn(queue)
	}
	return c.grantsByQueue()[queue]
}

// Forget removes a user's or a group's grants and memberships, so that none waits for the next to have that name.
func (c *Catalog) Forget(who string) {
	for _, g := range c.Grants {
		if g.Who == who {
			c.Remove(g)
		}
	}
	for _, g := range c.Groups {
		if slices.Contains(g.Members, who) {
			g.Members = slices.DeleteFunc(slices.Clone(g.Members), func(member string) bool { return member == who })
			c.Put(g)
		}
	}
}

// Knows reports whether any definition has a grantee's name.
func (c *Catalog) Knows(who string) bool {
	known := strings.EqualFold(who, Anonymous) || c.Users[who].Name != "" || c.Groups[who].Name != ""
	if known || who == SiteUser("*") {
		return true
	}
	prefix, isPattern := strings.CutSuffix(who, "*")
	isPattern = isPattern && strings.HasPrefix(who, names.SitePrefix)
	for _, channel := range c.Channels {
		known = known || channel.User == who || isPattern && strings.HasPrefix(channel.User, prefix)
	}
	for _, l := range c.Listeners {
		known = known || l.User == who
	}
	return known
}

// Disown takes their dynamic queues' rights from the users that before had and c has not.
func (c *Catalog) Disown(before *Catalog) {
	for _, q := range c.Queues {
		_, was := before.Users[q.Creator]
		if _, is := c.Users[q.Creator]; was && !is {
			q.Creator = ""
			c.Put(q)
		}
	}
}
