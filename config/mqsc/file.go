package mqsc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
)

// ReadFile is config.ReadFile, with what the scripts among the files declare. They
// are declarative: DEFINE replaces, and nothing is done to messages or links. A
// command that is wrong is a problem, and one that is unsupported only a warning.
func ReadFile(path string, format config.Format) (*config.File, error) {
	f, err := config.ReadFile(path, format)
	if err != nil {
		return nil, err
	}
	return withScripts(f)
}

// Parse is ReadFile for the Texts of a file that has been read at another machine.
func Parse(texts []config.Text) (*config.File, error) {
	f, err := config.Parse(texts)
	if err != nil {
		return nil, err
	}
	return withScripts(f)
}

func withScripts(f *config.File) (*config.File, error) {
	var problems config.Problems
	var native *config.Catalog // what the other formats declare
	for _, script := range f.Texts {
		if script.Format != config.MQSC {
			continue
		}
		statements, err := Split(script)
		if err != nil {
			return nil, err
		}
		if native == nil {
			native = f.Catalog.Clone()
		}
		problems = append(problems, declare(f, native, script.Path, statements)...)
	}
	if native != nil {
		f.Warnings = append(f.Warnings, waitingAliases(f.Catalog)...)
	}
	if problems != nil {
		return nil, problems
	}
	return f, nil
}

func declare(f *config.File, native *config.Catalog, path string, statements []Statement) (problems config.Problems) {
	d, ignored := Draft{Catalog: f.Catalog, source: config.FromFile}, map[string]bool{}
	for i, statement := range statements {
		s := plan(i, statement)
		at := config.Problem{Path: path, Line: s.Line, Column: 1}
		warn := func(format string, args ...any) {
			at.Text = fmt.Sprintf(format, args...)
			f.Warnings = append(f.Warnings, at.String())
		}
		if slices.Contains([]string{s.name, s.given["DEST"]}, config.DeadLetterQueue) {
			d.Imply() // since a file does not have that until it is applied
		}
		o, _ := find(d.Catalog, kindOf(s.noun), s.name)
		switch {
		case s.err == nil && o.typ == "SVRCONN" && among("START STOP", s.verb) && !s.namesInstances():
			// A START undoes only the file's own STOP.
			d.switchClients(o, s.verb == "STOP" && s.given["STATUS"] != "INACTIVE")
			continue
		case s.err == nil && (s.edit == nil || s.verb == "DELETE" && among(anyQueue+" SUB", s.noun)):
			if len(f.Texts) > 1 { // or it is being checked, for apply
				warn("%s %s is ignored in an included file, which only declares", s.verb, s.noun)
			}
			continue
		}
		r := d.carryOut(s)
		for _, name := range r.Ignored {
			ignored[name] = true
		}
		if keys := replacedKeys(native, d.Catalog, s); r.Outcome == Applied && len(keys) > 0 {
			warn("DEFINE %s(%s) replaces the one in barge.toml or another included file, and so changes its %s: "+
				"define it in one place, or use ALTER", s.noun, s.name, strings.Join(keys, ", "))
		}
		switch {
		case r.Outcome == Applied && among("DEFINE ALTER START", s.verb):
			f.Place(kindOf(s.noun), s.name, path, s.Line)
		case r.Outcome == Applied:
		case r.Outcome == Unsupported || r.isNotFound() || strings.HasPrefix(s.Text, "#") || s.isNew():
			warn("%s", strings.Join(append([]string{r.Text}, r.Warnings...), "; "))
		default:
			at.Text = r.Text
			problems = append(problems, at)
		}
	}
	d.resumeAliases()
	if d.Presume(); len(ignored) > 0 {
		f.Warnings = append(f.Warnings, path+": "+IgnoredSummary(ignored))
	}
	return problems
}

// isNew reports whether the first release passed over the command, so that it must not now stop a start.
func (c command) isNew() bool {
	return among(pubSub, c.noun) || c.given["TARGTYPE"] == "TOPIC" || c.noun == "PROCESS"
}

// replacedKeys returns the keys in which a DEFINE has left an object unlike the native one of that name.
func replacedKeys(native, now *config.Catalog, s step) []string {
	if s.verb != "DEFINE" {
		return nil
	}
	switch kindOf(s.noun) {
	case config.QueueRecord:
		return changedKeys(native.Queues, now.Queues, s.name)
	case config.ChannelRecord:
		return changedKeys(native.Channels, now.Channels, s.name)
	case config.ListenerRecord:
		return changedKeys(native.Listeners, now.Listeners, s.name)
	case config.SubscriptionRecord:
		return changedKeys(native.Subscriptions, now.Subscriptions, s.name)
	case config.ProcessRecord:
		return changedKeys(native.Processes, now.Processes, s.name)
	case "USER":
		return changedKeys(native.Users, now.Users, s.name)
	case "GROUP":
		return changedKeys(native.Groups, now.Groups, s.name)
	}
	return nil
}

func changedKeys[T config.Named](before, after config.Objects[T], name string) (keys []string) {
	old, existed := before[name]
	if !existed {
		return nil
	}
	for _, setting := range config.Settings(after[name], old) {
		keys = append(keys, setting.Key)
	}
	return keys
}

// IgnoredSummary tells of the names in Results' Ignored.
func IgnoredSummary(names map[string]bool) string {
	return "accepted, and without meaning in Barge: " + strings.Join(slices.Sorted(maps.Keys(names)), ", ")
}

func waitingAliases(c *config.Catalog) (warnings []string) {
	for _, r := range c.Records.Sorted() {
		if name := topicObjectOf(r.Attributes); name != "" {
			warnings = append(warnings, fmt.Sprintf("QALIAS(%s) takes no puts, since the files do not define "+
				"TOPIC(%s) with a TOPICSTR", r.Name, name))
		}
	}
	return warnings
}
