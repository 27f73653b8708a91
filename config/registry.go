package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
)

// The registry format's own limits.
const (
	maxRegistryName = 32
	maxLogin        = 20
)

// A replacement is what a directive does to something that exists.
type replacement string

const (
	replaceNo     replacement = "no"
	replaceYes    replacement = "yes"
	replacePrompt replacement = "prompt"
)

// A directive is a QUEUE, or one grantee of an ADMIN, which has no queue.
type directive struct {
	spot
	queue   Queue
	grants  []Grant
	replace replacement
}

// A registry is a parsed registry file.
type registry struct {
	users      []located[User]
	groups     []located[Group]
	directives []directive
}

type located[T any] struct {
	spot
	def T
}

var (
	directiveWords = []string{"USER", "GROUP", "QUEUE", "ADMIN"}
	queueOptions   = []string{"COLLECTION", "MSGPSIST", "MSGDLVMODE", "MAXDEPTH", "MAXMSGL", "PRIVILEGES", "REPLACE"}
	adminOptions   = []string{"PRIVILEGES", "REPLACE"}

	queueAbbreviations = map[string]Privilege{"D": Deliver, "F": Fetch, "B": Browse, "GP": GetProp, "SP": SetProp, "GS": GetSec, "SS": SetSec, "ALL": All}
	adminAbbreviations = map[string]Privilege{"U": Unlimited, "D": Display}
)

// A registryParser goes on after a mistake, so that one pass finds them all.
type registryParser struct {
	registry
	words    []word
	previous word
	who      map[string]string // the grantee that each of the file's names stands for
	groups   map[string]bool
	problems Problems
	warnings []string
}

func parseRegistry(path, text string) (r registry, warnings []string, problems Problems) {
	p := registryParser{who: map[string]string{}, groups: map[string]bool{}}
	for p.words, p.problems = scanRegistry(path, text); p.peek(0).text != ""; {
		switch keyword := p.next(); {
		case keyword.is(";"):
			continue
		case keyword.is("USER"):
			p.user()
		case keyword.is("GROUP"):
			p.group()
		case keyword.is("QUEUE"):
			p.queue(keyword)
		case keyword.is("ADMIN"):
			p.admin()
		default:
			p.unknown("directive", keyword, directiveWords)
			p.skipDirective()
			continue
		}
		p.end()
	}
	for _, u := range p.users {
		if p.groups[u.def.Name] {
			p.problems = append(p.problems, u.problem("%q is a group's name too, and a grant could not tell them apart: rename the group", u.def.Name))
		}
	}
	return p.registry, p.warnings, p.problems
}

func (p *registryParser) peek(ahead int) word { return p.words[min(ahead, len(p.words)-1)] }

func (p *registryParser) next() word {
	if p.previous = p.peek(0); len(p.words) > 1 {
		p.words = p.words[1:]
	}
	return p.previous
}

func (p *registryParser) take(mark string) bool {
	if !p.peek(0).is(mark) {
		return false
	}
	p.next()
	return true
}

func (p *registryParser) report(at word, format string, args ...any) {
	p.problems = append(p.problems, at.problem(format, args...))
}

func (p *registryParser) unknown(what string, w word, known []string) {
	p.report(w, "%v", suggest.Unknown(what, w.text, known))
}

// atDirective reports whether the next word begins a directive. A name may be spelt like one.
func (p *registryParser) atDirective() bool {
	w := p.peek(0)
	_, isDefined := p.who[w.text]
	return w.is(directiveWords...) && p.peek(1).isName() && (!isDefined || p.peek(2).is("("))
}

func (p *registryParser) atEnd() bool { return p.peek(0).is(";", "") || p.atDirective() }

func (p *registryParser) skipDirective() {
	for !p.atEnd() {
		p.next()
	}
}

func (p *registryParser) end() {
	switch w := p.peek(0); {
	case p.take(";"):
	case p.atEnd():
		p.report(p.previous, "a ; is missing after %s, before %s", p.previous, w)
	default:
		p.report(w, "%s is out of place: end the directive with ;", w)
		p.skipDirective()
	}
}

// name returns a word with no text if none is there.
func (p *registryParser) name(what string, limit int, check func(string) error) word {
	if !p.peek(0).isName() {
		p.report(p.peek(0), "%s is missing before %s", what, p.peek(0))
		return word{}
	}
	w := p.next()
	if length := utf8.RuneCountInString(w.text); length > limit {
		p.report(w, "%s is too long for %s: it has %d characters, and may have %d", w, what, length, limit)
	} else if err := check(w.text); err != nil {
		p.report(w, "%v", err)
	}
	return w
}

