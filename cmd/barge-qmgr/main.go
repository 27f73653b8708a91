// Command barge-qmgr is one of the processes that barge-supervisor runs. The barge
// command also runs it to read or restore the data of a stopped manager.
package main

import (
	"os"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/qmgr"
	"github.com/bargemq/barge/qmgr/offline"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == admin.OfflineFlag {
		os.Exit(offline.Main(home.Dir(os.Args[2])))
	}
	os.Exit(control.Main(admin.RoleQmgr, qmgr.Run))
}
