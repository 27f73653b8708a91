package ibm

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
)

var dmpmqcfgSyntax = syntax{
	usage: "dmpmqcfg [-m MANAGER] [-a] [-z] [-t TYPE] [-n NAME] [-x object|authrec|chlauth|sub|all] " +
		"[-o mqsc|1line|setmqaut]",
	switches: "a z",
	valued:   "m t n x o",
}

// The classes of command that -x chooses.
const (
	classObject       = "object"
	classAuthority    = "authrec"
	classChannelRule  = "chlauth"
	classSubscription = "sub"
)

// A dumped command is one from the manager's dump.
type dumped struct {
	mqsc.Outline
	text    string // as it came, on several lines
	oneLine string
}

func (d dumped) class() string {
	switch {
	case among("AUTHREC GRANT USER GROUP", d.Noun):
		return classAuthority
	case among("CHLAUTH LOCKOUT", d.Noun):
		return classChannelRule
	case d.Noun == "SUB":
		return classSubscription
	}
	return classObject
}

// object returns what the command defines, or gives authority on.
func (d dumped) object() object {
	switch {
	case d.Noun == "AUTHREC":
		return object{d.Given["OBJTYPE"], d.Given["PROFILE"]}
	case among("QLOCAL QMODEL QALIAS QREMOTE", d.Noun):
		return object{"QUEUE", d.Name}
	}
	return object{d.Noun, d.Name}
}

// dumpOf returns the manager's definitions, and what they leave out.
func dumpOf(mgr *manager.Handle) (commands []dumped, omissions []string, err error) {
	items, err := manager.Ask[admin.Dumped](mgr, admin.Request{Verb: admin.Dump, Format: config.MQSC})
	if err != nil {
		return nil, nil, err
	}
	var whole, pending strings.Builder
	for _, item := range items {
		whole.Write(item.Piece)
		if item.Omission != "" {
			omissions = append(omissions, item.Omission)
		}
	}
	var scanner mqsc.Scanner
	for line := range strings.Lines(whole.String()) {
		if !strings.HasPrefix(line, "*") {
			pending.WriteString(line)
		}
		for _, s := range scanner.Scan(line) {
			commands = append(commands, dumped{s.Outline(), pending.String(), s.Text + "\n"})
			pending.Reset()
		}
	}
	return commands, omissions, nil
}

// A selection is the part of a dump that is wanted.
type selection struct {
	classes []string
	typ     string // empty for all
	name    string // which may have a *
	format  string
}

func selectionIn(c commandLine) (selection, error) {
	typ := strings.ToLower(cmp.Or(c.value("t"), "all"))
	s := selection{typ: objectTypes[typ], name: cmp.Or(c.value("n"), "*")}
	s.format = strings.ToLower(cmp.Or(c.value("o"), "mqsc"))
	if s.typ == "" && typ != "all" {
		return s, dmpmqcfgSyntax.refuse("-t %q is no type of object: use one such as queue, channel or all", typ)
	}
	if !among("mqsc 1line setmqaut", s.format) {
		return s, dmpmqcfgSyntax.refuse("Barge has no -o %q", s.format)
	}
	for _, class := range c.values["x"] {
		class = strings.ToLower(class)
		if !among("all object authrec chlauth sub", class) {
			return s, dmpmqcfgSyntax.refuse("Barge has no -x %q", class)
		}
		s.classes = append(s.classes, class)
	}
	return s, nil
}

func (s selection) wants(d dumped) bool {
	o := d.object()
	inClass := s.classes == nil || slices.Contains(s.classes, "all") || slices.Contains(s.classes, d.class())
	return inClass && (s.typ == "" || s.typ == o.typ) && config.Generic(s.name, o.name)
}

// Dmpmqcfg prints a manager's definitions, as MQSC or as setmqaut commands.
func Dmpmqcfg(args []string) int { return finish(dmpmqcfg(args)) }

func dmpmqcfg(args []string) error {
	c, err := dmpmqcfgSyntax.parse(args)
	if err != nil {
		return err
	}
	s, err := selectionIn(c)
	if err != nil {
		return err
	}
	l, err := find(c.value("m"))
	if err != nil {
		return err
	}
	commands, omissions, err := dumpOf(l.handle())
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, d := range commands {
		switch {
		case !s.wants(d):
		case s.format == "mqsc":
			out.WriteString(d.text)
		case s.format == "1line":
			out.WriteString(d.oneLine)
		case d.Noun == "AUTHREC":
			out.WriteString(asSetmqaut(l.name, d))
		case d.class() == classAuthority:
			omissions = append(omissions, d.Noun+"("+d.Name+"), which setmqaut cannot express: use -o mqsc")
		}
	}
	if !c.has("z") {
		for _, omission := range omissions {
			display.Warnf("left out: %s", omission)
		}
	}
	_, err = os.Stdout.Write(display.SafeFor(os.Stdout, []byte(out.String())))
	return err
}

// asSetmqaut writes a line for a shell.
func asSetmqaut(managerName string, d dumped) string {
	shellQuote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	o := d.object()
	words := []string{"setmqaut", "-m", shellQuote(managerName), "-t", strings.ToLower(o.typ)}
	if o.name != "" {
		words = append(words, "-n", shellQuote(o.name))
	}
	for _, who := range d.Given.List("PRINCIPAL") {
		words = append(words, "-p", shellQuote(who))
	}
	for _, word := range d.Given.List("AUTHADD") {
		words = append(words, "+"+strings.ToLower(word))
	}
	for _, word := range d.Given.List("AUTHRMV") {
		words = append(words, "-"+strings.ToLower(word))
	}
	return strings.Join(words, " ") + "\n"
}
