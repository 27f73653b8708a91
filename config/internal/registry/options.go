package registry

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/config/internal/authority"
)

var (
	queueOptions = []string{"COLLECTION", "MSGPSIST", "MSGDLVMODE", "MAXDEPTH", "MAXMSGL", "PRIVILEGES", "REPLACE"}
	adminOptions = []string{"PRIVILEGES", "REPLACE"}
)

// options calls value with each option's keyword, between its parentheses.
func (p *parser) options(known []string, value func(keyword string)) {
	seen := map[string]bool{}
	for p.take(","); !p.atEnd(); p.take(",") {
		option := p.next()
		keyword := strings.ToUpper(option.text)
		if keyword == "C" {
			keyword = "COLLECTION"
		}
		opened := p.take("(")
		switch {
		case !option.isName():
			p.report(option, "%s is out of place: give an option, or end the directive with ;", option)
			continue
		case !slices.Contains(known, keyword):
			p.unknown("option", option, known)
			if !opened {
				continue
			}
		case !opened:
			p.report(option, "a ( is missing after %s: write %s(VALUE)", option, keyword)
		default:
			if seen[keyword] {
				p.report(option, "%s is given twice: keep one", option)
			}
			seen[keyword] = true
			before := len(p.problems)
			value(keyword)
			if !p.peek(0).is(")") && len(p.problems) == before {
				p.report(p.previous, "a ) is missing after %s, before %s", p.previous, p.peek(0))
			}
		}
		p.skipValue(known)
	}
}

func (p *parser) atOption(known []string) bool {
	return (p.peek(0).is(known...) || p.peek(0).is("C")) && p.peek(1).is("(")
}

func (p *parser) skipValue(known []string) {
	for !p.take(")") && !p.atEnd() && !p.atOption(known) {
		p.next()
	}
}

func (p *parser) choice(keyword string, values ...string) string {
	w := p.value("the value of " + keyword)
	if w.text != "" && !w.is(values...) {
		p.unknown("value of "+keyword, w, values)
	}
	return strings.ToLower(w.text)
}

func (p *parser) limit(keyword string) int64 {
	p.take("+")
	w := p.value("the value of " + keyword)
	n, err := strconv.ParseInt(w.text, 10, 32)
	if w.text != "" && (err != nil || n < NoLimit) {
		p.report(w, "%s is not a value for %s: use -1 for no limit, or 0 to %d", w, keyword, math.MaxInt32)
	}
	return n
}

func (p *parser) replacement() Replacement {
	return Replacement(p.choice("REPLACE", string(ReplaceNo), string(ReplaceYes), string(ReplacePrompt)))
}

// privilegeNames are those that one kind of directive takes.
type privilegeNames struct {
	long  []authority.Privilege
	short map[string]authority.Privilege
}

var (
	queuePrivileges = privilegeNames{authority.OnQueue, map[string]authority.Privilege{
		"D": authority.Deliver, "F": authority.Fetch, "B": authority.Browse,
		"GP": authority.GetProp, "SP": authority.SetProp, "GS": authority.GetSec, "SS": authority.SetSec,
		"ALL": authority.All,
	}}
	adminPrivileges = privilegeNames{authority.OnManager, map[string]authority.Privilege{
		"U": authority.Unlimited, "D": authority.Display,
	}}
)

// grants reads the value of PRIVILEGES.
func (p *parser) grants(known privilegeNames) (grants []Grant) {
	for p.peek(0).isName() && !p.peek(1).is("(") && !p.atDirective() {
		name := p.next()
		g := Grant{At: name.at, Who: p.grantee(name)}
		if !p.take("=") {
			p.report(name, "an = is missing after %s: write %s=PRIVILEGE", name, name.text)
			return grants
		}
		g.Privileges = append(g.Privileges, p.privilege(known))
		for p.takePrivilegeSeparator() {
			g.Privileges = append(g.Privileges, p.privilege(known))
		}
		grants = append(grants, g)
	}
	return grants
}

// takePrivilegeSeparator reports whether the grantee has another privilege. A comma may come before
// the next grantee instead, and is taken either way.
func (p *parser) takePrivilegeSeparator() bool {
	return p.take("+") || p.take(",") && p.peek(0).isName() && !p.peek(1).is("=")
}

func (p *parser) privilege(known privilegeNames) authority.Privilege {
	w := p.value("a privilege")
	if privilege, ok := known.short[strings.ToUpper(w.text)]; ok {
		return privilege
	}
	privilege := authority.Privilege(strings.ToLower(w.text))
	if w.text != "" && !slices.Contains(known.long, privilege) {
		p.unknown("privilege", w, append(spell(known.long), slices.Sorted(maps.Keys(known.short))...))
	}
	return privilege
}

func spell(privileges []authority.Privilege) []string {
	words := make([]string, len(privileges))
	for i, privilege := range privileges {
		words[i] = strings.ToUpper(string(privilege))
	}
	return words
}
