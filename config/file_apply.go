package config

import (
	"slices"

	"github.com/bargemq/barge/config/internal/registry"
)

// A Question is a REPLACE(prompt) that has met something to replace.
type Question struct {
	Object string `json:"object"` // such as "queue shop:orders"
	Queue  string `json:"queue,omitempty"`
}

// An Outcome is what carrying out a file calls for, besides its change to the catalog.
type Outcome struct {
	Purges    []string // the queues that lose their messages
	Questions []Question
	Warnings  []string
}

func (d directive) question() Question {
	if d.queue.Name == "" {
		return Question{Object: "administrator " + d.grants[0].Who}
	}
	return Question{queueKind + " " + d.queue.Name, d.queue.Name}
}

// CarryOut does what the file says to c, as commands would. What it does not
// mention stays. A REPLACE(prompt) is taken as yes only if its Object is agreed.
func (f *File) CarryOut(c *Catalog, agreed []string) (o Outcome) {
	o.Warnings = slices.Clone(f.Warnings)
	Set(&c.Manager, f.managerSettings) // they have been checked
	put(c.Queues, f.tomlOnly.Queues, func(q *Queue, _ Queue) *Source { return &q.Source })
	put(c.Listeners, f.tomlOnly.Listeners, func(l *Listener, _ Listener) *Source { return &l.Source })
	put(c.Groups, f.tomlOnly.Groups, func(g *Group, _ Group) *Source { return &g.Source })
	put(c.Grants, f.tomlOnly.Grants, func(g *Grant, _ Grant) *Source { return &g.Source })
	put(c.Processes, f.tomlOnly.Processes, func(p *Process, _ Process) *Source { return &p.Source })
	put(c.Subscriptions, f.tomlOnly.Subscriptions, func(s *Subscription, old Subscription) *Source {
		s.keepGroups(old)
		return &s.Source
	})
	put(c.Users, f.tomlOnly.Users, func(u *User, old User) *Source { u.KeepSecrets(old); return &u.Source })
	put(c.Channels, f.tomlOnly.Channels, func(channel *Channel, old Channel) *Source { channel.KeepState(old); return &channel.Source })
	for _, r := range f.registries {
		r.definePeople(c, FromCommand)
		onQueue := c.grantsByQueue()
		for _, d := range r.directives {
			if o.clearWayFor(d, c, onQueue, agreed) {
				d.define(c, FromCommand)
				onQueue[d.queue.Name] = d.grants
			}
		}
	}
	return o
}

func put[T object](into, from Objects[T], adapt func(def *T, old T) *Source) {
	for name, def := range from {
		old := into[name]
		source := adapt(&def, old)
		if *source = FromCommand; old.source() == FromFile {
			*source = FromFile
		}
		into[name] = def
	}
}

func (c *Catalog) grantsByQueue() map[string][]Grant {
	onQueue := map[string][]Grant{}
	for _, g := range c.Grants {
		onQueue[string(g.Queue)] = append(onQueue[string(g.Queue)], g)
	}
	return onQueue
}

// clearWayFor reports whether d is to be carried out, and removes the grants that it replaces.
func (o *Outcome) clearWayFor(d directive, c *Catalog, onQueue map[string][]Grant, agreed []string) bool {
	_, exists := c.Queues[d.queue.Name]
	replaced := onQueue[d.queue.Name]
	if d.queue.Name == "" {
		_, exists = c.Existing(d.grants[0])
		replaced = d.grants
	}
	switch question := d.question(); {
	case !exists:
		return true
	case d.replace == registry.ReplacePrompt && !slices.Contains(agreed, question.Object):
		o.Questions = append(o.Questions, question)
		o.Warnings = append(o.Warnings, warningAt(d.at,
			"%s exists, and is left as it is: it has REPLACE(prompt), and nobody has said yes on a terminal",
			question.Object))
		return false
	case d.replace == registry.ReplaceNo:
		o.Warnings = append(o.Warnings, warningAt(d.at,
			"%s exists, and is left as it is: add REPLACE(yes) to replace it", question.Object))
		return false
	case d.queue.Name != "" && !slices.Contains(o.Purges, d.queue.Name):
		o.Purges = append(o.Purges, d.queue.Name)
	}
	for _, g := range replaced {
		delete(c.Grants, g.key())
	}
	return true
}

// Prompts lists every REPLACE(prompt), for a caller that cannot yet know what exists.
func (f *File) Prompts() (questions []Question) {
	for d := range f.directives {
		if d.replace == registry.ReplacePrompt {
			questions = append(questions, d.question())
		}
	}
	return questions
}

// Dangers warns of each REPLACE(yes) that would delete persistent messages if the file were carried out.
func (f *File) Dangers() (warnings []string) {
	for d := range f.directives {
		if d.replace == registry.ReplaceYes && d.queue.Persistent {
			warnings = append(warnings, warningAt(d.at,
				"REPLACE(yes) deletes the messages on persistent queue %s each time that the file is applied",
				d.queue.Name))
		}
	}
	return warnings
}

// Ignored lists what is not done when the file is only declared.
func (f *File) Ignored() (warnings []string) {
	for d := range f.directives {
		if d.replace != registry.ReplaceNo && d.queue.Name != "" {
			warnings = append(warnings, warningAt(d.at,
				"REPLACE(%s) is ignored in an included file: queue %s is redefined, and keeps its messages",
				d.replace, d.queue.Name))
		}
	}
	return warnings
}

func (f *File) directives(yield func(directive) bool) {
	for _, r := range f.registries {
		for _, d := range r.directives {
			if !yield(d) {
				return
			}
		}
	}
}

// KeepSecrets lets a password that was set by command outlive a file that cannot hold it.
func (u *User) KeepSecrets(old User) {
	if old.PasswordFile == "" || u.PasswordFile != "" {
		u.PasswordHash = old.PasswordHash
	}
}
