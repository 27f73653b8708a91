package mqsc

import (
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
)

// topicAuthorities is authorities for topics, on which PUT and GET mean nothing.
var topicAuthorities = map[string][]config.Privilege{
	"PUB":    {config.Deliver},
	"SUB":    {config.Fetch},
	"ALLMQI": {config.Deliver, config.Fetch},
	"ALL":    {config.Deliver, config.Fetch},
}

func topicPrivilegesOf(c command, keyword string) (all []config.Privilege) {
	for _, word := range c.given.List(keyword) {
		all = append(all, topicAuthorities[strings.ToUpper(word)]...)
	}
	return all
}

func topicAuthoritiesOf(privileges []config.Privilege) (words []string) {
	for _, word := range []string{"PUB", "SUB"} {
		if slices.Contains(privileges, topicAuthorities[word][0]) {
			words = append(words, word)
		}
	}
	if words == nil {
		return []string{"NONE"}
	}
	return words
}

// setTopicAuthority is setAuthority for OBJTYPE(TOPIC), whose syntax has been checked. It adds to r.
func (d Draft) setTopicAuthority(c command, r Result) (Result, error) {
	added := topicPrivilegesOf(c, "AUTHADD")
	removed := topicPrivilegesOf(c, "AUTHRMV")
	on := config.Pattern(topic.ObjectAddress(c.given["PROFILE"]))
	var grants []config.Grant
	for _, who := range grantees(c) {
		g := config.Grant{Who: who, Queue: on, Privileges: added, Profile: true, Source: d.source}
		err := config.Check(d.Catalog, g)
		switch {
		case len(added) > 0 && isAnonymous(who):
			return r, errAnonymous
		case len(added) > 0 && err != nil:
			return r, unsupported("record for a TOPIC like this: %v", err)
		case err == nil: // or else there is nothing to take away, and so no cause for a lockout
			grants = append(grants, g)
		}
	}
	for _, g := range grants {
		old, _ := d.Existing(g)
		r.warnOfFile(old.Source, "the record for "+g.Who)
		if c.verb == "DELETE" {
			_ = d.Revoke(config.Grant{Who: g.Who, Queue: on}) // if there is none, that is as asked
			continue
		}
		d.Grant(g)
		if len(removed) > 0 {
			_ = d.Revoke(config.Grant{Who: g.Who, Queue: on, Privileges: removed}) // it has just been made
		}
	}
	return r, nil
}
