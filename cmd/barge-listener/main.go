// Command barge-listener is one of the processes that barge-supervisor runs.
package main

import (
	"os"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/listener"
)

func main() { os.Exit(control.Main(admin.RoleListener, listener.Run)) }
