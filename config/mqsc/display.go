package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/ipc/admin"
)

// A View is a manager's definitions and state.
type View struct {
	*config.Catalog
	Queue    func(name string) (admin.QueueStatus, error)
	Channels func() []admin.ChannelStatus
	// SubscriptionStatus returns in order those that fit a generic name, temporary ones included.
	SubscriptionStatus func(name string) ([]admin.SubscriptionStatus, error)
	// Retained returns the messages whose topics match a pattern.
	Retained func(pattern string) ([]admin.Retained, error)
}

// A row is what can be shown of one object. Its heads are shown always.
type row struct {
	heads      []string
	attributes config.Attributes
}

var headings = map[string]string{
	"QUEUE": "AMQ8409I: Display Queue details.", "CHANNEL": "AMQ8414I: Display Channel details.", "QMGR": "AMQ8408I: Display Queue Manager details.",
	"LISTENER": "AMQ8630I: Display listener information details.", "AUTHINFO": "AMQ8566I: Display authentication information details.",
	"CHLAUTH": "AMQ8878I: Display channel authentication record details.", "AUTHREC": "AMQ8864I: Display authority record details.",
	"LOCKOUT": "AMQ8864I: Display lockout details.", "CHSTATUS": "AMQ8417I: Display Channel Status details.", "QSTATUS": "AMQ8450I: Display queue status details.",
	"LSSTATUS": "AMQ8631I: Display listener status details.", "QMSTATUS": "AMQ8705I: Display Queue Manager Status Details.",
	"TOPIC": "AMQ8633I: Display topic details.", "TPSTATUS": "AMQ8754I: Display topic status details.",
	"SUB": "AMQ8096I: Barge subscription inquired.", "SBSTATUS": "AMQ8099I: Barge subscription status inquired.",
}

func (r runner) display(s step) {
	rows, err := r.rows(s.command)
	shown := 0
	for _, row := range rows {
		var wanted bool
		if wanted, err = row.passes(s.command); wanted {
			result := done(headings[string(kindOf(s.noun))])
			result.Shown, shown = row.show(s.command), shown+1
			r.answer(s, result)
		}
	}
	switch {
	case shown > 0:
	case err != nil:
		r.answer(s, failed(err))
	case s.noun == "CHSTATUS":
		r.answer(s, failed(failure{Failed, "AMQ8420I", "Channel Status not found."}))
	case len(rows) > 0 || s.name == "" || s.name == "*":
		r.answer(s, failed(failure{Failed, "AMQ8147E", "Object not found: none fits the command"}))
	default:
		r.answer(s, failed(notFound(s.name)))
	}
}

func (r runner) rows(c command) (rows []row, err error) {
	switch {
	case among("SECURITY TOPICSTR", c.noun):
		return nil, unsupported("DISPLAY %s", c.noun)
	case c.name == "" && !among("QMGR QMSTATUS AUTHREC", c.noun):
		return nil, syntaxError("DISPLAY %s needs a name: write %[1]s(*) for all", c.noun)
	case c.given["MATCH"] == "RUNCHECK":
		return nil, unsupported("MATCH(RUNCHECK)")
	case c.given["TYPE"] == "HANDLE":
		return nil, unsupported("TYPE(HANDLE)")
	}
	var processes []admin.Process
	if among("LSSTATUS CHSTATUS", c.noun) {
		if processes, err = r.Processes(); err != nil {
			return nil, err
		}
	}
	r.View(func(v View) {
		switch c.noun {
		case "CHSTATUS":
			rows = v.channelStatus(c.name)
		case "LSSTATUS":
			rows = v.listenerStatus(c.name, processes)
		case "QMGR", "QMSTATUS":
			o, _ := find(v.Catalog, config.ManagerRecord, "")
			rows = []row{{[]string{"QMNAME"}, merged(whole(v.Catalog, o), config.Attributes{"QMNAME": v.Manager.Name, "PLATFORM": "UNIX", "MAXPRTY": "9"})}}
			if c.noun == "QMSTATUS" {
				rows = []row{{[]string{"QMNAME", "STATUS"}, config.Attributes{"QMNAME": v.Manager.Name, "STATUS": "RUNNING"}}}
			}
		case "CHLAUTH", "LOCKOUT":
			rows = v.records(c)
		case "AUTHREC":
			rows = v.authorities(c)
		case "SUB", "SBSTATUS":
			rows, err = v.subscriptions(c)
		case "TPSTATUS":
			rows, err = v.topicStatus(c)
		default:
			rows = v.objects(c)
		}
	})
	return rows, err
}

