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

var restricting = regexp.MustCompile(`(?i)\b(` + strings.ReplaceAll(restrictions, " ", "|") + `)\s*\(`)

// plain makes text that a dump can quote, and that can be typed again.
func plain(format string, args ...any) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(fmt.Sprintf(format, args...), "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}

// lockoutName is the same for a command and for its correction. A command that cannot be made out has none.
func lockoutName(c command) string {
	switch {
	case !among("DEFINE ALTER SET DELETE", c.verb):
	case c.noun == "CHLAUTH" && isProfile(c.name):
		return plain("CHLAUTH(%.400s)", ruleName(c.name, c.given))
	case c.noun == "AUTHREC":
		return plain("AUTHREC(%.400s)", strings.Join(append([]string{c.given["PROFILE"], c.given["OBJTYPE"]}, grantees(c)...), " "))
	case c.noun == "QMGR":
		return "QMGR"
	case among("CHANNEL LISTENER AUTHINFO", c.noun) && config.CheckName(c.name) == nil:
		return c.noun + "(" + c.name + ")"
	}
	return ""
}

// unmet lists the restrictions that a command asks for, and that its object does not have already.
func (d Draft) unmet(c command) (names []string) {
	o, _ := find(d.Catalog, kindOf(c.noun), c.name)
	for _, name := range c.order {
		value := c.given[name]
		asksNothing := value == "" || name == "CHLAUTH" && value == "DISABLED" || among("MAXINST MAXINSTC", name) && value != "0" ||
			name == "SSLCAUTH" && o.attributes["SSLCIPH"] == "" || slices.ContainsFunc(lacks, func(l lack) bool { return among(l.names, name) && l.except == value })
		if among(restrictions, name) && !asksNothing && value != o.attributes[name] {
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
	case c.verb == "DISPLAY" || strings.HasPrefix(s.Text, "#"):
		return "", nil
	case name == "" && restricting.MatchString(s.Text) && !among(lackedObjects, c.noun) && !among(lackedChannels, c.given["CHLTYPE"]):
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
		return name, scope
	case len(unmet) == 0 && !unread || among(lackedChannels, c.given["CHLTYPE"]):
		return "", nil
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

// fail returns a step's result, and leaves any lockout.
func (d Draft) fail(s step, err error) Result {
	r := failed(err)
	if name, scope := d.lockoutFor(s); name != "" {
		d.record(config.LockoutRecord, name, merged(scope, config.Attributes{"REASON": plain("line %d: %.200s", s.Line, r.Text)}))
		r.Warnings = []string{fmt.Sprintf("it was to restrict access, so what it covers is locked until it succeeds, or until DELETE LOCKOUT(%s)", quote(name))}
	}
	return r
}

// unlock is for a command that has succeeded. It must have given what the failed one asked for.
func (d Draft) unlock(c command) {
	key := config.RecordKey(config.LockoutRecord, lockoutName(c))
	needs := d.Records[key].Attributes.List("NEEDS")
	switch {
	case c.noun == "AUTHREC" && !c.has("AUTHRMV") && c.verb != "DELETE" && c.given["AUTHADD"] != "NONE":
	case c.noun == "CHLAUTH" && c.given["WARN"] == "YES":
	case !among("AUTHREC CHLAUTH", c.noun) && c.verb != "DELETE" && len(needs) == 0 && !slices.ContainsFunc(c.order, func(name string) bool { return among(restrictions, name) }):
	case c.verb == "DELETE" || !slices.ContainsFunc(needs, func(name string) bool { return !c.has(name) }):
		delete(d.Records, key)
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
	for key, r := range d.Records {
		if r.Kind == config.LockoutRecord && (c.name == "*" || r.Name == c.name) && len(c.order) == 0 {
			delete(d.Records, key)
			err = nil
		}
	}
	return done("AMQ8863I: Barge lockout deleted."), err
}
