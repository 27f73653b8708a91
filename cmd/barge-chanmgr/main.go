// Command barge-chanmgr is one of the processes that barge-supervisor runs.
package main

import (
	"os"

	"github.com/bargemq/barge/chanmgr"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
)

func main() { os.Exit(control.Main(admin.RoleChanmgr, chanmgr.Run)) }
