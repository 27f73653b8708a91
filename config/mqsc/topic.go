package mqsc

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
)

// Barge's topics need no definition. A topic object is only a record that gives one a name, by which
// a SUB, a QALIAS or an AUTHREC can refer to it.

// topicString returns the topic that an object names, which is empty for the root.
func topicString(c *config.Catalog, name string) (root string, exists bool) {
	o, exists := find(c, config.TopicRecord, name)
	return o.attributes["TOPICSTR"], exists
}

// joinTopics puts a slash between the two even if either has one there, as IBM MQ does.
func joinTopics(root, rest string) string {
	if root == "" || rest == "" {
		return root + rest
	}
	return root + "/" + rest
}

func (d Draft) putTopic(o object) error {
	root := o.attributes["TOPICSTR"]
	former, exists := topicString(d.Catalog, o.name)
	switch {
	case exists && root != former:
		return config.Problems{{Text: fmt.Sprintf("TOPIC(%s) has TOPICSTR(%.100s), which cannot change, since its "+
			"authority would move too: give that, or delete the object first", o.name, quote(former))}}
	case root == "" && !strings.HasPrefix(o.name, "SYSTEM."):
		return syntaxError("a TOPIC needs a TOPICSTR: add one such as TOPICSTR('prices')")
	case root == "":
	case topic.Stem(root) != root:
		return unsupported("+ or # in the TOPICSTR of a TOPIC, which covers all that is below it: leave that out")
	default:
		if err := topic.CheckPattern(root); err != nil {
			return config.Problems{{Text: "TOPICSTR: " + err.Error()}}
		}
	}
	d.record(o.kind, o.name, o.attributes)
	return nil
}

// topicObjectOf returns the object that an alias's attributes name, or "" if they name a queue or spell out a topic.
func topicObjectOf(a config.Attributes) string {
	_, speltOut := topic.In(a["TARGET"])
	if speltOut || a["TARGTYPE"] != "TOPIC" {
		return ""
	}
	return a["TARGET"]
}

// targetFor returns the address of an object's topic, or "" if there is none to which one could publish.
func targetFor(c *config.Catalog, name string) string {
	root, _ := topicString(c, name)
	if topic.Check(root) != nil {
		return ""
	}
	return topic.Address(root)
}

// readTarget names the topic object only while that is where the alias leads.
func readTarget(c *config.Catalog, q config.Queue, all config.Attributes) {
	if _, isTopic := topic.In(q.Target); !isTopic {
		return
	}
	all["TARGTYPE"] = "TOPIC"
	if name := q.MQSC["TARGET"]; targetFor(c, name) == q.Target {
		all["TARGET"] = name
	}
}

// awaitsTopic reports whether o is an alias for a topic object that leads nowhere. It is a record until that does.
func (d Draft) awaitsTopic(o object) bool {
	name := topicObjectOf(o.attributes)
	return name != "" && targetFor(d.Catalog, name) == ""
}

// suspend makes a record of an alias that awaits its topic.
func (d Draft) suspend(o object, given config.Attributes, afresh bool) error {
	a := merged(o.attributes)
	if o.live && !afresh {
		former, _ := find(d.Catalog, o.kind, o.name)
		a[extension] = overlay(whole(d.Catalog, former).List(extension), given.List(extension))
	}
	// It is checked now, since no command would be there to fail later.
	q, err := buildQueue(d.Catalog, newQueue(o), o, a)
	q.Target = a["TARGET"]
	if err = cmp.Or(err, config.Check(d.Catalog, q)); err != nil {
		return err
	}
	d.shelve(o, a)
	return nil
}

// resumeAliases is for the end of a run of commands that defines topics. IBM MQ's dumps define the aliases first.
func (d Draft) resumeAliases() {
	for _, r := range d.Records {
		name := topicObjectOf(r.Attributes)
		if name != "" && targetFor(d.Catalog, name) != "" && d.Queues[r.Name].Name == "" {
			o, _ := find(d.Catalog, r.Kind, r.Name)
			_ = d.put(o, o.attributes, true) // suspend has checked it
		}
	}
}

// suspendAliases is for a topic object that is about to go.
func (d Draft) suspendAliases(topicObject string) {
	target := targetFor(d.Catalog, topicObject)
	for name, q := range d.Queues {
		if q.Target == target && q.MQSC["TARGET"] == topicObject {
			o, _ := find(d.Catalog, config.QueueRecord, name)
			d.shelve(o, whole(d.Catalog, o))
		}
	}
}

func (d Draft) shelve(alias object, all config.Attributes) {
	all = merged(all, config.Attributes{"TYPE": alias.typ})
	d.Remove(config.Queue{Name: alias.name})
	d.Put(config.Record{Kind: alias.kind, Name: alias.name, Attributes: all, Source: alias.source})
}

// topicWarnings says what a DEFINE or an ALTER has accepted, and will not do as its author may expect.
func (d Draft) topicWarnings(c command, o object) (warnings []string) {
	if d.awaitsTopic(o) {
		warnings = append(warnings, fmt.Sprintf("QALIAS(%s) takes no puts until TOPIC(%.48s) is defined, "+
			"with a TOPICSTR", o.name, o.attributes["TARGET"]))
	}
	if strings.EqualFold(c.given["PMSGDLV"], "ALLAVAIL") {
		warnings = append(warnings, "in Barge each subscription says whether it refuses publishers when it is full: "+
			"for PMSGDLV(ALLAVAIL), give a SUB with a DEST BARGE('if_full=skip')")
	}
	return warnings
}

// checkClearing is for CLEAR TOPICSTR.
func checkClearing(c command) error {
	err := topic.Check(c.name)
	switch {
	case err != nil:
		return syntaxError("%v", err)
	case cmp.Or(c.given["CLTRTYPE"], "RETAINED") != "RETAINED":
		return syntaxError("only what is retained can be cleared: write CLTRTYPE(RETAINED)")
	case cmp.Or(c.given["SCOPE"], "LOCAL") != "LOCAL":
		return unsupported("SCOPE(%.40s): clear the topic at each manager", c.given["SCOPE"])
	}
	return nil
}
