package mqsc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/config"
)

// A condition is a WHERE.
type condition struct {
	keyword, operator, value string
	numeric                  bool
}

// counts are the keywords that are numbers, and that no DEFINE sets.
const counts = "BYTSRCVD BYTSSENT CMDLEVEL CONNS CURDEPTH CURFSIZE CURMSGS HBINT IPPROCS MAXPRTY MSGAGE MSGS " +
	"NETTIME NUMMSGS OPPROCS PID SUBCOUNT UNCOM XQMSGSA"

// states gives IBM's values of the keywords that are words, and that no DEFINE sets.
var states = map[string]string{
	"STATUS": "BINDING INACTIVE INITIALIZING PAUSED QUIESCING REQUESTING RETRYING RUNNING STARTING STOPPED " +
		"STOPPING SWITCHING",
	"CHLTYPE":  ibmChannelTypes,
	"TYPE":     ibmQueueTypes + " " + ruleTypes + " QUEUE HANDLE CONN QMGR LOCAL CLUSTER TOPIC SUB",
	"DEFTYPE":  "PREDEFINED PERMDYN TEMPDYN SHAREDYN",
	"INPUT":    "SHARED EXCL NO",
	"APPLTYPE": "USER SYSTEM SYSTEMEXT BATCH CHINIT CICS IMS RRSBATCH",
	"UOWSTATE": "NONE ACTIVE PREPARED UNRESOLVED",
	"SUBTYPE":  "ADMIN API PROXY",
	"TRPTYPE":  ibmTransports,
	"AUTHTYPE": ibmAuthInfoTypes,
	"INDOUBT":  "YES NO", "STOPREQ": "YES NO", "BROWSE": "YES NO", "OUTPUT": "YES NO",
	"DURABLE": "YES NO", "RETAINED": "YES NO",
}

// parseCondition refuses one that no object could meet by its very wording, lest it pass for an all-clear.
func (g glossary) parseCondition(c command) (*condition, error) {
	items := c.given.List("WHERE")
	if len(items) == 2 {
		items = append(items, "") // a blank value has no item
	}
	if len(items) != 3 || !among("EQ NE LT GT LE GE LK NL CT EX CTG EXG", items[1]) {
		return nil, syntaxError("write WHERE(CURDEPTH GT 0), " +
			"with one of EQ, NE, LT, GT, LE, GE, LK, NL, CT, EX, CTG and EXG")
	}
	w := &condition{keyword: canonical(items[0]), operator: items[1], value: items[2]}
	switch {
	case g.lacks[w.keyword]:
		return nil, unsupported("%s for WHERE to test: choose by another keyword", w.keyword)
	case !g.hasValue(w.keyword) || w.keyword == "CURRENT":
		return nil, g.errUnknown(c, w.keyword)
	}
	return w, w.check(g.valued[w.keyword])
}

// check also settles whether the condition is about numbers.
func (w *condition) check(defined values) error {
	if w.keyword == "UNCOM" && among("YES NO", w.value) && among("EQ NE", w.operator) {
		none := (w.value == "NO") == (w.operator == "EQ")
		w.operator = "GT"
		if none {
			w.operator = "EQ"
		}
		w.value = "0"
	}
	_, err := strconv.ParseInt(w.value, 10, 64)
	isNumber := err == nil
	compares := among("EQ NE LT GT LE GE", w.operator)
	isDefault := w.keyword == "MAXFSIZE" && w.value == "DEFAULT"
	w.numeric = among(counts, w.keyword) || defined.numeric() && !isDefault
	switch {
	case w.numeric && (!isNumber || !compares):
		return syntaxError("%s is a number: compare it with a whole number, by EQ, NE, LT, GT, LE or GE", w.keyword)
	case w.numeric || !compares:
		return nil
	case states[w.keyword] != "":
		w.value = canonical(w.value)
		if !among(states[w.keyword], w.value) {
			return errNotAmong(w.keyword, w.value, states[w.keyword])
		}
	case defined.bare:
		w.value = strings.ToUpper(w.value)
		_, err := defined.in(w.keyword, w.value)
		return err
	}
	return nil
}

// numeric reports whether they take a number, and not just any text.
func (v values) numeric() bool {
	if !v.bare {
		return false
	}
	_, forNumber := v.in("", "1")
	_, forText := v.in("", "?")
	return forNumber == nil && forText != nil
}

// holds is false of an object that has no such attribute, as in IBM MQ.
func (w *condition) holds(attributes config.Attributes) bool {
	value, has := attributes[w.keyword]
	if !has {
		return false
	}
	items := strings.Split(value, "\n")
	fits := func(item string) bool { return config.Generic(w.value, item) }
	switch w.operator {
	case "LK", "NL":
		return fits(value) == (w.operator == "LK")
	case "CT", "EX":
		return slices.Contains(items, w.value) == (w.operator == "CT")
	case "CTG", "EXG":
		return slices.ContainsFunc(items, fits) == (w.operator == "CTG")
	}
	if !w.numeric {
		return ordered(w.operator, cmp.Compare(value, w.value))
	}
	if value == "NO" { // which is UNCOM's 0
		items[0] = "0"
	}
	have, err := strconv.ParseInt(items[0], 10, 64)
	if err != nil { // such as MAXFSIZE(DEFAULT)
		return w.operator == "NE"
	}
	want, _ := strconv.ParseInt(w.value, 10, 64) // check has seen to it
	return ordered(w.operator, cmp.Compare(have, want))
}

// ordered reports whether the outcome of a comparison is one that an operator asks for.
func ordered(operator string, order int) bool {
	switch {
	case order < 0:
		return among("NE LT LE", operator)
	case order > 0:
		return among("NE GT GE", operator)
	}
	return among("EQ LE GE", operator)
}