func (p *registryParser) define(name word, who string, isGroup bool) {
	if earlier, defined := p.who[name.text]; defined && (isGroup || p.groups[name.text] || earlier != who) {
		p.report(name, "%s is defined already: give each user and group a name of its own", name)
	}
	p.who[name.text], p.groups[name.text] = who, isGroup
}

func (p *registryParser) user() {
	name := p.name("a user's name", maxRegistryName, names.CheckGrantee)
	if name.text == "" {
		return
	}
	login := name
	if p.atDirective() && p.peek(0).line > name.line {
		p.report(name, "a login id is missing after %s", name)
	} else if login = p.name("a login id", maxLogin, names.CheckUser); login.text != "" {
		p.users = append(p.users, located[User]{login.spot, User{Name: login.text}})
	}
	p.define(name, login.text, false)
}

func (p *registryParser) group() {
	name := p.name("a group's name", maxRegistryName, names.CheckGrantee)
	if name.text == "" {
		return
	}
	group := Group{Name: name.text}
	for p.take(","); p.peek(0).isName() && !p.atDirective(); p.take(",") {
		member := p.next()
		if p.groups[member.text] || member.is(Anonymous) {
			p.report(member, "%s is no user, so it cannot be a member", member)
		} else if login := p.grantee(member); !slices.Contains(group.Members, login) {
			group.Members = append(group.Members, login)
		}
	}
	p.define(name, name.text, true)
	p.registry.groups = append(p.registry.groups, located[Group]{name.spot, group})
}

func (p *registryParser) grantee(name word) string {
	who, defined := p.who[name.text]
	if name.is(Anonymous) {
		return Anonymous
	} else if defined {
		return who
	}
	advice := "define it first, with USER or GROUP"
	if len(p.problems) < maxProblemsShown { // the search is slow
		if nearest := Nearest(name.text, maps.Keys(p.who)); nearest != "" {
			advice = "did you mean " + strconv.Quote(nearest) + "? If not, " + advice
		}
	}
	p.report(name, "%s is not a defined user or group: %s", name, advice)
	return name.text
}

// options calls value with each option's keyword, between its parentheses.
func (p *registryParser) options(known []string, value func(keyword string)) {
	seen := map[string]bool{}
	for p.take(","); !p.atEnd(); p.take(",") {
		option := p.next()
		keyword := strings.ToUpper(option.text)
		if keyword == "C" {
			keyword = "COLLECTION"
		}
		switch opened := p.take("("); {
		case !option.isName():
			p.report(option, "%s is out of place: give an option, or end the directive with ;", option)
			continue
		case !slices.Contains(known, keyword):
			if p.unknown("option", option, known); !opened {
				continue
			}
		case !opened:
			p.report(option, "a ( is missing after %s: write %s(VALUE)", option, keyword)
			p.skipValue(known)
			continue
		default:
			if seen[keyword] {
				p.report(option, "%s is given twice: keep one", option)
			}
			seen[keyword] = true
			before := len(p.problems)
			if value(keyword); !p.peek(0).is(")") && len(p.problems) == before {
				p.report(p.previous, "a ) is missing after %s, before %s", p.previous, p.peek(0))
			}
		}
		p.skipValue(known)
	}
}

func (p *registryParser) atOption(known []string) bool {
	return (p.peek(0).is(known...) || p.peek(0).is("C")) && p.peek(1).is("(")
}

func (p *registryParser) skipValue(known []string) {
	for !p.take(")") && !p.atEnd() && !p.atOption(known) {
		p.next()
	}
}

func (p *registryParser) choice(keyword string, values ...string) string {
	w := p.name("the value of "+keyword, math.MaxInt, func(string) error { return nil })
	if w.text != "" && !w.is(values...) {
		p.unknown("value of "+keyword, w, values)
	}
	return strings.ToLower(w.text)
}

func (p *registryParser) limit(keyword string) int64 {
	p.take("+")
	w := p.name("the value of "+keyword, math.MaxInt, func(string) error { return nil })
	n, err := strconv.ParseInt(w.text, 10, 32)
	if w.text != "" && (err != nil || n < NoLimit) {
		p.report(w, "%s is not a value for %s: use -1 for no limit, or 0 to %d", w, keyword, math.MaxInt32)
	}
	return n
}

