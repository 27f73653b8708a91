package mqsc

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// A SUB is one of Barge's subscriptions. TOPICOBJ and TOPICSTR together make its topic, and DESTCLAS, DEST and
// DESTQMGR its to. As in IBM MQ, the topic object is looked up once, and the subscription outlives it.

// readSubscription goes by the keys, which other commands may have changed. TOPICSTR is what follows the TOPICOBJ.
func readSubscription(c *config.Catalog, s config.Subscription) config.Attributes {
	all := read(s, nil, "SUB")
	all["TOPICSTR"] = s.Topic
	root, exists := topicString(c, s.MQSC["TOPICOBJ"])
	rest := s.Topic
	if root != "" {
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, root), "/")
	}
	if exists && joinTopics(root, rest) == s.Topic {
		all["TOPICOBJ"], all["TOPICSTR"] = s.MQSC["TOPICOBJ"], rest
	}
	all["DEST"], all["DESTQMGR"], _ = strings.Cut(s.Address(), "@")
	if s.To == "" {
		all["DESTCLAS"] = "MANAGED"
	}
	return all
}

func buildSubscription(
	c *config.Catalog, s config.Subscription, o object, given config.Attributes,
) (config.Subscription, error) {
	a := o.attributes
	root, exists := topicString(c, a["TOPICOBJ"])
	if !exists && a["TOPICOBJ"] != "" {
		return s, notFound("TOPIC(" + a["TOPICOBJ"] + ")")
	}
	s.Topic = joinTopics(root, a["TOPICSTR"])
	s.MQSC = keep(o, "TOPICSTR", "DESTCLAS", "DEST", "DESTQMGR")
	switch {
	case a["DESTCLAS"] == "MANAGED":
		s.To = ""
	case a["DESTQMGR"] == "" || a["DESTQMGR"] == c.Manager.Name:
		s.To = a["DEST"]
	case a["DEST"] == topic.Relay:
		s.To = "@" + a["DESTQMGR"]
	default:
		s.To = a["DEST"] + "@" + a["DESTQMGR"]
	}
	err := write(&s, o.typ, given)
	return s, err
}

func subscriptionExtras(c *config.Catalog, o object, all config.Attributes) string {
	return extras(c.Subscriptions[o.name], all, func(given config.Attributes) (config.Subscription, error) {
		return buildSubscription(c, config.Subscription{Name: o.name}, o, given)
	})
}

func (d Draft) putSubscription(o object, given config.Attributes, afresh bool) error {
	a := o.attributes
	managed := a["DESTCLAS"] == "MANAGED"
	switch {
	case a["TOPICSTR"]+a["TOPICOBJ"] == "" && !extends(given, "topic"):
		return syntaxError("a SUB needs a TOPICSTR or a TOPICOBJ: add one")
	case !managed && a["DEST"] == "" && !extends(given, "to"):
		return syntaxError("a SUB needs a DEST, or DESTCLAS(MANAGED) to hold its own messages: add one")
	case managed && given["DEST"] != "" && !strings.HasPrefix(given["DEST"], "SYSTEM.MANAGED."): // as dumps have
		return syntaxError("a SUB with DESTCLAS(MANAGED) has no DEST: give DEST(' '), or DESTCLAS(PROVIDED)")
	}
	s := d.Subscriptions[o.name]
	if afresh {
		s = config.Subscription{Name: o.name}
	}
	s.Source = o.source
	s, err := buildSubscription(d.Catalog, s, o, given)
	if err == nil {
		err = cmp.Or(config.Check(d.Catalog, s), d.checkDestination(s.To))
	}
	if err == nil {
		d.Put(s)
	}
	return err
}

// checkDestination is ahead of the check of the whole catalog, so that in an included file these stop no start.
func (d Draft) checkDestination(to string) error {
	if config.CheckQueueName(to) != nil { // so it names none, or is at another manager
		return nil
	}
	if d.Queues[to].Name == "" {
		d.Presume() // since an earlier command may have named it
	}
	q, defined := d.Queues[to]
	_, isTopic := topic.In(q.Target)
	switch {
	case !defined:
		return notFound("DEST(" + to + ")")
	case q.Type == config.Model || q.Usage == config.Transmission || q.NamesManager() || q.IsDynamic() || isTopic:
		return wire.Errorf(wire.WrongQueueType, "DEST(%s) is a model, a dynamic queue, a topic's alias, "+
			"or the way to another manager: name another queue", to)
	}
	return nil
}

// fitSubscriptions makes those of a dump fit for MQSC, and lists what that loses.
func fitSubscriptions(c *config.Catalog) (omissions []string) {
	for _, s := range c.Subscriptions.Sorted() {
		where, fits := onOneLine(s.Where)
		if !fits {
			c.Remove(s)
			omissions = append(omissions, fmt.Sprintf("subscription %s, whose selector quotes a control character: "+
				"use --format toml", s.Name))
			continue
		}
		s.Where = where
		c.Put(s)
		if s.Source == config.Dynamic {
			omissions = append(omissions, fmt.Sprintf("that a program made subscription %s: "+
				"it is written as an administrator's", s.Name))
		}
	}
	return omissions
}

// onOneLine puts blanks for a selector's line ends and tabs, and reports whether that leaves its meaning.
func onOneLine(selector string) (line string, fits bool) {
	fits = true
	var open rune // the quote, while within one
	line = strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r):
			fits = fits && open == 0
			return ' '
		case r == open:
			open = 0
		case open == 0 && (r == '\'' || r == '"'):
			open = r
		}
		return r
	}, selector)
	return strings.TrimSpace(line), fits
}
