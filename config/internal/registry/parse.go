package registry

import (
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/config/internal/textpos"
)

var directiveWords = []string{"USER", "GROUP", "QUEUE", "ADMIN"}

// A parser goes on after a mistake, so that one pass finds them all.
type parser struct {
	file     File
	words    []word
	previous word
	who      map[string]string // the grantee that each of the file's names stands for
	isGroup  map[string]bool
	problems []textpos.Problem
}

// Parse reads text. The File is of no use if there are problems.
func Parse(path, text string) (File, []textpos.Problem) {
	p := parser{who: map[string]string{}, isGroup: map[string]bool{}}
	p.words, p.problems = scan(path, text)
	for p.peek(0).text != "" {
		keyword := p.next()
		switch {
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
	for _, u := range p.file.Users {
		if p.isGroup[u.Login] {
			p.report(word{at: u.At},
				"%q is a group's name too, and a grant could not tell them apart: rename the group", u.Login)
		}
	}
	return p.file, p.problems
}

func (p *parser) peek(ahead int) word { return p.words[min(ahead, len(p.words)-1)] }

func (p *parser) next() word {
	p.previous = p.peek(0)
	if len(p.words) > 1 {
		p.words = p.words[1:]
	}
	return p.previous
}

func (p *parser) take(mark string) bool {
	if !p.peek(0).is(mark) {
		return false
	}
	p.next()
	return true
}

func (p *parser) report(w word, format string, args ...any) {
	p.problems = append(p.problems, w.at.Problemf(format, args...))
}

func (p *parser) unknown(what string, w word, known []string) {
	p.report(w, "%v", suggest.Unknown(what, w.text, known))
}

// atDirective reports whether the next word begins a directive. A name may be spelt like one.
func (p *parser) atDirective() bool {
	w := p.peek(0)
	_, isDefined := p.who[w.text]
	return w.is(directiveWords...) && p.peek(1).isName() && (!isDefined || p.peek(2).is("("))
}

func (p *parser) atEnd() bool { return p.peek(0).is(";", "") || p.atDirective() }

func (p *parser) skipDirective() {
	for !p.atEnd() {
		p.next()
	}
}

func (p *parser) end() {
	w := p.peek(0)
	switch {
	case p.take(";"):
	case p.atEnd():
		p.report(p.previous, "a ; is missing after %s, before %s", p.previous, w)
	default:
		p.report(w, "%s is out of place: end the directive with ;", w)
		p.skipDirective()
	}
}

// value takes a name or a number. If none is there, it reports that and returns a word with no text.
func (p *parser) value(what string) word {
	if !p.peek(0).isName() {
		p.report(p.peek(0), "%s is missing before %s", what, p.peek(0))
		return word{}
	}
	return p.next()
}

// name is value for a word that has a limit on its length, and must pass a check.
func (p *parser) name(what string, limit int, check func(string) error) word {
	w := p.value(what)
	if w.text == "" {
		return w
	}
	length := utf8.RuneCountInString(w.text)
	if length > limit {
		p.report(w, "%s is too long for %s: it has %d characters, and may have %d", w, what, length, limit)
	} else if err := check(w.text); err != nil {
		p.report(w, "%v", err)
	}
	return w
}

func (p *parser) define(name word, who string, isGroup bool) {
	earlier, defined := p.who[name.text]
	if defined && (isGroup || p.isGroup[name.text] || earlier != who) {
		p.report(name, "%s is defined already: give each user and group a name of its own", name)
	}
	p.who[name.text] = who
	p.isGroup[name.text] = isGroup
}

func (p *parser) user() {
	name := p.name("a user's name", MaxName, names.CheckGrantee)
	if name.text == "" {
		return
	}
	if p.atDirective() && p.peek(0).at.Line > name.at.Line {
		p.report(name, "a login id is missing after %s", name)
		p.define(name, name.text, false)
		return
	}
	login := p.name("a login id", MaxLogin, names.CheckUser)
	if login.text != "" {
		p.file.Users = append(p.file.Users, User{At: login.at, Login: login.text})
	}
	p.define(name, login.text, false)
}

func (p *parser) group() {
	name := p.name("a group's name", MaxName, names.CheckGrantee)
	if name.text == "" {
		return
	}
	group := Group{At: name.at, Name: name.text}
	for p.take(","); p.peek(0).isName() && !p.atDirective(); p.take(",") {
		member := p.next()
		if p.isGroup[member.text] || member.is(names.Anonymous) {
			p.report(member, "%s is no user, so it cannot be a member", member)
			continue
		}
		login := p.grantee(member)
		if !slices.Contains(group.Members, login) {
			group.Members = append(group.Members, login)
		}
	}
	p.define(name, name.text, true)
	p.file.Groups = append(p.file.Groups, group)
}

// grantee returns who one of the file's names stands for.
func (p *parser) grantee(name word) string {
	if name.is(names.Anonymous) {
		return names.Anonymous
	}
	if who, ok := p.who[name.text]; ok {
		return who
	}
	advice := "define it first, with USER or GROUP"
	if len(p.problems) < textpos.MaxShown { // the search is slow
		nearest := suggest.Nearest(name.text, maps.Keys(p.who))
		if nearest != "" {
			advice = "did you mean " + strconv.Quote(nearest) + "? If not, " + advice
		}
	}
	p.report(name, "%s is not a defined user or group: %s", name, advice)
	return name.text
}

func (p *parser) queue(keyword word) {
	var name word
	if p.atOption(queueOptions) {
		p.report(p.peek(0), "a queue's name is missing before %s", p.peek(0))
	} else {
		name = p.name("a queue's name", MaxName, names.Check)
	}
	q := &Queue{Name: name.text, MaxDepth: NoLimit, MaxLength: NoLimit}
	d := Directive{At: keyword.at, Queue: q, Replace: ReplaceNo}
	p.options(queueOptions, func(option string) {
		switch option {
		case "COLLECTION":
			q.Name = p.name("a collection's name", MaxName, names.Check).text + ":" + name.text
		case "MSGPSIST":
			q.Persistent = p.choice(option, "no", "yes") == "yes"
		case "MSGDLVMODE":
			q.Notice = p.choice(option, "default", "fetch", "notice") == "notice"
		case "MAXDEPTH":
			q.MaxDepth = p.limit(option)
		case "MAXMSGL":
			q.MaxLength = p.limit(option)
			q.MaxLengthAt = p.previous.at
		case "PRIVILEGES":
			d.Grants = p.grants(queuePrivileges)
		case "REPLACE":
			d.Replace = p.replacement()
		}
	})
	p.file.Directives = append(p.file.Directives, d)
}

func (p *parser) admin() {
	var grants []Grant
	replace := ReplaceNo
	p.options(adminOptions, func(option string) {
		switch option {
		case "PRIVILEGES":
			grants = p.grants(adminPrivileges)
		case "REPLACE":
			replace = p.replacement()
		}
	})
	var directives []Directive
	for _, g := range grants {
		i := slices.IndexFunc(directives, func(d Directive) bool { return d.Grants[0].Who == g.Who })
		if i >= 0 {
			directives[i].Grants = append(directives[i].Grants, g)
		} else {
			directives = append(directives, Directive{At: g.At, Grants: []Grant{g}, Replace: replace})
		}
	}
	p.file.Directives = append(p.file.Directives, directives...)
}
