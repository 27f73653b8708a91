package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
)

func yesIf(so bool) string { return yesNo.out(strconv.FormatBool(so)) }

// natureOf returns the attributes of a subscription that no command sets.
func natureOf(s config.Subscription) config.Attributes {
	a := config.Attributes{
		"SUB": s.Name, "SUBTYPE": "ADMIN", "SUBUSER": s.User, "DURABLE": yesIf(s.Source != config.Temporary),
	}
	if s.Source == config.Temporary || s.Source == config.Dynamic {
		a["SUBTYPE"] = "API"
	}
	return a
}

func statusOf(s admin.SubscriptionStatus) config.Attributes {
	a := merged(natureOf(s.Subscription), config.Attributes{"TOPICSTR": s.Topic, "NUMMSGS": count(s.Matched)})
	if s.To == "" {
		a["CURDEPTH"], a["IPPROCS"] = count(s.Depth), count(s.Consumers)
	}
	return a
}

// subscriptions answers DISPLAY SUB and DISPLAY SBSTATUS.
func (v View) subscriptions(c command) (rows []row, err error) {
	running, err := v.SubscriptionStatus(c.name)
	found := map[string]config.Attributes{}
	for _, s := range running {
		if c.noun == "SBSTATUS" {
			found[s.Name] = statusOf(s)
		} else if s.Source == config.Temporary { // and so in no catalog
			found[s.Name] = merged(readSubscription(v.Catalog, s.Subscription), natureOf(s.Subscription))
		}
	}
	if c.noun == "SUB" {
		for _, r := range v.objects(c) {
			name := r.attributes["SUB"]
			s, live := v.Subscriptions[name]
			s.Name = name
			if live && c.given["DISTYPE"] != "DEFINED" {
				r.attributes["TOPICSTR"] = s.Topic
			}
			found[name] = merged(r.attributes, natureOf(s))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		a := found[name]
		if among("ALL "+a["DURABLE"], cmp.Or(c.given["DURABLE"], "ALL")) &&
			among("ALL USER "+a["SUBTYPE"], cmp.Or(c.given["SUBTYPE"], "ALL")) {
			rows = append(rows, row{[]string{"SUB"}, a})
		}
	}
	return rows, err
}

// topicStatus answers DISPLAY TPSTATUS.
func (v View) topicStatus(c command) (rows []row, err error) {
	if err := topic.CheckPattern(c.name); err != nil {
		return nil, syntaxError("%v", err)
	}
	typ := cmp.Or(c.given["TYPE"], "TOPIC")
	all, err := v.SubscriptionStatus("*")
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(s admin.SubscriptionStatus) bool { return !topic.Overlap(c.name, s.Topic) })
	if typ == "TOPIC" {
		return v.knownTopics(c.name, all)
	}
	for _, s := range all {
		rows = append(rows, row{[]string{"TOPICSTR", "SUB"}, merged(statusOf(s), config.Attributes{"TYPE": typ})})
	}
	return rows, nil
}

// knownTopics describes those that match a pattern and that an object, a retained message or a subscription names.
func (v View) knownTopics(pattern string, subscriptions []admin.SubscriptionStatus) (rows []row, err error) {
	known := map[string]config.Attributes{}
	note := func(name string, a config.Attributes) {
		if name != "" && topic.Stem(name) == name && topic.Overlap(pattern, name) {
			known[name] = merged(known[name], a)
		}
	}
	var patterns topic.Tree[string]
	for _, s := range subscriptions {
		patterns.Add(s.Topic, s.Name)
		note(s.Topic, nil)
		note(pattern, nil) // if it is one topic, which this subscription then matches
	}
	for _, r := range v.Records.Sorted() {
		if r.Kind == config.TopicRecord {
			note(r.Attributes["TOPICSTR"], config.Attributes{"ADMIN": r.Name})
		}
	}
	retained, err := v.Retained(pattern)
	for _, message := range retained {
		note(message.Topic, config.Attributes{"RETAINED": "YES"})
	}
	var matches []string
	for _, name := range slices.Sorted(maps.Keys(known)) {
		matches = patterns.AppendMatches(matches[:0], name)
		usual := config.Attributes{
			"TOPICSTR": name, "TYPE": "TOPIC", "ADMIN": "", "RETAINED": "NO", "SUBCOUNT": count(len(matches)),
		}
		rows = append(rows, row{[]string{"TOPICSTR"}, merged(usual, known[name])})
	}
	return rows, err
}
