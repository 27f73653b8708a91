package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/profile"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/secure"
)

func (v *validator) grant(g Grant) {
	v.refuse(g.Who == "", "who", "is missing: name a user, a group, or "+Anonymous)
	v.optional("who", g.Who, names.CheckText)
	v.refuse(len(g.Privileges) == 0 && !g.Profile, "privileges",
		"is missing: list some of deliver, fetch, browse, getprop, setprop, getsec, setsec")
	if g.Profile {
		name, _ := topic.ObjectIn(string(g.Queue))
		v.check("queue", profile.Check(name))
	} else if g.Queue != "" {
		v.check("queue", authority.CheckPattern(string(g.Queue)))
	}
	for _, privilege := range g.Privileges {
		v.check("privileges", suggest.OneOf(privilege, slices.Concat(QueuePrivileges, AdminPrivileges)...))
	}
	onQueue := func(p Privilege) bool { return slices.Contains(QueuePrivileges, p) }
	onManager := func(p Privilege) bool { return slices.Contains(AdminPrivileges, p) }
	v.refuse(g.Queue == "" && slices.ContainsFunc(g.Privileges, onQueue), "queue",
		"is missing: name the address, which may end in *")
	unfitForTopic := func(p Privilege) bool { return p != Deliver && p != Fetch }
	v.refuse(g.IsOnTopics() && slices.ContainsFunc(g.Privileges, unfitForTopic), "privileges",
		"on topics, deliver is to publish and fetch is to subscribe: give only those")
	v.refuse(g.Queue != "" && slices.ContainsFunc(g.Privileges, onManager), "privileges",
		"unlimited and display are for the whole manager: leave out the queue")
}

func (v *validator) user(u User) {
	v.check("name", names.CheckUser(u.Name))
	v.optional("description", u.Description, names.CheckText)
	v.optional("password_file", string(u.PasswordFile), checkPath)
	v.peers("certificates", u.Certificates)
}

func (v *validator) group(g Group) {
	v.check("name", names.CheckGrantee(g.Name))
	_, isUser := v.catalog.Users[g.Name]
	v.refuse(isUser, "name", "is a user's too, and a grant could not tell them apart: rename one")
	for _, member := range g.Members {
		v.check("members", names.CheckGrantee(member))
		if _, isGroup := v.catalog.Groups[member]; isGroup {
			v.check("members", fmt.Errorf("%s is a group: list its users instead", member))
		}
	}
}

func (v *validator) certificates(c Certificates) {
	v.optional("certificate", string(c.Certificate), checkPath)
	v.optional("private_key", string(c.PrivateKey), checkPath)
	v.optional("ca", string(c.CA), checkPath)
	v.optional("crl", string(c.CRL), checkPath)
	v.refuse(c.PrivateKey != "" && c.Certificate == "", "certificate",
		"is missing: name the one that goes with private_key")
	v.refuse(c.CRL != "" && c.CA == "", "ca", "is missing: name the authorities whose lists are in crl")
}

func (v *validator) peers(key string, peers secure.Peers) {
	v.refuse(len(peers) > maxAllowed, key, "has over 1000 entries: use a subject with a *")
	for _, p := range peers {
		v.check(key, cmp.Or(names.CheckText(string(p)), p.Check()))
	}
}

func checkPath(path string) error {
	if len(path) > 1024 || strings.ContainsFunc(path, unicode.IsControl) {
		return errors.New("must be one line of at most 1024 bytes")
	}
	return nil
}
