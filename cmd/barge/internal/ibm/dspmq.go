package ibm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/internal/version"
)

var dspmqSyntax = syntax{
	usage:    "dspmq [-m MANAGER] [-o status|default|standby|installation|all]... [-s] [-n] [-a] [-x]",
	switches: "s n a x",
	valued:   "m o",
}

// dspmqParts are what -o can choose, in the order that they are shown.
const dspmqParts = "status default standby installation"

// Dspmq lists the managers, and says whether each is running.
func Dspmq(args []string) int { return finish(dspmq(args)) }

func dspmq(args []string) error {
	c, err := dspmqSyntax.parse(args)
	if err != nil {
		return err
	}
	parts, err := chosenParts(c)
	if err != nil {
		return err
	}
	managers := allManagers()
	if c.has("m") {
		l, err := findNamed(c.value("m"))
		if err != nil {
			return errBadName // alone, since scripts compare the whole output
		}
		managers = []local{l}
	}
	for _, l := range managers {
		now := l.state()
		if c.has("a") && now.ended() {
			continue
		}
		line := fmt.Sprintf("%-57s %s", "QMNAME("+l.name+")", strings.Join(describe(l, now, parts, c.has("n")), " "))
		if err := display.Line(line); err != nil {
			return err
		}
		if c.has("x") && now == running {
			host, _ := os.Hostname()
			say("    INSTANCE(%s) %s", host, keyword("MODE", "Active", c.has("n")))
		}
	}
	return nil
}

func chosenParts(c commandLine) (parts []string, err error) {
	for _, part := range c.values["o"] {
		part = strings.ToLower(part)
		switch {
		case part == "all":
			parts = strings.Fields(dspmqParts)
		case among(dspmqParts, part):
			parts = append(parts, part)
		default:
			return nil, dspmqSyntax.refuse("Barge has no -o %q", part)
		}
	}
	if len(parts) == 0 || c.has("s") {
		parts = append(parts, "status")
	}
	return parts, nil
}

// keyword writes KEY(value). With -n, IBM's values are not translated, and are in capitals.
func keyword(key, value string, untranslated bool) string {
	if untranslated {
		value = strings.ToUpper(value)
	}
	return key + "(" + value + ")"
}

func describe(l local, now state, parts []string, untranslated bool) (fields []string) {
	if slices.Contains(parts, "status") {
		fields = append(fields, keyword("STATUS", string(now), untranslated))
	}
	if slices.Contains(parts, "default") {
		fields = append(fields, keyword("DEFAULT", display.YesOrNo(l.name == defaultName()), untranslated))
	}
	if slices.Contains(parts, "standby") {
		standby := "Not permitted"
		if now.ended() {
			standby = "Not applicable"
		}
		fields = append(fields, keyword("STANDBY", standby, untranslated))
	}
	if slices.Contains(parts, "installation") {
		fields = append(fields, "INSTNAME(Barge)", "INSTPATH("+installation()+")",
			"INSTVER("+strings.Trim(version.Running(), "v()")+")")
	}
	return fields
}

// installation returns the tree that this program was run from. The executable itself is elsewhere.
func installation() string {
	link, _ := exec.LookPath(os.Args[0])
	link, _ = filepath.Abs(link)
	return filepath.Dir(filepath.Dir(link))
}
