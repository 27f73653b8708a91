package registry

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Fits reports whether a name of at most limit characters would be read back as it is written.
func Fits(name string, limit int) bool {
	words, _ := scan("", name)
	first := words[0]
	isOneWord := len(words) == 2 && first.text == name && first.isName()
	return isOneWord && !first.is(directiveWords...) && utf8.RuneCountInString(name) <= limit
}

// Text writes a file whose names all pass Fits. It gives no REPLACE, and puts the administrators in one ADMIN, last.
func (f File) Text() string {
	var b strings.Builder
	for _, u := range f.Users {
		fmt.Fprintf(&b, "USER %s %[1]s;\n", u.Login)
	}
	for _, g := range f.Groups {
		fmt.Fprintf(&b, "GROUP %s;\n", strings.Join(append([]string{g.Name}, g.Members...), " "))
	}
	var admins []Grant
	for _, d := range f.Directives {
		if d.Queue == nil {
			admins = append(admins, d.Grants...)
		} else {
			writeQueue(&b, d.Queue, d.Grants)
		}
	}
	if len(admins) > 0 {
		fmt.Fprintf(&b, "ADMIN %s;\n", privilegesOption(admins))
	}
	return b.String()
}

func writeQueue(b *strings.Builder, q *Queue, grants []Grant) {
	if collection, name, ok := strings.Cut(q.Name, ":"); ok {
		fmt.Fprintf(b, "QUEUE %s COLLECTION(%s)", name, collection)
	} else {
		fmt.Fprintf(b, "QUEUE %s", q.Name)
	}
	if q.Persistent {
		b.WriteString(" MSGPSIST(yes)")
	}
	if q.Notice {
		b.WriteString(" MSGDLVMODE(notice)")
	}
	if q.MaxDepth != NoLimit {
		fmt.Fprintf(b, " MAXDEPTH(%d)", q.MaxDepth)
	}
	if q.MaxLength != NoLimit {
		fmt.Fprintf(b, " MAXMSGL(%d)", q.MaxLength)
	}
	if len(grants) > 0 {
		fmt.Fprintf(b, "\n  %s", privilegesOption(grants))
	}
	b.WriteString(";\n")
}

func privilegesOption(grants []Grant) string {
	items := make([]string, len(grants))
	for i, g := range grants {
		items[i] = g.Who + "=" + strings.Join(spell(g.Privileges), "+")
	}
	return "PRIVILEGES(" + strings.Join(items, " ") + ")"
}
