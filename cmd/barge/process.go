package main

import (
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (a *app) processCommand() *cobra.Command {
	return newParent("process", "List, show, define, alter or delete the programs that triggers start",
		listCommand(a, "List the processes", admin.ListProcesses, listing.TriggeredPrograms),
		showCommand[config.Process](a, "Show a process's definition", admin.ShowProcess),
		settingsCommand[config.Process](a, "define", "Define a program for a trigger to start", admin.DefineProcess),
		settingsCommand[config.Process](a, "alter", "Change a process's definition", admin.AlterProcess),
		a.namingCommand("delete", "Delete a process's definition", admin.DeleteProcess))
}
