package mqsc

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bargemq/barge/config"
)

// A failed command does not stop a script, which may go on to open a port. So a
// command that was to keep callers out, and fails, leaves a lockout: a record that
// shuts all that it might have covered, until it succeeds or the lockout is deleted.

var restricting = regexp.MustCompile(`(?i)\b(` + strings.ReplaceAll(restrictions, " ", "|") + `)\s*\(|\b` +
	extension + `\s*\(.*\b(` + strings.ReplaceAll(restrictingKeys, " ", "|") + `)\s*=`)

// plain makes text that a dump can quote, and that can be typed again.
func plain(format string, args ...any) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(fmt.Sprintf(format, args...), "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// lockoutName is the same for a command and for its correction. A command that cannot be made out has none.
func lockoutName(c command) string {
	switch {
	case !among("DEFINE ALTER SET DELETE", c.verb):
	case c.noun == "CHLAUTH" && isProfile(c.name):
		// Commands add to a list, so one with other items is no correction.
		return plain("CHLAUTH(%.400s)", strings.TrimSpace(ruleName(c.name, c.given)+" "+c.given["ADDRLIST"]+c.given["USERLIST"]))
	case c.noun == "AUTHREC":
		return plain("AUTHREC(%.400s)", strings.Join(append([]string{c.given["PROFILE"], c.given["OBJTYPE"]}, grantees(c)...), " "))
	case c.noun == "QMGR":
		return "QMGR"
	case among("CHANNEL LISTENER AUTHINFO", c.noun) && config.CheckName(c.name) == nil:
		return c.noun + "(" + c.name + ")"
	}
	return ""
}

// asked lists the restrictions that a command gives a value, as attributes or as keys.
func (c command) asked() []string {
	names := slices.DeleteFunc(slices.Clone(c.order), func(name string) bool { return !among(restrictions, name) })
	for _, item := range c.given.List(extension) {
		if key := keyOf(item); among(restrictingKeys, key) {
			names = append(names, key)
		}
	}
	return names
}

// isSo reports whether an extension would change nothing of def.
func isSo[T config.Definition](def T, items string) bool {
	changed := def
	return write(&changed, "", config.Attributes{extension: items}) == nil && len(config.Settings(changed, def)) == 0
}

// unmet lists the restrictions that a command asks for, and that its object does not have already.
func (d Draft) unmet(c command) (names []string) {
	o, _ := find(d.Catalog, kindOf(c.noun), c.name)
	items := c.given[extension]
	keysMet := items == o.attributes[extension] || o.live &&
		(o.kind == config.ChannelRecord && isSo(d.Channels[c.name], items) || o.kind == config.ListenerRecord && isSo(d.Listeners[c.name], items))
	for _, name := range c.asked() {
		value := c.given[name]
		asksNothing := value == "" || name == "CHLAUTH" && value == "DISABLED" || among("MAXINST MAXINSTC", name) && value != "0" ||
			name == "SSLCAUTH" && o.attributes["SSLCIPH"] == "" || slices.ContainsFunc(lacks, func(l lack) bool { return among(l.names, name) && l.except == value })
		if among(restrictingKeys, name) && !keysMet || !asksNothing && value != o.attributes[name] {
			names = append(names, name)
		}
	}
	return names
}

// lockoutFor returns the lockout that a failed step calls for, if any.
func (d Draft) lockoutFor(s step) (name string, scope config.Attributes) {
	c := s.command
	name, scope = lockoutName(c), config.Attributes{"CHANNEL": "*"}
	// What follows a slip in the syntax is known only as text.
	unread := s.err != nil && restricting.MatchString(s.Text)
	switch unmet := d.unmet(c); {
	case c.verb == "DISPLAY" || strings.HasPrefix(s.Text, "#") ||
		among(pubSub+" PROCESS", c.noun) && among(verbs, c.verb):
		return "", nil
	case c.verb == "SET" && c.noun == "POLICY": // which says who may read a queue's messages
		scope["LOCAL"] = "YES"
		return plain("COMMAND(%.60s)", s.Text), scope
	case name == "" && (unread || c.noun == "CHLAUTH" || len(c.asked()) > 0) && !among(lackedObjects, c.noun) && !among(lackedChannels, c.given["CHLTYPE"]):
		return plain("COMMAND(%.60s)", s.Text), scope
	case name == "":
		return "", nil
	case c.noun == "CHLAUTH":
		if c.given["TYPE"] != "BLOCKADDR" {
			scope["CHANNEL"] = c.name
		}
		return name, scope
	case c.noun == "AUTHREC" && (c.has("AUTHRMV") || c.verb == "DELETE" || c.given["AUTHADD"] == "NONE" || unread):
		scope["LOCAL"] = "YES"
		scope["NEEDS"] = strings.Join(removals(s), "\n")
		return name, scope
	case len(unmet) == 0 && !unread || among(lackedChannels, c.given["CHLTYPE"]):
		return "", nil
	case c.noun == "LISTENER" && c.verb == "DEFINE" && !d.hasListener(c.name) && s.err == nil && !slices.ContainsFunc(unmet, isForChannels):
		return "", nil // no port is opened, whatever follows
	case c.noun == "AUTHINFO":
		if scope = (config.Attributes{"AUTHINFO": c.name}); c.given["CHCKLOCL"] == "REQUIRED" {
			scope["LOCAL"] = "YES"
		}
	case c.noun == "CHANNEL" && !strings.HasPrefix(c.name, "SYSTEM.DEF."): // whose attributes others take
		if scope["CHANNEL"] = c.name; !among(movers, c.given["CHLTYPE"]) && d.Channels[c.name].Name == "" {
			scope["CLIENTS"] = "YES"
		}
	}
	scope["NEEDS"] = strings.Join(d.unmet(c), "\n")
	return name, scope
}

func (d Draft) hasListener(name string) bool {
	_, exists := find(d.Catalog, config.ListenerRecord, name)
	return exists
}

// isForChannels tells the restrictions that no listener has, and so must be another command's.
func isForChannels(name string) bool { return name != "IPADDR" && !among(restrictingKeys, name) }

// fail returns a step's result, and leaves any lockout.
func (d Draft) fail(s step, err error) Result {
	r := failed(err)
	if name, scope := d.lockoutFor(s); name != "" {
		earlier := d.Records[config.RecordKey(config.LockoutRecord, name)].Attributes // which this failure does not mend
		if needs := slices.Concat(earlier.List("NEEDS"), scope.List("NEEDS")); len(needs) > 0 {
			scope["NEEDS"] = strings.Join(slices.Compact(slices.Sorted(slices.Values(needs))), "\n")
		}
		d.record(config.LockoutRecord, name, merged(earlier, scope, config.Attributes{"REASON": plain("line %d: %.200s", s.Line, r.Text)}))
		r.Warnings = []string{fmt.Sprintf("it was to restrict access, so what it covers is locked until it succeeds, or until DELETE LOCKOUT(%s)", quote(name))}
	}
	return r
}

// unlock is for a command that has succeeded. A lockout stays until all that the failed ones asked for has been given.
func (d Draft) unlock(c command) {
	key := config.RecordKey(config.LockoutRecord, lockoutName(c))
	lockout, locked := d.Records[key]
	if !locked {
		return
	}
	asked, needs := c.asked(), lockout.Attributes.List("NEEDS")
	met := func(need string) bool { return c.verb == "DELETE" || slices.Contains(asked, need) }
	if c.noun == "AUTHREC" {
		met = c.removes
		if len(needs) == 0 { // an earlier version did not record them
			needs = []string{needsAll}
		}
	}
	left := slices.DeleteFunc(needs, met)
	switch {
	case c.noun == "CHLAUTH" && c.given["WARN"] == "YES":
	case !among("AUTHREC CHLAUTH", c.noun) && c.verb != "DELETE" && len(asked) == 0:
	case len(left) == 0:
		d.Remove(lockout)
	default:
		d.record(lockout.Kind, lockout.Name, merged(lockout.Attributes, config.Attributes{"NEEDS": strings.Join(left, "\n")}))
	}
}

// lockout carries out DELETE LOCKOUT, and the DEFINE LOCKOUT of a dump.
func (d Draft) lockout(c command) (Result, error) {
	if c.verb == "DEFINE" {
		err := c.only("CHANNEL CLIENTS AUTHINFO LOCAL NEEDS REASON")
		if err == nil {
			d.record(config.LockoutRecord, c.name, merged(c.given))
		}
		return done(authoritySet), err
	}
	err := cmp.Or(c.only(""), notFound("LOCKOUT("+c.name+")"))
	for _, r := range d.Records {
		if r.Kind == config.LockoutRecord && (c.name == "*" || r.Name == c.name) && len(c.order) == 0 {
			d.Remove(r)
			err = nil
		}
	}
	return done("AMQ8863I: Barge lockout deleted."), err
}
