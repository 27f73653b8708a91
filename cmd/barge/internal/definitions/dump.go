package definitions

import (
	"os"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// Dump prints a manager's definitions, without secrets, as Apply reads them.
func Dump(mgr *manager.Handle, format config.Format) error {
	items, err := manager.Ask[admin.Dumped](mgr, admin.Request{Verb: admin.Dump, Format: format})
	for _, item := range items {
		if item.Omission != "" {
			display.Warnf("left out: %s", item.Omission)
		} else if err == nil {
			_, err = os.Stdout.Write(display.SafeFor(os.Stdout, item.Piece))
		}
	}
	return err
}
