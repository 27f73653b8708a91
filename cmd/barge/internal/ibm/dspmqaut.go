package ibm

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/runmqsc"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/internal/topic"
)

var dspmqautSyntax = syntax{
	usage:  "dspmqaut [-m MANAGER] -t TYPE [-n PROFILE] {-p USER | -g GROUP}",
	valued: "m n t p g",
}

// An authority is IBM's word for a privilege.
type authority struct {
	word      string
	privilege config.Privilege
}

// shownAuthorities are in IBM's order. On other types of object, only an administrator has any.
var shownAuthorities = map[string][]authority{
	"QUEUE": {
		{"get", config.Fetch}, {"browse", config.Browse}, {"put", config.Deliver},
		{"inq", config.GetProp}, {"chg", config.SetProp}, {"dsp", config.GetProp},
	},
	"TOPIC":   {{"pub", config.Deliver}, {"sub", config.Fetch}},
	"RQMNAME": {{"put", config.Deliver}},
}

// An entity is a user with their groups on this host, or else one group.
type entity struct {
	user   string
	groups []string
	admin  bool // without any grant
}

// Dspmqaut shows what a user or a group may do with an object.
func Dspmqaut(args []string) int { return finish(dspmqaut(args)) }

func dspmqaut(args []string) error {
	c, err := dspmqautSyntax.parse(args)
	if err != nil {
		return err
	}
	o, err := objectIn(c)
	if err != nil {
		return err
	}
	if len(c.values["p"])+len(c.values["g"]) > 1 {
		return dspmqautSyntax.refuse("name one user or one group")
	}
	l, err := findForAuthority(c.value("m"))
	if err != nil {
		return err
	}
	catalog, err := accessRules(l.handle())
	if err != nil {
		return err
	}
	if err := checkExists(l.handle(), o); err != nil {
		return err
	}
	who := entity{groups: c.values["g"]}
	if c.has("p") {
		who = l.userNamed(c.value("p"))
	}
	say("Entity %s has the following authorizations for object %s:",
		cmp.Or(c.value("p"), c.value("g")), cmp.Or(o.name, l.name))
	for _, word := range who.authorities(catalog, o) {
		_, _ = os.Stdout.WriteString("\t" + word + "\n")
	}
	return nil
}

// accessRules returns a catalog with the manager's users, groups and grants, so that the code that enforces them
// can be asked what they come to.
func accessRules(mgr *manager.Handle) (*config.Catalog, error) {
	commands, _, err := dumpOf(mgr)
	if err != nil {
		return nil, err
	}
	var script strings.Builder
	for _, d := range commands {
		if d.class() == classAuthority {
			script.WriteString(d.text)
		}
	}
	file, err := mqsc.Parse([]config.Text{{Path: "the dump", Format: config.MQSC, Content: script.String()}})
	if err != nil {
		return nil, err
	}
	return file.Catalog, nil
}

func checkExists(mgr *manager.Handle, o object) error {
	if !among("QUEUE TOPIC", o.typ) || strings.ContainsAny(o.name, "*?") {
		return nil
	}
	results, err := runmqsc.Results(mgr, "DISPLAY "+o.typ+"("+quote(o.name)+")")
	for _, r := range results {
		if r.Code == "AMQ8147E" {
			headline := "AMQ7085E: Object " + o.name + ", type " + strings.ToLower(o.typ) + " not found."
			return failureWith(statusNoObject, headline)
		}
		err = cmp.Or(err, errorOf(r))
	}
	return err
}

// userNamed adds what the host knows of a user, who may be only one of Barge's own.
func (l local) userNamed(name string) entity {
	who := entity{user: name}
	account, err := user.Lookup(name)
	if err != nil {
		return who
	}
	who.admin = account.Uid == "0"
	if info, err := os.Stat(string(l.dir)); err == nil {
		who.admin = who.admin || account.Uid == strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid))
	}
	ids, _ := account.GroupIds() // without them, it shows less than there is
	for _, id := range ids {
		if group, err := user.LookupGroupId(id); err == nil {
			who.groups = append(who.groups, group.Name)
		}
	}
	return who
}

// topicRecords has only the records on topic objects, as if those were queues. So it answers for one object, as
// IBM's command does, and not for the objects above it.
func topicRecords(catalog *config.Catalog) *config.Catalog {
	only := catalog.Clone()
	for _, g := range catalog.Grants {
		only.Remove(g)
	}
	for _, g := range catalog.Grants {
		if profile, isObject := topic.ObjectIn(string(g.Queue)); isObject {
			g.Queue = config.Pattern(profile)
			g.Profile = true
			only.Put(g)
		}
	}
	return only
}

func (e entity) authorities(catalog *config.Catalog, o object) (words []string) {
	rights := catalog.Rights()
	admin := e.admin || rights.Administers(e.user, e.groups, config.Unlimited)
	address := config.Address{Queue: o.name}
	switch o.typ {
	case "QMGR":
		if e.admin || rights.Gate.AdmitLocal(e.user, e.groups, rights) == nil {
			words = append(words, "connect")
		}
	case "TOPIC":
		rights = topicRecords(catalog).Rights()
	case "RQMNAME":
		address = config.Address{Queue: "*", Manager: o.name}
	}
	for _, a := range shownAuthorities[o.typ] {
		if admin || rights.Allows(e.user, e.groups, a.privilege, address) {
			words = append(words, a.word)
		}
	}
	switch {
	case shownAuthorities[o.typ] != nil:
	case admin:
		words = append(words, "chg", "dsp")
	case rights.Administers(e.user, e.groups, config.Display):
		words = append(words, "dsp")
	}
	return words
}