func (p *registryParser) replacement() replacement {
	return replacement(p.choice("REPLACE", string(replaceNo), string(replaceYes), string(replacePrompt)))
}

func (p *registryParser) privileges(short map[string]Privilege, long []Privilege) (grants []located[Grant]) {
	for p.peek(0).isName() && !p.peek(1).is("(") && !p.atDirective() {
		name := p.next()
		g := Grant{Who: p.grantee(name)}
		if !p.take("=") {
			p.report(name, "an = is missing after %s: write %s=PRIVILEGE", name, name.text)
			return grants
		}
		// After a comma comes another privilege, or the next grantee.
		for more := true; more; more = p.take("+") || p.take(",") && p.peek(0).isName() && !p.peek(1).is("=") {
			w := p.name("a privilege", math.MaxInt, func(string) error { return nil })
			privilege := cmp.Or(short[strings.ToUpper(w.text)], Privilege(strings.ToLower(w.text)))
			if g.Privileges = append(g.Privileges, privilege); w.text != "" && short[strings.ToUpper(w.text)] == "" && !slices.Contains(long, privilege) {
				p.unknown("privilege", w, privilegeWords(short, long))
			}
		}
		grants = append(grants, located[Grant]{name.spot, g})
	}
	return grants
}

func privilegeWords(short map[string]Privilege, long []Privilege) (words []string) {
	for _, privilege := range long {
		words = append(words, strings.ToUpper(string(privilege)))
	}
	return append(words, slices.Sorted(maps.Keys(short))...)
}

func (p *registryParser) queue(keyword word) {
	var name word
	if p.atOption(queueOptions) {
		p.report(p.peek(0), "a queue's name is missing before %s", p.peek(0))
	} else {
		name = p.name("a queue's name", maxRegistryName, CheckName)
	}
	d := directive{spot: keyword.spot, queue: registryQueue(name.text, false), replace: replaceNo}
	q := &d.queue
	p.options(queueOptions, func(keyword string) {
		switch keyword {
		case "COLLECTION":
			q.Name = p.name("a collection's name", maxRegistryName, CheckName).text + ":" + name.text
		case "MSGPSIST":
			q.Persistent = p.choice(keyword, "no", "yes") == "yes"
			q.MemoryOnly, q.PurgeOnClose = !q.Persistent, !q.Persistent
		case "MSGDLVMODE":
			if p.choice(keyword, "default", "fetch", "notice") == "notice" {
				q.DeliveryMode = Notice
			}
		case "MAXDEPTH":
			q.MaxDepth = p.limit(keyword)
		case "MAXMSGL":
			if n := p.limit(keyword); n > MaxLength {
				p.warnings = append(p.warnings, p.previous.problem("MAXMSGL(%d) is taken as 100 MiB, the most that a body may be", n).String())
			} else if n != NoLimit {
				q.MaxLength = Size(n)
			}
		case "PRIVILEGES":
			for _, g := range p.privileges(queueAbbreviations, QueuePrivileges) {
				d.grants = append(d.grants, g.def)
			}
		default:
			d.replace = p.replacement()
		}
	})
	for i := range d.grants {
		d.grants[i].Queue = Pattern(q.Name)
	}
	p.directives = append(p.directives, d)
}

// registryQueue returns a queue with the format's defaults.
func registryQueue(name string, persistent bool) Queue {
	q := NewQueue(name, FromCommand)
	q.MaxLength, q.Persistent, q.MemoryOnly, q.PurgeOnClose = MaxLength, persistent, !persistent, !persistent
	return q
}

func (p *registryParser) admin() {
	var grants []located[Grant]
	replace := replaceNo
	p.options(adminOptions, func(keyword string) {
		if keyword == "PRIVILEGES" {
			grants = p.privileges(adminAbbreviations, AdminPrivileges)
		} else {
			replace = p.replacement()
		}
	})
	first := len(p.directives)
	for _, g := range grants {
		if at := slices.IndexFunc(p.directives[first:], func(d directive) bool { return d.grants[0].Who == g.def.Who }); at >= 0 {
			p.directives[first+at].grants = append(p.directives[first+at].grants, g.def)
		} else {
			p.directives = append(p.directives, directive{spot: g.spot, grants: []Grant{g.def}, replace: replace})
		}
	}
}
