package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/topic"
	"github.com/bargemq/barge/internal/version"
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
	// Connections returns those that are open, oldest first, and ConnectionCount how many. Both may be nil.
	Connections     func() []Connection
	ConnectionCount func() int
	Started         time.Time // when qmgr did
	// Viewer is nil for a caller who may see everything.
	Viewer *Viewer
}

// The release of IBM MQ whose commands Barge follows, as its scripts expect to read it.
const (
	commandLevel = "940"
	ibmVersion   = "09040000"
)

// A row is what can be shown of one object. Its heads are shown always.
type row struct {
	heads      []string
	attributes config.Attributes
}

var headings = map[string]string{
	"PROCESS": "AMQ8407I: Display Process details.",

	"QUEUE": "AMQ8409I: Display Queue details.", "CHANNEL": "AMQ8414I: Display Channel details.", "QMGR": "AMQ8408I: Display Queue Manager details.",
	"LISTENER": "AMQ8630I: Display listener information details.", "AUTHINFO": "AMQ8566I: Display authentication information details.",
	"CHLAUTH": "AMQ8878I: Display channel authentication record details.", "AUTHREC": "AMQ8864I: Display authority record details.",
	"LOCKOUT": "AMQ8864I: Display lockout details.", "CHSTATUS": "AMQ8417I: Display Channel Status details.", "QSTATUS": "AMQ8450I: Display queue status details.",
	"LSSTATUS": "AMQ8631I: Display listener status details.", "QMSTATUS": "AMQ8705I: Display Queue Manager Status Details.",
	"TOPIC": "AMQ8633I: Display topic details.", "TPSTATUS": "AMQ8754I: Display topic status details.",
	"SUB": "AMQ8096I: Barge subscription inquired.", "SBSTATUS": "AMQ8099I: Barge subscription status inquired.",
	"CONN": "AMQ8276I: Display Connection details.",
}

func (r runner) display(s step) {
	q, err := newQuery(s.command)
	var rows []row
	if err == nil {
		rows, err = r.rows(q)
	}
	if err == nil {
		err = q.allowForClients(rows)
	}
	if err != nil {
		r.answer(s, failed(err))
		return
	}
	shown := 0
	for _, row := range rows {
		if !row.passes(q) {
			continue
		}
		result := done(headings[string(kindOf(s.noun))])
		result.Shown = row.show(q)
		if shown == 0 {
			result.Ignored = q.lacked
		}
		r.answer(s, result)
		shown++
	}
	if shown == 0 {
		r.answer(s, failed(errNothingToShow(q, len(rows) > 0)))
	}
}

func errNothingToShow(q query, exists bool) error {
	switch {
	case q.noun == "CHSTATUS":
		return failure{Failed, "AMQ8420I", "Channel Status not found."}
	case q.noun == "CHLAUTH":
		return failure{Failed, "AMQ8884E", "Channel authentication record not found"}
	case exists || q.name == "" || q.name == "*" || q.listsHandles():
		return failure{Failed, codeNotFound, "Object not found: none fits the command"}
	}
	return notFound(q.name)
}

func (r runner) rows(q query) (rows []row, err error) {
	switch {
	case among("SECURITY TOPICSTR", q.noun):
		return nil, unsupported("DISPLAY %s", q.noun)
	case q.name == "" && !among("QMGR QMSTATUS AUTHREC", q.noun):
		return nil, syntaxError("DISPLAY %s needs a name: write %[1]s(*) for all", q.noun)
	}
	var processes []admin.Process
	if among("LSSTATUS CHSTATUS", q.noun) {
		if processes, err = r.Processes(); err != nil {
			return nil, err
		}
	}
	r.View(func(v View) {
		rows, err = v.visibleRows(q, func() ([]row, error) { return v.rows(q, processes) })
	})
	return rows, err
}

func (v View) rows(q query, processes []admin.Process) ([]row, error) {
	if q.listsHandles() {
		return v.handleRows(q), nil
	}
	switch q.noun {
	case "CHSTATUS":
		return v.channelStatus(q.command), nil
	case "LSSTATUS":
		return v.listenerStatus(q.name, processes), nil
	case "QMGR":
		return []row{v.manager()}, nil
	case "QMSTATUS":
		return []row{v.managerStatus()}, nil
	case "CONN":
		return v.connectionRows(q), nil
	case "CHLAUTH", "LOCKOUT":
		return v.records(q.command), nil
	case "AUTHREC":
		return append(v.authorities(q.command), v.displayAuthorities(q.command)...), nil
	case "SUB", "SBSTATUS":
		return v.subscriptions(q.command)
	case "TPSTATUS":
		return v.topicStatus(q.command)
	}
	return v.objects(q.command), nil
}

