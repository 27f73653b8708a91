package mqsc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
)

// Dump is config.Catalog.Dump, for MQSC too. Listeners come last, after all that restricts them.
func Dump(catalog *config.Catalog, format config.Format) (text string, omissions []string) {
	if format != config.MQSC {
		return catalog.Dump(format)
	}
	var d dumper
	d.Catalog, omissions = catalog.Dumpable()
	for _, c := range d.Channels.Sorted() {
		if c.Invitation != nil && c.Invitation.UsedBy == "" {
			omissions = append(omissions, fmt.Sprintf("the open invitation on channel %s: run `barge invite` again", c.Name))
		}
	}
	omissions = append(omissions, fitSubscriptions(d.Catalog)...)
	for _, omission := range omissions {
		d.write("* Left out: %s\n", omission)
	}
	d.objects(config.TopicRecord)
	d.objects(config.ProcessRecord)
	d.objects(config.QueueRecord)
	manager, _ := find(d.Catalog, config.ManagerRecord, "")
	d.command("ALTER QMGR", manager.typ, whole(d.Catalog, manager))
	d.objects(config.AuthInfoRecord)
	d.people()
	d.rules()
	d.objects(config.ChannelRecord)
	d.objects(config.SubscriptionRecord)
	d.objects(config.ListenerRecord)
	d.writeLockouts() // after the commands that would lift them
	return d.String(), omissions
}

type dumper struct {
	*config.Catalog
	strings.Builder
}

func (d *dumper) write(format string, args ...any) { fmt.Fprintf(&d.Builder, format, args...) }

func quoteAll(items []string) string {
	if len(items) == 0 {
		return quote("")
	}
	for i, item := range items {
		items[i] = quote(item)
	}
	return strings.Join(items, ", ")
}

// command writes the attributes that a type honours, and any last words.
func (d *dumper) command(head, typ string, attributes config.Attributes, last ...string) {
	parts := []string{head}
	for _, a := range attributesOf(typ) {
		switch value, has := attributes[a.name]; {
		case !has || a.name == extension && value == "":
		case among(flags, a.name):
			parts = append(parts, flagWord(a.name, value))
		case a.values.bare:
			parts = append(parts, a.name+"("+strings.ReplaceAll(value, "\n", ",")+")")
		default:
			parts = append(parts, a.name+"("+quoteAll(attributes.List(a.name))+")")
		}
	}
	d.WriteString(strings.Join(append(parts, last...), " +\n   ") + "\n")
}

func (d *dumper) objects(kind config.RecordKind) {
	for _, name := range names(d.Catalog, kind, "*") {
		o, exists := find(d.Catalog, kind, name)
		if !exists || o.source == "" || o.source == config.Presumed {
			continue
		}
		all, subject := whole(d.Catalog, o), o.typ+"("+quote(name)+")"
		if kind == config.ChannelRecord {
			subject = "CHANNEL(" + quote(name) + ")"
			d.command("DEFINE "+subject+" CHLTYPE("+o.typ+")", o.typ, all, "REPLACE")
		} else {
			d.command("DEFINE "+subject, o.typ, all, "REPLACE")
		}
		switch manual := all["CONTROL"] == "MANUAL"; {
		case kind == config.ListenerRecord && o.live && manual:
			d.command("START "+subject, "", nil)
		case kind == config.ListenerRecord && !o.live && !manual, kind == config.ChannelRecord && (d.Channels[name].Stopped() || all["STATUS"] != ""):
			d.command("STOP "+subject, "", nil)
		}
	}
}

func defineOwn[T config.Definition](d *dumper, typ, name string, def, named T) {
	d.command("DEFINE "+typ+"("+quote(name)+")", typ, config.Attributes{extension: extras(def, nil, func(given config.Attributes) (T, error) {
		built := named
		err := write(&built, typ, given)
		return built, err
	})})
}

func (d *dumper) people() {
	for _, u := range d.Users.Sorted() {
		defineOwn(d, "USER", u.Name, u, config.User{Name: u.Name})
	}
	for _, g := range d.Groups.Sorted() {
		defineOwn(d, "GROUP", g.Name, g, config.Group{Name: g.Name})
	}
	for _, g := range d.Grants.Sorted() {
		r := recordOf(g)
		if r.exact && g.Profile && g.Who != config.Anonymous {
			d.write("SET AUTHREC PROFILE(%s) OBJTYPE(%s) PRINCIPAL(%s) AUTHADD(%s)\n",
				quote(r.profile), r.objectType, quote(g.Who), strings.Join(r.words, ","))
		} else {
			defineOwn(d, "GRANT", g.Who, g, config.Grant{Who: g.Who})
		}
	}
}

func (d *dumper) rules() {
	for _, r := range d.Records.Sorted() {
		switch a := r.Attributes; r.Kind {
		case config.RuleRecord:
			d.command("SET CHLAUTH("+quote(a["PROFILE"])+") TYPE("+a["TYPE"]+")", "CHLAUTH", a, "ACTION(REPLACE)")
		case config.DisplayRecord:
			d.write("SET AUTHREC PROFILE(%s) OBJTYPE(%s) PRINCIPAL(%s) AUTHADD(%s)\n",
				quote(a["PROFILE"]), a["OBJTYPE"], quote(a["ENTITY"]), a["AUTHLIST"])
		case config.BarRecord:
			d.write("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL(%s) AUTHRMV(CONNECT)\n", quote(r.Name))
		}
	}
}

func (d *dumper) writeLockouts() {
	for _, r := range d.Records.Sorted() {
		if r.Kind != config.LockoutRecord {
			continue
		}
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(r.Attributes)) {
			parts = append(parts, name+"("+quoteAll(r.Attributes.List(name))+")")
		}
		d.command("DEFINE LOCKOUT("+quote(r.Name)+")", "", nil, parts...)
	}
}