// names lists the objects of a kind that fit a pattern.
func names(c *config.Catalog, kind config.RecordKind, pattern string) (all []string) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	all = slices.Concat(slices.Collect(maps.Keys(c.Queues)), slices.Collect(maps.Keys(c.Channels)), slices.Collect(maps.Keys(c.Listeners)), slices.Collect(maps.Keys(builtIn)))
	if kind == config.SubscriptionRecord {
		all = slices.AppendSeq(all, maps.Keys(c.Subscriptions))
	}
	for _, r := range c.Records {
		if r.Kind == kind {
			all = append(all, r.Name)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return !config.Generic(pattern, name) })
}

func (v View) objects(c command) (rows []row) {
	kind := kindOf(strings.Replace(c.noun, "QSTATUS", "QUEUE", 1))
	for _, name := range names(v.Catalog, kind, c.name) {
		o, exists := find(v.Catalog, kind, name)
		if !exists || among(anyQueue, c.noun) && o.typ != c.noun || c.noun == "QSTATUS" && o.typ != "QLOCAL" {
			continue
		}
		if c.has("ALL") || c.has(extension) || name == c.name { // which is too dear for a plain list
			o.attributes = whole(v.Catalog, o)
		}
		r := row{[]string{string(kind)}, merged(o.attributes, config.Attributes{string(kind): name})}
		if keyword := typeKeyword(kind); keyword != "" {
			r.heads, r.attributes[keyword] = append(r.heads, keyword), o.typ
		}
		if o.typ == "TOPIC" {
			r.heads = append(r.heads, "TYPE")
			r.attributes["TYPE"] = "LOCAL"
		}
		if o.typ == "QLOCAL" {
			q, _ := v.Queue(name) // one that is only built in is empty
			r.attributes["CURDEPTH"], r.attributes["DEFTYPE"] = count(q.Depth), cmp.Or(map[config.Source]string{config.Dynamic: "PERMDYN", config.Temporary: "TEMPDYN"}[o.source], "PREDEFINED")
			if c.noun == "QSTATUS" {
				r.attributes = merged(moment("LPUT", q.LastPut), moment("LGET", q.LastGet), config.Attributes{
					"QUEUE": name, "TYPE": "QUEUE", "CURDEPTH": count(q.Depth), "MSGAGE": count(q.OldestAgeSeconds), "UNCOM": "NO"})
				if q.Held > 0 {
					r.attributes["UNCOM"] = count(q.Held)
				}
			}
			r.attributes["IPPROCS"], r.attributes["OPPROCS"] = count(q.Consumers), count(q.Producers)
		}
		rows = append(rows, r)
	}
	return rows
}

