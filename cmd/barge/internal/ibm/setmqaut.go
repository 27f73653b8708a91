package ibm

import (
	"fmt"
	"slices"
	"strings"
)

var setmqautSyntax = syntax{
	usage: "setmqaut [-m MANAGER] -t TYPE [-n PROFILE] {-p USER | -g GROUP}... " +
		"{+AUTHORITY | -AUTHORITY | -remove}...",
	switches: "remove",
	valued:   "m n t p g",
}

const authorityWords = "all alladm allmqi none altusr browse chg clr connect crt ctrl ctrlx dlt dsp get inq " +
	"passall passid pub put resume set setall setid sub system"

// objectTypes gives MQSC's OBJTYPE for each -t.
var objectTypes = map[string]string{
	"queue": "QUEUE", "q": "QUEUE", "qmgr": "QMGR", "topic": "TOPIC", "top": "TOPIC",
	"rqmname": "RQMNAME", "rqmn": "RQMNAME", "channel": "CHANNEL", "chl": "CHANNEL",
	"clntconn": "CLNTCONN", "clcn": "CLNTCONN", "listener": "LISTENER", "lstr": "LISTENER",
	"namelist": "NAMELIST", "nl": "NAMELIST", "process": "PROCESS", "prcs": "PROCESS",
	"service": "SERVICE", "srvc": "SERVICE", "authinfo": "AUTHINFO", "comminfo": "COMMINFO",
}

// An object is what an authority is on.
type object struct {
	typ  string // as in OBJTYPE
	name string // empty for the manager
}

// objectIn checks the flags that setmqaut and dspmqaut share.
func objectIn(c commandLine) (object, error) {
	o := object{objectTypes[strings.ToLower(c.value("t"))], c.value("n")}
	entities := slices.Concat(c.values["p"], c.values["g"])
	switch {
	case !c.has("t"):
		return o, badArguments(statusTypeMissing, "the object's type is missing: add -t queue, -t topic or -t qmgr")
	case o.typ == "":
		return o, badArguments(statusBadType, "-t %q is no type of object: use queue, topic or qmgr", c.value("t"))
	case o.typ == "QMGR" && o.name != "" && !strings.EqualFold(o.name, "self") && o.name != c.value("m"):
		return o, badArguments(statusNameUnwanted, "-t qmgr takes no name: leave out -n")
	case o.typ != "QMGR" && o.name == "":
		return o, badArguments(statusNameMissing, "the object's name is missing: add -n")
	case len(entities) == 0 || slices.Contains(entities, ""):
		return o, badArguments(statusEntityMissing, "a user or a group is missing: add -p or -g")
	case o.typ == "QMGR":
		o.name = ""
	}
	return o, nil
}

// findForAuthority has the status that these two commands give for an unknown manager.
func findForAuthority(name string) (local, error) {
	l, err := find(name)
	if err != nil {
		return l, errBadName.because("%s", failureOf(err).cause)
	}
	return l, nil
}

// Setmqaut gives and takes away authority, as SET AUTHREC does.
func Setmqaut(args []string) int { return finish(setmqaut(args)) }

func setmqaut(args []string) error {
	c, commands, err := authorityCommands(args)
	if err != nil {
		return err
	}
	l, err := findForAuthority(c.value("m"))
	if err != nil {
		return err
	}
	ignored := map[string]bool{}
	if err := carryOut(l.handle(), commands, ignored); err != nil {
		return err
	}
	noteIgnored(ignored)
	say("The setmqaut command completed successfully.")
	return nil
}

// authorityCommands keeps the order of the changes, since `-all +put` and `+all -put` are both common.
func authorityCommands(args []string) (c commandLine, commands []string, err error) {
	changes, rest, err := cutChanges(args)
	if err != nil {
		return c, nil, err
	}
	c, err = setmqautSyntax.parse(rest)
	if err != nil {
		return c, nil, err
	}
	o, err := objectIn(c)
	switch {
	case err != nil:
		return c, nil, err
	case len(changes) == 0 && !c.has("remove"):
		return c, nil, badArguments(statusAuthMissing, "an authority is missing: add one such as +put or -get")
	case len(changes) > 0 && c.has("remove"):
		return c, nil, badArguments(statusBadAuth, "-remove deletes the whole record: give no authority with it")
	}
	for _, record := range recordsOf(c, o) {
		if c.has("remove") {
			commands = append(commands, "DELETE AUTHREC "+record)
		}
		for _, change := range changes {
			commands = append(commands, "SET AUTHREC "+record+" "+change)
		}
	}
	return c, commands, nil
}

func recordsOf(c commandLine, o object) (records []string) {
	on := "OBJTYPE(" + o.typ + ")"
	if o.name != "" {
		on += " PROFILE(" + quote(o.name) + ")"
	}
	for _, user := range c.values["p"] {
		records = append(records, on+" PRINCIPAL("+quote(user)+")")
	}
	for _, group := range c.values["g"] {
		records = append(records, on+" GROUP("+quote(group)+")")
	}
	return records
}

// cutChanges returns each +WORD and -WORD as MQSC, and the other arguments. No flag may have its value attached,
// or a misspelt -put would name the user "ut", and take nothing away.
func cutChanges(args []string) (changes, rest []string, err error) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if !strings.HasPrefix(arg, "+") && !strings.HasPrefix(arg, "-") {
			rest = append(rest, arg)
			continue
		}
		word := strings.ToLower(arg[1:])
		switch {
		case arg[0] == '-' && among(setmqautSyntax.valued, arg[1:]):
			rest = append(rest, args[i:min(i+2, len(args))]...)
			i++
		case arg == "-remove":
			rest = append(rest, arg)
		case !among(authorityWords, word):
			return nil, nil, badArguments(statusBadAuth,
				"%q is no authority: use + or - and one of %s", arg, authorityWords)
		case arg[0] == '+':
			changes = append(changes, fmt.Sprintf("AUTHADD(%s)", strings.ToUpper(word)))
		default:
			changes = append(changes, fmt.Sprintf("AUTHRMV(%s)", strings.ToUpper(word)))
		}
	}
	return changes, rest, nil
}
