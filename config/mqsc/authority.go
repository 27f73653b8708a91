package mqsc

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

const authoritySet = "AMQ8862I: Barge authority record set."

// authorities gives the privileges for each of IBM's. The others have none, so no record makes an administrator.
var authorities = map[string][]config.Privilege{
	"PUT": {config.Deliver}, "GET": {config.Fetch}, "BROWSE": {config.Browse}, "INQ": {config.GetProp}, "DSP": {config.GetProp}, "CHG": {config.SetProp},
	"ALLMQI": {config.Deliver, config.Fetch, config.Browse, config.GetProp}, "ALLADM": {config.GetProp, config.SetProp},
	"ALL": {config.Deliver, config.Fetch, config.Browse, config.GetProp, config.SetProp},
}

const (
	otherAuthorities = "ALTUSR CLR CONNECT CRT CTRL CTRLX DLT NONE PASSALL PASSID PUB RESUME SET SETALL SETID SUB SYSTEM"
	authorityTypes   = "QUEUE QMGR AUTHINFO CHANNEL CLNTCONN COMMINFO LISTENER NAMELIST PROCESS RQMNAME SERVICE TOPIC"
)

func privilegesOf(c command, keyword string) (all []config.Privilege, err error) {
	for _, word := range c.given.List(keyword) {
		if word = strings.ToUpper(word); authorities[word] == nil && !among(otherAuthorities, word) {
			return nil, syntaxError("%s has no authority %.40s: use ones such as PUT, GET, BROWSE and INQ", keyword, word)
		}
		if all = append(all, authorities[word]...); keyword == "AUTHRMV" && among("ALL ALLADM", word) {
			all = append(all, config.GetSec, config.SetSec) // or the grantee could give itself the rest again
		}
	}
	return all, nil
}

func grantees(c command) []string {
	return slices.Concat(c.given.List("PRINCIPAL"), c.given.List("GROUP"))
}

func isAnonymous(who string) bool { return strings.EqualFold(who, config.Anonymous) }

var errAnonymous = unsupported("user or group named %s, which here means everyone: "+
	"choose another name or, if that is meant, use `barge grant`", config.Anonymous)

// setAuthority carries out SET AUTHREC and DELETE AUTHREC.
func (d Draft) setAuthority(c command) (Result, error) {
	added, addErr := privilegesOf(c, "AUTHADD")
	removed, removeErr := privilegesOf(c, "AUTHRMV")
	r, typ, profile := done(authoritySet), c.given["OBJTYPE"], c.given["PROFILE"]
	if c.verb == "DELETE" {
		r = done("AMQ8863I: Barge authority record deleted.")
	}
	switch err := cmp.Or(c.only("PROFILE OBJTYPE PRINCIPAL GROUP AUTHADD AUTHRMV SERVCOMP IGNSTATE"), addErr, removeErr); {
	case err != nil:
		return r, err
	case !among(authorityTypes, typ) || len(grantees(c)) == 0 || profile == "" && typ != "QMGR":
		return r, syntaxError("AUTHREC needs a PROFILE, an OBJTYPE such as QUEUE, and a PRINCIPAL or GROUP")
	case typ == "RQMNAME" && strings.ContainsAny(profile, "*?"): // which no more specific record could hide
		return r, unsupported("generic PROFILE for RQMNAME: name each manager")
	case len(added) > 0 && among("QUEUE RQMNAME", typ) && slices.ContainsFunc(grantees(c), isAnonymous):
		return r, errAnonymous
	case typ == "TOPIC" && !strings.EqualFold(profile, "@class"):
		return d.setTopicAuthority(c, r)
	case among(displayedTypes, typ) && typ != "QMGR" && !strings.EqualFold(profile, "@class"):
		d.setDisplayAuthority(c, &r)
		return r, nil
	case strings.EqualFold(profile, "@class") || !among("QUEUE QMGR RQMNAME", typ):
		r.Ignored = []string{"AUTHREC OBJTYPE(" + typ + ")"}
		if among("QUEUE QMGR TOPIC", typ) {
			r.Ignored = []string{"AUTHREC PROFILE(@class)"}
		}
		return r, nil
	}
	var grants []config.Grant
	for _, who := range grantees(c) {
		g := config.Grant{Who: who, Queue: config.Pattern(profile), Privileges: added, Profile: true, Source: d.source}
		switch typ {
		case "QMGR":
			g.Queue, g.Privileges = "**", nil // only to have the name checked
		case "RQMNAME":
			g.Queue, g.Profile, g.Privileges = config.Pattern("*@"+profile), false, []config.Privilege{config.Deliver}
		}
		if err := config.Check(d.Catalog, g); err != nil {
			return r, err
		}
		grants = append(grants, g)
	}
	if typ == "QMGR" {
		d.setDisplayAuthority(c, &r)
	}
	for _, g := range grants {
		if old, _ := d.Existing(g); typ != "QMGR" {
			r.warnOfFile(old.Source, "the record for "+g.Who)
		}
		switch {
		case typ == "QMGR":
			d.setConnect(c, g.Who)
		case c.verb == "DELETE":
			_ = d.Revoke(config.Grant{Who: g.Who, Queue: g.Queue}) // if there is none, that is as asked
		case g.Profile || slices.Contains(added, config.Deliver):
			d.Grant(g)
		}
		if g.Privileges = removed; len(removed) > 0 && typ != "QMGR" {
			_ = d.Revoke(g) // likewise
		}
	}
	return r, nil
}