func count[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func moment(prefix string, t time.Time) config.Attributes {
	if t.IsZero() {
		return config.Attributes{prefix + "DATE": "", prefix + "TIME": ""}
	}
	return config.Attributes{prefix + "DATE": t.Format(time.DateOnly), prefix + "TIME": t.Format("15.04.05")}
}

// channelStatus leaves out, as IBM MQ does, the channels that are inactive.
func (v View) channelStatus(pattern string) (rows []row) {
	for _, c := range v.Channels() {
		if !config.Generic(pattern, c.Name) || c.State == admin.Inactive {
			continue
		}
		o, _ := find(v.Catalog, config.ChannelRecord, c.Name)
		partners := slices.DeleteFunc(slices.Clone(c.Partners), func(p admin.Partner) bool { return p.State == admin.Inactive })
		if len(partners) < 2 {
			sole := admin.Partner{State: c.State, Since: c.Since, Flow: c.Flow, Traffic: c.Traffic}
			if len(partners) == 1 {
				sole.Name, sole.RemoteAddress = partners[0].Name, partners[0].RemoteAddress
			}
			partners = []admin.Partner{sole}
		}
		for _, p := range partners {
			since, last := moment("", p.Since), moment("", p.LastConfirmed)
			r := row{strings.Fields("CHANNEL CHLTYPE CONNAME CURRENT RQMNAME STATUS"), config.Attributes{
				"CHANNEL": c.Name, "CHLTYPE": o.typ, "CONNAME": connection.out(cmp.Or(p.RemoteAddress, string(c.Address))), "RQMNAME": cmp.Or(p.Name, c.Partner), "STATUS": string(p.State),
				"MSGS": count(p.Messages), "BYTSSENT": count(p.BytesSent), "BYTSRCVD": count(p.BytesReceived), "INDOUBT": yesNo.out(strconv.FormatBool(c.InDoubt > 0)),
				"CHSTADA": since["DATE"], "CHSTATI": since["TIME"], "LSTMSGDA": last["DATE"], "LSTMSGTI": last["TIME"], "LASTERR": c.LastError}}
			if c.Type == config.Sender {
				r.heads, r.attributes["XMITQ"], r.attributes["XQMSGSA"] = append(r.heads, "XMITQ"), c.Serves(), count(c.Backlog)
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (v View) listenerStatus(pattern string, processes []admin.Process) (rows []row) {
	for _, p := range processes {
		if o, _ := find(v.Catalog, config.ListenerRecord, p.Name); p.Role == admin.RoleListener && o.live && config.Generic(pattern, p.Name) {
			status := strings.NewReplacer("WAITING", "RETRYING", "FAILED", "STOPPED").Replace(strings.ToUpper(string(p.State)))
			rows = append(rows, row{[]string{"LISTENER", "STATUS", "PID"}, merged(o.attributes, config.Attributes{"LISTENER": p.Name, "STATUS": status, "PID": count(p.PID), "TRPTYPE": "TCP"})})
		}
	}
	return rows
}

func (v View) records(c command) (rows []row) {
	for _, r := range v.Records.Sorted() {
		a := merged(r.Attributes)
		if delete(a, "PROFILE"); string(r.Kind) == c.noun && config.Generic(c.name, cmp.Or(r.Attributes["PROFILE"], r.Name)) {
			heads := slices.Sorted(maps.Keys(a))
			a[c.noun] = cmp.Or(r.Attributes["PROFILE"], r.Name)
			rows = append(rows, row{append([]string{c.noun}, heads...), a})
		}
	}
	return rows
}

// authoritiesOf returns IBM's words for privileges, and whether they say it all.
func authoritiesOf(privileges []config.Privilege) (words []string, exact bool) {
	for _, word := range []string{"BROWSE", "CHG", "GET", "INQ", "PUT"} {
		if slices.Contains(privileges, authorities[word][0]) {
			words = append(words, word)
		}
	}
	if exact = len(words) == len(privileges); words == nil {
		words = []string{"NONE"}
	}
	return words, exact
}

// An authorityRecord is a grant in IBM's words.
type authorityRecord struct {
	profile, objectType string
	words               []string
	exact               bool // the words say it all
}

func recordOf(g config.Grant) authorityRecord {
	if g.IsOnTopics() {
		profile, _ := topic.ObjectIn(string(g.Queue))
		return authorityRecord{profile, "TOPIC", topicAuthoritiesOf(g.Privileges), true}
	}
	words, exact := authoritiesOf(g.Privileges)
	return authorityRecord{string(g.Queue), "QUEUE", words, exact}
}

func (v View) authorities(c command) (rows []row) {
	wanted, profile := grantees(c), c.given["PROFILE"]
	fitting := config.Objects[config.Grant]{}
	for key, g := range v.Grants {
		if g.Queue == "" || len(wanted) > 0 && !slices.Contains(wanted, g.Who) {
			continue
		}
		fits := g.Covers(config.Address{Queue: profile}) ||
			g.Covers(config.Address{Queue: topic.ObjectAddress(profile)})
		if profile == "" || profile == recordOf(g).profile || fits {
			fitting[key] = g
		}
	}
	for _, g := range fitting.Sorted() {
		r := recordOf(g)
		rows = append(rows, row{strings.Fields("PROFILE ENTITY OBJTYPE AUTHLIST"), config.Attributes{
			"PROFILE": r.profile, "ENTITY": g.Who, "OBJTYPE": r.objectType, "AUTHLIST": strings.Join(r.words, "\n"),
		}})
	}
	return rows
}

// passes applies a command's TYPE, CHLTYPE, OBJTYPE and WHERE.
func (r row) passes(c command) (bool, error) {
	for _, keyword := range []string{"TYPE", "CHLTYPE", "OBJTYPE"} {
		if want := canonical(c.given[keyword]); want != "" && want != "ALL" && want != cmp.Or(r.attributes[keyword], r.attributes["CHLTYPE"]) {
			return false, nil
		}
	}
	if !c.has("WHERE") {
		return true, nil
	}
	where := append(c.given.List("WHERE"), "", "") // a blank value has no item
	value, has := r.attributes[canonical(where[0])]
	if len(where) < 4 || len(where) > 5 || !among("EQ NE LT GT LE GE LK NL CT EX", where[1]) {
		return false, syntaxError("write WHERE(CURDEPTH GT 0), with one of EQ, NE, LT, GT, LE, GE, LK, NL, CT and EX")
	}
	order, like, contains := cmp.Compare(value, where[2]), config.Generic(where[2], value), slices.Contains(strings.Split(value, "\n"), where[2])
	if a, err := strconv.ParseInt(value, 10, 64); err == nil {
		b, _ := strconv.ParseInt(where[2], 10, 64)
		order = cmp.Compare(a, b)
	}
	return has && map[string]bool{"EQ": order == 0, "NE": order != 0, "LT": order < 0, "GT": order > 0, "LE": order <= 0, "GE": order >= 0,
		"LK": like, "NL": !like, "CT": contains, "EX": !contains}[where[1]], nil
}

// show returns what a command asks for. What Barge does not keep is left out.
func (r row) show(c command) (shown []string) {
	wanted := slices.DeleteFunc(slices.Clone(c.order), func(name string) bool { return !c.flags[name] || name == "CURRENT" })
	if c.has("ALL") || len(wanted) == 0 && c.noun != "CHSTATUS" && !strings.Contains(c.name, "*") {
		wanted = slices.Collect(maps.Keys(r.attributes))
	}
	if where := c.given.List("WHERE"); len(where) > 0 {
		wanted = append(wanted, canonical(where[0]))
	}
	if c.noun == "QSTATUS" && len(c.order) == 0 {
		wanted = append(wanted, "CURDEPTH")
	}
	slices.Sort(wanted)
	for _, name := range slices.Concat(r.heads, slices.DeleteFunc(slices.Compact(wanted), func(name string) bool { return slices.Contains(r.heads, name) })) {
		switch value, has := r.attributes[name]; {
		case name == "CURRENT":
			shown = append(shown, name)
		case has && among(flags, name):
			shown = append(shown, flagWord(name, value))
		case has && (name != extension || value != ""):
			shown = append(shown, name+"("+cmp.Or(strings.ReplaceAll(value, "\n", ","), " ")+")")
		}
	}
	return shown
}
