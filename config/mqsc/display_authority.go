package mqsc

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// On a queue, DSP is the getprop privilege. On these types, which have no privileges, it is kept in a DisplayRecord.
const displayedTypes = "QMGR CHANNEL LISTENER AUTHINFO PROCESS"

// managerProfile is what IBM MQ calls the manager in its records.
const managerProfile = "self"

// A Viewer is a caller who is no administrator, and so may display only what it has DSP on.
type Viewer struct {
	User   string
	Groups []string // the system's
	// Queue reports whether it has getprop on a queue, and AnyQueue whether it has on any.
	Queue    func(name string) bool
	AnyQueue bool
}

// setDisplayAuthority is the part of an AUTHREC that is about DSP. The record of a profile
// is kept even without that, since it hides any wider one.
func (d Draft) setDisplayAuthority(c command, r *Result) {
	typ, profile := c.given["OBJTYPE"], c.given["PROFILE"]
	if typ == "QMGR" {
		profile = managerProfile
	}
	adds := slices.ContainsFunc(c.given.List("AUTHADD"), func(word string) bool {
		return among("DSP ALLADM ALL", strings.ToUpper(word))
	})
	for _, who := range grantees(c) {
		g := config.Grant{Who: who, Queue: config.Pattern(profile), Profile: true}
		if isAnonymous(who) || config.Check(d.Catalog, g) != nil { // such a record is never kept, and so gives nothing
			r.Ignored = []string{"AUTHREC OBJTYPE(" + typ + ")"}
			continue
		}
		name := typ + " " + profile + " " + who
		old := d.Records[config.RecordKey(config.DisplayRecord, name)]
		r.warnOfFile(old.Source, "the record for "+who)
		list := "NONE"
		if (adds || old.GivesDisplay()) && !c.removes("AUTHRMV(DSP)") {
			list = "DSP"
		}
		if c.verb == "DELETE" || typ == "QMGR" && list == "NONE" {
			d.erase(config.DisplayRecord, name)
			continue
		}
		d.record(config.DisplayRecord, name,
			config.Attributes{"OBJTYPE": typ, "PROFILE": profile, "ENTITY": who, "AUTHLIST": list})
	}
}

// displayGrant returns a DisplayRecord as the grant that it would be on queues, whose profiles work alike.
func displayGrant(r config.Record) config.Grant {
	g := config.Grant{Who: r.Attributes["ENTITY"], Queue: config.Pattern(r.Attributes["PROFILE"]), Profile: true}
	if r.GivesDisplay() {
		g.Privileges = []config.Privilege{config.GetProp}
	}
	return g
}

// displayAuthorities is their part of DISPLAY AUTHREC.
func (v View) displayAuthorities(c command) (rows []row) {
	wanted, profile := grantees(c), c.given["PROFILE"]
	for _, r := range v.Records.Sorted() {
		if r.Kind != config.DisplayRecord {
			continue
		}
		g := displayGrant(r)
		fits := profile == "" || profile == string(g.Queue) || g.Covers(config.Address{Queue: profile})
		if fits && (len(wanted) == 0 || slices.Contains(wanted, g.Who)) {
			rows = append(rows, row{strings.Fields("PROFILE ENTITY OBJTYPE AUTHLIST"), r.Attributes})
		}
	}
	return rows
}

// A sight is what a Viewer may display of one type of object.
type sight struct {
	typ    string
	some   bool
	covers func(name string) bool
}

// authorityNeeded gives the type of object on which a DISPLAY needs DSP, where that is not its own.
var authorityNeeded = map[string]string{
	"QSTATUS": "QUEUE", "CHSTATUS": "CHANNEL", "LSSTATUS": "LISTENER", "QMSTATUS": "QMGR", "CONN": "QMGR",
}

func (v View) sightOf(noun string) sight {
	s := sight{typ: cmp.Or(authorityNeeded[noun], string(kindOf(noun)))}
	if s.typ == "QUEUE" {
		return sight{s.typ, v.Viewer.AnyQueue, v.Viewer.Queue}
	}
	c := &config.Catalog{Users: v.Users, Groups: v.Groups, Grants: config.Objects[config.Grant]{}}
	for key, r := range v.Records {
		if r.Kind == config.DisplayRecord && r.Attributes["OBJTYPE"] == s.typ {
			c.Grants[key] = displayGrant(r)
		}
	}
	rights := c.Rights()
	s.some = rights.Any(v.Viewer.User, v.Viewer.Groups, func(g config.Grant) bool { return len(g.Privileges) > 0 })
	s.covers = func(name string) bool {
		return rights.Allows(v.Viewer.User, v.Viewer.Groups, config.GetProp, config.Address{Queue: name})
	}
	return s
}

func (v View) seesQueue(name string) bool { return v.Viewer == nil || v.Viewer.Queue(name) }

// visibleRows answers a DISPLAY with what its caller may see. A refusal does not tell what exists.
func (v View) visibleRows(q query, all func() ([]row, error)) ([]row, error) {
	if v.Viewer == nil {
		return all()
	}
	s := v.sightOf(q.noun)
	namesOne := s.typ != "QMGR" && !strings.Contains(q.name, "*")
	switch {
	case !among("QUEUE "+displayedTypes, s.typ):
		return nil, errNeedsDisplay(q.command)
	case !s.some || namesOne && !s.covers(q.name):
		return nil, wire.Errorf(wire.NotAuthorised, "Not authorized: user %.64q has no DSP authority on %s(%.60s): "+
			"an administrator can give it, with SET AUTHREC OBJTYPE(%[2]s) AUTHADD(DSP)",
			v.Viewer.User, s.typ, nameIn(s.typ, q.name))
	}
	rows, err := all()
	if s.typ == "QMGR" {
		return rows, err
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !s.covers(r.attributes[r.heads[0]]) }), err
}

func nameIn(typ, name string) string {
	if typ == "QMGR" {
		return managerProfile
	}
	return name
}

func errNeedsDisplay(c command) error {
	return wire.Errorf(wire.NotAuthorised, "Not authorized: %s %s needs the display privilege: "+
		"an administrator can run `barge grant WHO --admin display`", c.verb, c.noun)
}

// mayAct is ahead of any look at what an action names, so that a refusal does not tell what exists.
func (r runner) mayAct(c command) (err error) {
	if c.verb != "PING" {
		return r.MayChange()
	}
	r.View(func(v View) {
		if v.Viewer != nil && c.noun != "QMGR" {
			err = errNeedsDisplay(c)
		}
	})
	return err
}
