package backup

import (
	"fmt"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/ipc/admin"
)

// A report is what a backup, a salvage, a verification or a restore has found.
type report struct {
	admin.Contents
	Losses   []admin.Loss `json:"losses"`
	Warnings []string     `json:"warnings"`
}

// newReport returns one whose lists are empty in JSON, and not null.
func newReport() *report { return &report{Losses: []admin.Loss{}, Warnings: []string{}} }

func (r *report) add(item admin.Copied) {
	if item.Loss != nil {
		r.Losses = append(r.Losses, *item.Loss)
	} else if item.Contents != nil {
		r.Contents = *item.Contents
	}
}

func (r *report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// print returns an error that asks for attention if anything was lost.
func (r *report) print(summary string, asJSON, outputTaken bool) error {
	var err error
	if asJSON {
		err = display.JSON(r)
	} else {
		err = r.printText(summary, outputTaken)
	}
	if err == nil && len(r.Losses) > 0 {
		return exit.Silently(exit.Attention)
	}
	return err
}

// printText lists the losses as data, unless the archive has taken standard output.
func (r *report) printText(summary string, outputTaken bool) error {
	for _, loss := range r.Losses {
		if outputTaken {
			display.Notef("%s", loss)
			continue
		}
		if err := display.Line(loss.String()); err != nil {
			return err
		}
	}
	display.Warnings(r.Warnings)
	display.Notef("%s", summary)
	return nil
}
