// Command barge-qmgr is one of the processes that barge-supervisor runs.
package main

import (
	"os"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/qmgr"
)

func main() { os.Exit(control.Main(admin.RoleQmgr, qmgr.Run)) }
