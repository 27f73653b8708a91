package mqsc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/wire"
)

// A Draft is a catalog that commands may change. A command that fails leaves it as it was.
type Draft struct {
	*config.Catalog
	// Deleting, if set, may refuse to let a queue, a channel or a subscription go.
	Deleting func(kind config.RecordKind, name string, purge bool) error

	source config.Source
}

// sourceFor keeps what the file declares the file's.
func (d Draft) sourceFor(old config.Source) config.Source {
	if old == "" || old.Provisional() {
		return d.source
	}
	return old
}

func (d Draft) record(kind config.RecordKind, name string, attributes config.Attributes) {
	key := config.RecordKey(kind, name)
	d.Put(config.Record{Kind: kind, Name: name, Attributes: attributes, Source: d.sourceFor(d.Records[key].Source)})
}

func (d Draft) erase(kind config.RecordKind, name string) {
	d.Remove(config.Record{Kind: kind, Name: name})
}

var reports = map[config.RecordKind]map[string]string{
	config.QueueRecord:    {"DEFINE": "AMQ8006I: Barge queue created.", "ALTER": "AMQ8008I: Barge queue changed.", "DELETE": "AMQ8007I: Barge queue deleted."},
	config.ChannelRecord:  {"DEFINE": "AMQ8014I: Barge channel created.", "ALTER": "AMQ8016I: Barge channel changed.", "DELETE": "AMQ8015I: Barge channel deleted."},
	config.ListenerRecord: {"DEFINE": "AMQ8626I: Barge listener created.", "ALTER": "AMQ8623I: Barge listener changed.", "DELETE": "AMQ8622I: Barge listener deleted."},
	config.AuthInfoRecord: {"DEFINE": "AMQ8563I: Barge authentication information object created.", "ALTER": "AMQ8567I: Barge authentication information changed.",
		"DELETE": "AMQ8564I: Barge authentication information object deleted."},
	config.ManagerRecord: {"ALTER": "AMQ8005I: Barge queue manager changed."},
	config.ProcessRecord: processReports,
	config.TopicRecord: {
		"DEFINE": "AMQ8690I: Barge topic created.",
		"ALTER":  "AMQ8691I: Barge topic changed.",
		"DELETE": "AMQ8692I: Barge topic deleted.",
	},
	config.SubscriptionRecord: {
		"DEFINE": "AMQ8094I: Barge subscription created.",
		"ALTER":  "AMQ8098I: Barge subscription changed.",
		"DELETE": "AMQ8095I: Barge subscription deleted.",
	},
}

func report(c command, old object, ignored []string) Result {
	r := done(reports[old.kind][c.verb])
	r.Ignored = ignored
	r.warnOfFile(old.source, c.noun+"("+c.name+")")
	return r
}

// warnOfFile is for a command that changes something with a source.
func (r *Result) warnOfFile(source config.Source, what string) {
	if source == config.FromFile {
		r.Warnings = append(r.Warnings, what+" is in barge.toml or a file that it includes, so the next start or reload will undo this")
	}
}