func (v View) manager() row {
	o, _ := find(v.Catalog, config.ManagerRecord, "")
	return row{[]string{"QMNAME"}, merged(whole(v.Catalog, o), config.Attributes{
		"QMNAME": v.Manager.Name, "PLATFORM": "UNIX", "MAXPRTY": "9",
		"CMDLEVEL": commandLevel, "VERSION": ibmVersion, "BARGEVER": tag(version.Running()),
	})}
}

func (v View) managerStatus() row {
	a := merged(stamps("STARTDA", "STARTTI", v.Started),
		config.Attributes{"QMNAME": v.Manager.Name, "STATUS": "RUNNING", "TYPE": "QMGR"})
	if v.ConnectionCount != nil {
		a["CONNS"] = count(v.ConnectionCount())
	}
	return row{[]string{"QMNAME", "STATUS"}, a}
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
	if kind == config.ProcessRecord {
		all = slices.AppendSeq(all, maps.Keys(c.Processes))
	}
	for _, r := range c.Records {
		if r.Kind == kind {
			all = append(all, r.Name)
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return !config.Generic(pattern, name) })
}

// constants are the attributes that can have only one value here.
var constants = map[config.RecordKind]config.Attributes{
	config.ChannelRecord:  {"TRPTYPE": "TCP"},
	config.ListenerRecord: {"TRPTYPE": "TCP"},
	config.AuthInfoRecord: {"AUTHTYPE": "IDPWOS"},
}

func (v View) objects(c command) (rows []row) {
	kind := kindOf(strings.Replace(c.noun, "QSTATUS", "QUEUE", 1))
	wantsExtension := c.has("ALL") || c.has(extension) || strings.HasPrefix(c.given["WHERE"], extension)
	served := sync.OnceValue(v.served)
	for _, name := range names(v.Catalog, kind, c.name) {
		o, exists := find(v.Catalog, kind, name)
		if !exists || among(anyQueue, c.noun) && o.typ != c.noun || c.noun == "QSTATUS" && o.typ != "QLOCAL" {
			continue
		}
		if wantsExtension || name == c.name {
			o.attributes = whole(v.Catalog, o) // which is too dear for a plain list
		}
		r := row{[]string{string(kind)}, merged(o.attributes, constants[kind], config.Attributes{string(kind): name})}
		if keyword := typeKeyword(kind); keyword != "" {
			r.heads, r.attributes[keyword] = append(r.heads, keyword), o.typ
		}
		delete(r.attributes, "STATUS") // a SVRCONN's, which is for CHSTATUS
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
				r.attributes["CURFSIZE"] = count((q.Bytes + 1<<20 - 1) >> 20)
				if q.Held > 0 {
					r.attributes["UNCOM"] = count(q.Held)
				}
			}
			if q.Usage == config.Transmission && served()[name] {
				q.Consumers++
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
		if c.given["MATCH"] == "EXACT" && r.Attributes["PROFILE"] != c.name {
			continue
		}
		a := merged(r.Attributes)
		if delete(a, "PROFILE"); string(r.Kind) == c.noun && config.Generic(c.name, cmp.Or(r.Attributes["PROFILE"], r.Name)) {
			heads := slices.Sorted(maps.Keys(a))
			a[c.noun] = cmp.Or(r.Attributes["PROFILE"], r.Name)
			usual := initial(c.noun)
			maps.DeleteFunc(usual, func(_, value string) bool { return value == "" })
			rows = append(rows, row{append([]string{c.noun}, heads...), merged(usual, a)})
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

func (r row) passes(q query) bool {
	return r.hasTypeFor(q) && (q.where == nil || q.where.holds(r.attributes))
}

// hasTypeFor applies a query's filters on types.
func (r row) hasTypeFor(q query) bool {
	for _, keyword := range []string{"TYPE", "CHLTYPE", "OBJTYPE", "TARGTYPE", "TRPTYPE", "AUTHTYPE"} {
		want, have := canonical(q.given[keyword]), r.attributes[keyword]
		if keyword == "TYPE" {
			have = cmp.Or(have, r.attributes["CHLTYPE"])
		}
		if want != "" && !among("ALL *", want) && want != have {
			return false
		}
	}
	return true
}

// show returns what a query asks for. An attribute that is for other types of object is left out.
func (r row) show(q query) (shown []string) {
	wanted := slices.Clone(q.wanted)
	if q.all {
		wanted = slices.Collect(maps.Keys(r.attributes))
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
