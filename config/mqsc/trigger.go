package mqsc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
)

// A queue's trigger attributes become keys only once they name a program to start. Until then, and always on a
// transmission queue, its MQSC keeps them and they start nothing. That is how the first release stored
// TRIGGER and INITQ, so a queue that it defined behaves as it did.

// triggerAttributes are those attributes, with their keys.
var triggerAttributes = []attribute{
	{name: "TRIGGER", key: "trigger", values: yesNo},
	{name: "TRIGTYPE", key: "trigger_type", values: triggerTypes},
	{name: "TRIGDPTH", key: "trigger_depth", values: triggerDepth},
	{name: "TRIGMPRI", key: "trigger_priority", values: list},
	{name: "TRIGDATA", key: "trigger_data", values: list},
	{name: "INITQ", key: "initiation_queue", values: list},
	{name: "PROCESS", key: "process", values: list},
}

// unset has a key be left out for its default, so that a script that spells that out stores nothing.
func unset(v values, usual, blank string) values {
	return values{
		bare: v.bare,
		in: func(name, value string) (string, error) {
			value, err := v.in(name, value)
			if value == usual {
				value = blank
			}
			return value, err
		},
		out: func(value string) string {
			if value == blank {
				value = usual
			}
			if v.out == nil {
				return value
			}
			return v.out(value)
		},
	}
}

var (
	triggerTypes = unset(words("FIRST=first", "EVERY=every", "DEPTH=depth", "NONE=none"), "first", "")
	triggerDepth = unset(number(deepest), "1", "0")
)

// triggerInterval is in milliseconds. The longest is IBM MQ's default, and 0 is the shortest that the key can say.
var triggerInterval = values{
	bare: true,
	in: func(name, value string) (string, error) {
		value, err := number(deepest).in(name, value)
		switch value {
		case strconv.Itoa(deepest):
			return "0s", err
		case "0":
			return "1ns", err
		}
		return value + "ms", err
	},
	out: func(value string) string {
		d, _ := time.ParseDuration(value)
		if d == 0 {
			return strconv.Itoa(deepest)
		}
		return count(min(d.Milliseconds(), deepest))
	},
}

var namedApplications = words("UNIX=0", "DEF=0", "CICS=1", "MVS=2", "IMS=3", "OS2=4", "DOS=5", "OS400=8", "WINDOWS=9",
	"WINDOWSNT=11", "VMS=12", "NSK=13", "NOTESAGENT=22", "WLM=31")

var applicationTypes = values{
	bare: true,
	in: func(name, value string) (string, error) {
		if numbered, err := number(deepest).in(name, value); err == nil {
			return numbered, nil
		}
		return namedApplications.in(name, value)
	},
	out: func(value string) string {
		word := namedApplications.out(value)
		if meant, _ := namedApplications.in("", word); meant == value {
			return word
		}
		return value
	},
}

// readTrigger gives the attributes what the keys say, if the queue has any of those.
func readTrigger(q config.Queue, all config.Attributes) {
	if q.Triggering == (config.Triggering{}) {
		return
	}
	for _, a := range triggerAttributes {
		all[a.name] = config.Get(q, a.key)[0]
		if a.values.out != nil {
			all[a.name] = a.values.out(all[a.name])
		}
	}
}

// buildTrigger sets the keys, if they are called for, and returns the attributes that they then stand for.
func buildTrigger(q *config.Queue, o object, given config.Attributes) (said []string, err error) {
	extended := func(a attribute) bool { return extends(given, a.key) }
	if o.typ != "QLOCAL" || q.Type != config.Local || q.Usage == config.Transmission {
		if !slices.ContainsFunc(triggerAttributes, extended) { // which the validator refuses
			q.Triggering = config.Triggering{}
		}
		return nil, nil
	}
	all := o.attributes
	startsProgram := all["INITQ"] != "" && (all["PROCESS"] != "" || all["TRIGGER"] == "YES" && !isInternal(q.Name))
	if !startsProgram && q.Triggering == (config.Triggering{}) {
		return nil, nil
	}
	unanswered := q.TriggerUnanswered && given["TRIGGER"] == "" && !extends(given, "trigger")
	var settings []config.Setting
	for _, a := range triggerAttributes {
		said = append(said, a.name)
		if extended(a) {
			continue
		}
		value, err := a.values.in(a.name, all[a.name])
		if err != nil {
			return nil, err
		}
		settings = append(settings, config.Setting{Key: a.key, Values: []string{value}})
	}
	err = cmp.Or(config.Set(q, settings)...)
	q.TriggerUnanswered = unanswered
	return said, err
}

var processReports = map[string]string{
	"DEFINE": "AMQ8010I: Barge process created.",
	"ALTER":  "AMQ8012I: Barge process changed.",
	"DELETE": "AMQ8011I: Barge process deleted.",
}

func (d Draft) putProcess(o object, given config.Attributes, afresh bool) error {
	p := d.Processes[o.name]
	if afresh {
		p = config.Process{Name: o.name}
	}
	p.Source = o.source
	if err := write(&p, o.typ, given); err != nil {
		return err
	}
	return putChecked(d, p)
}

// isTemplate reports whether a process is IBM MQ's own, which is in its dumps and has no program.
func isTemplate(o object) bool {
	return !o.live && strings.HasPrefix(o.name, "SYSTEM.") && o.attributes["APPLICID"] == ""
}