// subjectOf returns the object that a command names, which need not exist, and its type in the command.
func (d Draft) subjectOf(c command) (o object, exists bool, typ string, err error) {
	kind := kindOf(c.noun)
	o, exists = find(d.Catalog, kind, c.name)
	if typ = c.noun; kind == config.ChannelRecord && c.verb != "DEFINE" && exists {
		typ = cmp.Or(c.given["CHLTYPE"], o.typ)
	} else if kind == config.ChannelRecord {
		typ = c.given["CHLTYPE"]
	}
	switch {
	case among(lackedChannels, typ):
		err = unsupported("CHLTYPE(%s)", typ)
	case kind == config.ChannelRecord && !exists && c.verb != "DEFINE" && strings.HasPrefix(c.name, "SYSTEM.DEF."):
		err = unsupported("CHANNEL(%.48s)", c.name)
	case kind == config.AuthInfoRecord && cmp.Or(c.given["AUTHTYPE"], "IDPWOS") != "IDPWOS":
		err = unsupported("AUTHTYPE(%.40s)", c.given["AUTHTYPE"])
	case kind == config.ManagerRecord && c.name != "":
		err = syntaxError("QMGR takes no name")
	case kind == config.SubscriptionRecord && c.name == "":
		err = syntaxError("SUB needs a name: Barge has no SUBID")
	case !among("QMGR SUB", string(kind)) && config.CheckQueueName(c.name) != nil:
		err = syntaxError("%s: %v", c.noun, config.CheckQueueName(c.name))
	case !exists && c.verb != "DEFINE" && kind == config.ChannelRecord:
		err = noChannel(c.name)
	case !exists && c.verb != "DEFINE":
		err = notFound(c.name)
	case kind == config.ChannelRecord && !among(anyChannel, typ):
		err = syntaxError("CHLTYPE is missing or not valid: use one of %s", strings.ReplaceAll(anyChannel, " ", ", "))
	case exists && o.typ != typ && (!o.source.Provisional() || c.verb != "DEFINE"):
		err = wire.Errorf(wire.WrongQueueType, "%s is a %s, not a %s: delete it first, or name its type", c.name, o.typ, typ)
	}
	return o, exists, typ, err
}

// define carries out DEFINE and ALTER.
func (d Draft) define(c command) (Result, error) {
	old, exists, typ, err := d.subjectOf(c)
	if err != nil {
		return Result{}, err
	}
	keywords := "REPLACE NOREPLACE FORCE LIKE"
	if old.kind == config.ChannelRecord {
		keywords += " CHLTYPE"
	}
	given, ignored, err := sift(c, typ, keywords)
	if err != nil {
		return Result{}, err
	}
	if exists && c.verb == "DEFINE" && !c.has("REPLACE") && d.source != config.FromFile && old.source != "" && !old.source.Provisional() {
		return Result{}, wire.Errorf(wire.AlreadyExists, "Object %s already exists: add REPLACE, which keeps any messages, or use ALTER", c.name)
	}
	base, afresh := old.attributes, c.verb == "DEFINE" || c.has("LIKE") || !old.live
	if like := c.given["LIKE"]; like != "" || c.verb == "DEFINE" {
		model, found := find(d.Catalog, old.kind, cmp.Or(like, templates[typ]))
		if !found || model.typ != typ {
			return Result{}, notFound(fmt.Sprintf("%s(%s)", typ, model.name))
		}
		if base = merged(model.attributes, config.Attributes{extension: ""}); like != "" {
			base = whole(d.Catalog, model)
		}
	}
	o := object{old.kind, typ, c.name, merged(base, given), d.sourceFor(old.source), old.live}
	if c.verb == "DEFINE" && (o.source == config.Dynamic || o.source == config.Temporary) {
		o.source = d.source
	}
	if afresh {
		o.attributes[extension] = overlay(base.List(extension), given.List(extension))
		given = o.attributes
	}
	if o.kind == config.ListenerRecord && (c.verb == "DEFINE" || c.has("CONTROL")) && o.attributes["CONTROL"] != "MANUAL" {
		o.live = true
	}
	r := report(c, old, ignored)
	r.Warnings = append(r.Warnings, d.topicWarnings(c, o)...)
	return r, d.put(o, given, afresh)
}

// overlay joins two extensions. A key that both have is the second's, so that a list can be narrowed.
func overlay(base, given []string) string {
	base = slices.DeleteFunc(base, func(old string) bool {
		return slices.ContainsFunc(given, func(item string) bool { return keyOf(item) == keyOf(old) })
	})
	return strings.Join(append(base, given...), "\n")
}

