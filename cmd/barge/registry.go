package main

import (
	"encoding/json"
	"os"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

// reportingRegistry runs launch, and says what the start's registry file has changed.
// That may be something even if the start then fails.
func (a *app) reportingRegistry(dir home.Dir, start control.Start, launch func() error) error {
	if start.Registry == "" {
		return launch()
	}
	_ = os.Remove(dir.StartReport()) // an earlier start's, if there is one
	failure := launch()
	var result admin.Changed
	text, err := os.ReadFile(dir.StartReport())
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	if err == nil {
		_ = a.report(result) // the exit status says only how the start went
	} else if failure == nil {
		note("warning: %s has been carried out: see `barge logs` for what it changed or deleted", start.Registry)
	}
	return failure
}
