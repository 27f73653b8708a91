package ibm

import (
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/runmqsc"
)

// statusNoneRan is runmqsc's status for every failure that is not a command's.
const statusNoneRan = 20

var runmqscSyntax = syntax{
	usage:    "runmqsc [-e] [-v] [-f FILE] [-c [-u USER]] [MANAGER]",
	switches: "e v c",
	valued:   "f u",
	operands: 1,
}

// Runmqsc runs MQSC commands.
func Runmqsc(args []string) int {
	mgr, options, err := prepareMQSC(args)
	status := statusNoneRan
	if err == nil {
		err = runmqsc.Run(mgr, options)
		status = int(exit.StatusOf(err))
	}
	if err == nil {
		return 0
	}
	if err.Error() != "" {
		f := failureOf(err)
		say("%s", f.headline) // in the report, where monitors look for it
		display.Notef("%s", f.cause)
	}
	return status
}

func prepareMQSC(args []string) (mgr *manager.Handle, o runmqsc.Options, err error) {
	c, err := runmqscSyntax.parse(args)
	if err != nil {
		return nil, o, err
	}
	o = runmqsc.Options{File: c.value("f"), NoEcho: c.has("e"), Verify: c.has("v")}
	name := strings.TrimSpace(c.operand(0))
	switch {
	case c.has("f") && o.File == "":
		return nil, o, runmqscSyntax.refuse("-f is empty")
	case c.has("u") && !c.has("c"):
		return nil, o, runmqscSyntax.refuse("-u needs -c: a local caller is its own system user")
	case c.has("c") && o.Verify:
		return nil, o, runmqscSyntax.refuse("-v asks no manager: leave out -c")
	case c.has("c"):
		if !isAny(name) {
			o.Name = &name
		}
		mgr, err = server(c.value("u"))
		return mgr, o, err
	case o.Verify && name == "":
		return nil, o, nil
	}
	l, err := find(name)
	return l.handle(), o, err
}