// put stores an object, as one of Barge's own if it has work to do.
func (d Draft) put(o object, given config.Attributes, afresh bool) (err error) {
	switch a := o.attributes; {
	case o.kind == config.ManagerRecord:
		return d.putManager(o, given)
	case o.kind == config.TopicRecord:
		return d.putTopic(o)
	case o.kind == config.SubscriptionRecord && (o.live || o.name != templates["SUB"] || a["TOPICSTR"] != ""):
		err = d.putSubscription(o, given, afresh)
	case o.kind == config.ProcessRecord && !isTemplate(o):
		err = d.putProcess(o, given, afresh)
	case d.awaitsTopic(o):
		return d.suspend(o, given, afresh)
	case o.kind == config.QueueRecord && (o.live || among(holders, o.typ) || a["TARGET"]+a["RQMNAME"] != ""):
		err = d.putQueue(o, given, afresh)
	case among(movers, o.typ) && (o.live || !strings.HasPrefix(o.name, "SYSTEM.DEF.") && !strings.HasPrefix(o.name, "SYSTEM.AUTO.")):
		err = d.putChannel(o, given, afresh)
	case o.kind == config.ListenerRecord && o.live:
		err = d.putListener(o, given, afresh)
	default:
		if keyword := typeKeyword(o.kind); keyword != "" {
			a[keyword] = o.typ
		}
		r := config.Record{Attributes: a}
		r.KeepState(d.Records[config.RecordKey(o.kind, o.name)])
		d.record(o.kind, o.name, r.Attributes)
		return nil
	}
	if err == nil {
		d.erase(o.kind, o.name)
	}
	return err
}

func (d Draft) putManager(o object, given config.Attributes) error {
	m := d.Manager
	if err := write(&m, o.typ, given); err != nil {
		return err
	}
	named := m
	named.Name = config.DefaultManagerName // a file need not name it
	if err := config.Check(d.Catalog, named); err != nil {
		return err
	}
	if d.Manager = m; keep(o) == nil {
		d.erase(o.kind, "")
	} else {
		d.record(o.kind, "", merged(config.Attributes{"CONNAUTH": config.DefaultAuthInfo}, keep(o)))
	}
	return nil
}

func (d Draft) putQueue(o object, given config.Attributes, afresh bool) error {
	old := d.Queues[o.name]
	q := old
	if q.Source = o.source; afresh {
		q = newQueue(o)
	}
	q, err := buildQueue(d.Catalog, q, o, given)
	if err = cmp.Or(err, config.Check(d.Catalog, q)); err != nil {
		return err
	}
	d.Put(q)
	if old.MQSC["TRIGGER"] == q.MQSC["TRIGGER"] {
		return nil
	}
	for _, c := range d.Channels {
		if c.Type == config.Sender && c.Serves() == q.Name && c.Address != "" {
			trigger(&c, q.MQSC["TRIGGER"] != "")
			d.Put(c)
		}
	}
	return nil
}

func (d Draft) putChannel(o object, given config.Attributes, afresh bool) error {
	if a := o.attributes; among(senders, o.typ) && a["XMITQ"] == "" || among("SDR RQSTR", o.typ) && a["CONNAME"] == "" {
		return syntaxError("a %s needs %s: add it", o.typ, map[string]string{"SDR": "CONNAME and XMITQ", "SVR": "XMITQ", "RQSTR": "CONNAME"}[o.typ])
	}
	old := d.Channels[o.name]
	c := old
	if c.Source = o.source; afresh {
		c = newChannel(o)
	}
	c, err := buildChannel(d.Catalog, c, o, given)
	if err = cmp.Or(err, config.Check(d.Catalog, c)); err == nil {
		c.KeepState(old)
		d.Put(c)
	}
	return err
}

func (d Draft) putListener(o object, given config.Attributes, afresh bool) error {
	l := d.Listeners[o.name]
	if afresh {
		l = newListener(o)
	}
	l, err := buildListener(l, o, given)
	if err = cmp.Or(err, config.Check(d.Catalog, l)); err == nil {
		d.Put(l)
	}
	return err
}