// setConnect bars whoever has CONNECT taken away. Barge has no such privilege to give.
func (d Draft) setConnect(c command, who string) {
	connects := func(keyword string) bool {
		return slices.ContainsFunc(c.given.List(keyword), func(word string) bool { return among("CONNECT ALLMQI ALL", strings.ToUpper(word)) })
	}
	if connects("AUTHADD") {
		d.erase(config.BarRecord, who)
	} else if connects("AUTHRMV") || c.verb == "DELETE" {
		d.record(config.BarRecord, who, nil)
	}
}

// ruleKeywords gives, for each type of rule, what it must have and then what it may.
var ruleKeywords = map[string]string{
	"BLOCKUSER": "USERLIST", "BLOCKADDR": "ADDRLIST", "ADDRESSMAP": "ADDRESS USERSRC MCAUSER CHCKCLNT",
	"SSLPEERMAP": "SSLPEER ADDRESS USERSRC MCAUSER CHCKCLNT", "USERMAP": "CLNTUSER ADDRESS USERSRC MCAUSER CHCKCLNT", "QMGRMAP": "QMNAME ADDRESS USERSRC MCAUSER CHCKCLNT",
}

func isProfile(name string) bool { return config.CheckName(strings.ReplaceAll(name, "*", "x")) == nil }

func ruleName(profile string, a config.Attributes) string {
	return strings.Join(strings.Fields(strings.Join([]string{profile, a["TYPE"], a["SSLPEER"], a["CLNTUSER"], a["QMNAME"], a["ADDRESS"]}, " ")), " ")
}

func checkRule(c command, given config.Attributes) error {
	typ, action := c.given["TYPE"], cmp.Or(c.given["ACTION"], "ADD")
	needed, _, _ := strings.Cut(ruleKeywords[typ], " ")
	for _, name := range c.order {
		if given[name] != "" && !among(ruleKeywords[typ]+" DESCR WARN", name) && needed != "" {
			return syntaxError("TYPE(%s) takes no %s: remove it", typ, name)
		}
	}
	switch source := cmp.Or(given["USERSRC"], "MAP"); {
	case !isProfile(c.name):
		return syntaxError("CHLAUTH(%.60s) is not a channel's name, nor one with *", c.name)
	case needed == "" || !among("ADD REPLACE REMOVE REMOVEALL", action):
		return syntaxError("CHLAUTH needs a TYPE, of %s, and may have an ACTION of ADD, REPLACE, REMOVE or REMOVEALL", strings.Join(slices.Sorted(maps.Keys(ruleKeywords)), ", "))
	case given[needed] == "" && action != "REMOVEALL":
		return syntaxError("TYPE(%s) needs %s: add it", typ, needed)
	case typ == "BLOCKADDR" && c.name != "*":
		return syntaxError("TYPE(BLOCKADDR) is for every channel: write CHLAUTH('*')")
	case strings.HasSuffix(typ, "MAP") && among("ADD REPLACE", action) && (source == "MAP") != (given["MCAUSER"] != ""):
		return syntaxError("give either an MCAUSER, or USERSRC(NOACCESS) or USERSRC(CHANNEL)")
	}
	return nil
}

// setRule carries out SET CHLAUTH.
func (d Draft) setRule(c command) (Result, error) {
	given, ignored, err := sift(c, "CHLAUTH", "TYPE ACTION")
	r := done("AMQ8877I: Barge channel authentication record set.")
	if r.Ignored = ignored; err != nil {
		return r, err
	} else if err = checkRule(c, given); err != nil {
		return r, err
	}
	a := merged(given, config.Attributes{"PROFILE": c.name, "TYPE": c.given["TYPE"]})
	if a["MCAUSER"] != "" {
		a["USERSRC"] = "MAP"
	}
	maps.DeleteFunc(a, func(_, value string) bool { return value == "" })
	name, action := ruleName(c.name, a), cmp.Or(c.given["ACTION"], "ADD")
	key := config.RecordKey(config.RuleRecord, name)
	old, exists := d.Records[key]
	r.warnOfFile(old.Source, "CHLAUTH("+name+")")
	switch listed := ruleKeywords[a["TYPE"]]; {
	case action == "REMOVEALL":
		for _, rule := range d.Records {
			same := rule.Attributes["PROFILE"] == c.name && rule.Attributes["TYPE"] == a["TYPE"]
			if rule.Kind == config.RuleRecord && same {
				d.Remove(rule)
			}
		}
		return r, nil
	case strings.HasSuffix(listed, "LIST") && action != "REPLACE":
		items := slices.DeleteFunc(old.Attributes.List(listed), func(item string) bool { return slices.Contains(a.List(listed), item) })
		if a = merged(old.Attributes, a); action == "ADD" {
			items = append(items, a.List(listed)...)
		}
		if a[listed] = strings.Join(items, "\n"); len(items) > 0 {
			action = "ADD"
		}
	case action == "ADD" && exists && d.source != config.FromFile && !maps.Equal(old.Attributes, a):
		return r, wire.Errorf(wire.AlreadyExists, "Channel authentication record already exists, and differs: add ACTION(REPLACE)")
	}
	if d.record(config.RuleRecord, name, a); action == "REMOVE" {
		d.erase(config.RuleRecord, name)
	}
	return r, nil
}
