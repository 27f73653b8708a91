package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/ipc/wire"
)

// stamp is set by the Makefile.
var stamp string

func version() string {
	if info, ok := debug.ReadBuildInfo(); stamp == "" && ok {
		return info.Main.Version
	}
	return stamp
}

func (a *app) versionCommand() *cobra.Command {
	return a.setRun(newCommand("version", "Print the version"), func([]string) error {
		if a.json {
			return display.JSON(struct {
				Version  string `json:"version"`
				Protocol int    `json:"protocol"`
				Go       string `json:"go"`
			}{version(), wire.Version, runtime.Version()})
		}
		_, err := fmt.Printf("barge %s (protocol %d, %s)\n", version(), wire.Version, runtime.Version())
		return err
	})
}
