package mqsc

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
)

// A Connection is one that a program has to the manager.
type Connection struct {
	ID      uint64
	Since   time.Time
	User    string
	Program string // what it calls itself
	PID     int    // 0 for a caller from the network
	Host    string // the address of one
	Channel string // the SVRCONN that has admitted it, or the channel whose process it is
	System  bool   // it is one of the manager's own processes
	// Unsettled says that it has messages uncommitted or unacknowledged.
	Unsettled bool
	// Uses has each queue that it has open, or has put to.
	Uses map[string]wire.Access
}

func (v View) connections() []Connection {
	if v.Connections == nil {
		return nil
	}
	return v.Connections()
}

// tag keeps a name that a program has chosen from passing for another attribute.
func tag(program string) string {
	return strings.Map(func(r rune) rune {
		if r == '(' || r == ')' || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, program)
}

func (c Connection) caller() config.Attributes {
	a := config.Attributes{
		"APPLTAG": tag(c.Program), "APPLTYPE": "USER", "CHANNEL": c.Channel, "CONNAME": c.Host, "USERID": c.User,
	}
	if c.System {
		a["APPLTYPE"] = "SYSTEM"
	}
	if c.PID != 0 {
		a["PID"] = count(c.PID)
	}
	return a
}

var openOptions = []struct {
	access wire.Access
	name   string
}{
	{wire.ToFetch, "MQOO_INPUT_SHARED"},
	{wire.ToFetchAlone, "MQOO_INPUT_EXCLUSIVE"},
	{wire.ToBrowse, "MQOO_BROWSE"},
	{wire.ToDeliver, "MQOO_OUTPUT"},
}

func handleAttributes(queue string, access wire.Access) config.Attributes {
	var options []string
	for _, option := range openOptions {
		if access&option.access != 0 {
			options = append(options, option.name)
		}
	}
	return config.Attributes{"OBJNAME": queue, "OBJTYPE": "QUEUE", "OPENOPTS": strings.Join(options, "\n")}
}

// connectionRows answers DISPLAY CONN. Each handle has a row of its own.
func (v View) connectionRows(q query) (rows []row) {
	typ := strings.Replace(q.given["TYPE"], "*", "ALL", 1)
	withHandles := among("HANDLE ALL", typ)
	for _, c := range v.connections() {
		id := fmt.Sprintf("%016X", c.ID)
		if !config.Generic(q.name, id) {
			continue
		}
		a := merged(c.caller(), config.Attributes{"CONN": id, "TYPE": "CONN", "UOWSTATE": "NONE"})
		if c.Unsettled {
			a["UOWSTATE"] = "ACTIVE"
		}
		before := len(rows)
		for _, queue := range slices.Sorted(maps.Keys(c.Uses)) {
			if withHandles && v.seesQueue(queue) {
				handle := merged(a, handleAttributes(queue, c.Uses[queue]), config.Attributes{"TYPE": "HANDLE"})
				rows = append(rows, row{[]string{"CONN", "TYPE", "OBJNAME", "OBJTYPE"}, handle})
			}
		}
		if len(rows) == before && typ != "HANDLE" {
			rows = append(rows, row{[]string{"CONN", "TYPE"}, a})
		}
	}
	return rows
}

// handleRows answers DISPLAY QSTATUS TYPE(HANDLE).
func (v View) handleRows(q query) (rows []row) {
	wanted := wire.AnyAccess
	switch q.given["OPENTYPE"] {
	case "INPUT":
		wanted = wire.ToFetch | wire.ToFetchAlone
	case "OUTPUT":
		wanted = wire.ToDeliver
	}
	for _, c := range v.connections() {
		for _, queue := range slices.Sorted(maps.Keys(c.Uses)) {
			access := c.Uses[queue]
			if access&wanted == 0 || !config.Generic(q.name, queue) {
				continue
			}
			a := merged(c.caller(), config.Attributes{
				"QUEUE": queue, "TYPE": "HANDLE", "INPUT": inputOf(access),
				"OUTPUT": yesIf(access&wire.ToDeliver != 0), "BROWSE": yesIf(access&wire.ToBrowse != 0),
			})
			rows = append(rows, row{[]string{"QUEUE", "TYPE"}, a})
		}
	}
	return rows
}

func inputOf(access wire.Access) string {
	switch {
	case access&wire.ToFetchAlone != 0:
		return "EXCL"
	case access&wire.ToFetch != 0:
		return "SHARED"
	}
	return "NO"
}
