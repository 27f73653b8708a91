package main

import (
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (a *app) listenerCommand() *cobra.Command {
	return newParent("listener", "List, show, define, alter or delete listeners",
		listCommand(a, "List the listeners", admin.ListListeners, listing.Listeners),
		showCommand[config.Listener](a, "Show a listener's definition", admin.ShowListener),
		settingsCommand[config.Listener](a, "define", "Define a listener, and start it", admin.DefineListener),
		settingsCommand[config.Listener](a, "alter", "Change a listener's definition, and restart it",
			admin.AlterListener),
		a.namingCommand("delete", "Stop a listener and delete it", admin.DeleteListener))
}
