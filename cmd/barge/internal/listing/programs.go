package listing

import (
	"cmp"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/config"
)

// TriggeredPrograms returns a row for each process definition.
func TriggeredPrograms(processes []config.Process) display.Table {
	t := display.Table{{"NAME", "COMMAND", "DESCRIPTION"}}
	for _, p := range processes {
		t.Add(p.Name, cmp.Or(p.Command, "-"), p.Description)
	}
	return t
}