func (d Draft) delete(c command) (Result, error) {
	o, _, _, err := d.subjectOf(c)
	if err = cmp.Or(err, c.only("PURGE NOPURGE AUTHREC CHLTABLE CHLTYPE IGNSTATE CMDSCOPE QSGDISP")); err != nil {
		if failed(err).isNotFound() && c.given["IGNSTATE"] == "YES" {
			return report(c, o, nil), nil
		}
		return Result{}, err
	}
	if o.live && !among("LISTENER PROCESS", string(o.kind)) && d.Deleting != nil {
		if err := d.Deleting(o.kind, o.name, c.has("PURGE")); err != nil {
			return Result{}, err
		}
	}
	if o.kind == config.TopicRecord {
		d.suspendAliases(o.name)
	}
	d.erase(o.kind, o.name)
	switch o.kind {
	case config.QueueRecord:
		d.Remove(config.Queue{Name: o.name})
		d.deleteProfiles(c, o.name)
	case config.TopicRecord:
		d.deleteProfiles(c, topic.ObjectAddress(o.name))
	case config.SubscriptionRecord:
		d.Remove(config.Subscription{Name: o.name})
	case config.ProcessRecord:
		d.Remove(config.Process{Name: o.name})
	case config.ChannelRecord:
		d.Remove(config.Channel{Name: o.name})
	case config.ListenerRecord:
		d.Remove(config.Listener{Name: o.name})
	}
	return report(c, o, nil), nil
}

// deleteProfiles is for the records that spell out the name of what a command deletes.
func (d Draft) deleteProfiles(c command, address string) {
	for _, g := range d.GrantsOn(address) {
		if g.Profile && c.given["AUTHREC"] != "NO" {
			d.Remove(g)
		}
	}
}

// switchListener carries out START and STOP. One that is redundant succeeds.
func (d Draft) switchListener(c command) (Result, error) {
	o, exists := find(d.Catalog, config.ListenerRecord, cmp.Or(c.name, templates["LISTENER"]))
	if !exists {
		return Result{}, notFound(c.name)
	}
	err := c.only("IGNSTATE")
	switch {
	case err != nil:
	case c.verb == "START" && !o.live:
		o.live, o.source = true, d.sourceFor(o.source)
		err = d.put(o, o.attributes, true)
	case c.verb == "STOP" && o.live:
		d.Put(config.Record{Kind: o.kind, Name: o.name, Attributes: whole(d.Catalog, o), Source: o.source})
		d.Remove(config.Listener{Name: o.name})
	}
	if c.verb == "STOP" {
		r := done("AMQ8706I: Request to stop Barge listener accepted.")
		if o.live {
			r.warnOfFile(o.source, "LISTENER("+o.name+")")
		}
		return r, err
	}
	return done("AMQ8021I: Request to start Barge listener accepted."), err
}

// defineOwn defines a user, a group or a grant.
func (d Draft) defineOwn(c command) (Result, error) {
	given, _, err := sift(c, c.noun, "REPLACE")
	r := done(authoritySet)
	switch {
	case err != nil:
	case c.noun == "USER":
		old := d.Users[c.name]
		u := config.User{Name: c.name, Source: d.sourceFor(old.Source)}
		r.warnOfFile(old.Source, "that user")
		if err = write(&u, c.noun, given); err == nil {
			u.KeepSecrets(old)
			err = putChecked(d, u)
		}
	case c.noun == "GROUP":
		g := config.Group{Name: c.name, Source: d.sourceFor(d.Groups[c.name].Source)}
		r.warnOfFile(d.Groups[c.name].Source, "that group")
		if err = write(&g, c.noun, given); err == nil {
			err = putChecked(d, g)
		}
	default:
		g := config.Grant{Who: c.name, Source: d.source}
		if err = write(&g, c.noun, given); err == nil {
			if err = config.Check(d.Catalog, g); err == nil {
				d.Grant(g)
			}
		}
	}
	return r, err
}

func putChecked[T config.Named](d Draft, def T) error {
	err := config.Check(d.Catalog, def)
	if err == nil {
		d.Put(def)
	}
	return err
}
