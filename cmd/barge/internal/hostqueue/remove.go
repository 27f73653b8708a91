package hostqueue

import (
	"fmt"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/sysv"
)

// RemoveOptions say which queues to remove.
type RemoveOptions struct {
	Names   []string // each QUEUE or QUEUE@MANAGER
	IDs     []int32
	Keys    []string
	Orphans bool
	Force   bool // even those that are in use or have messages
	DryRun  bool
}

type removal struct {
	details
	Removed bool   `json:"removed"`
	Refusal string `json:"refusal,omitempty"`
}

// Remove removes queues, and says what became of each. It removes none unless it finds all that are named.
// If the user has chosen a manager, names and orphans are only that manager's.
func Remove(mgr *manager.Handle, o RemoveOptions, asJSON bool) error {
	chosen, err := choose(mgr, o)
	if err != nil {
		return err
	}
	if o.Orphans && !o.DryRun {
		sweepClaims()
	}
	report := []removal{}
	refused := false
	for _, q := range chosen {
		outcome := removal{details: q.details()}
		label := fmt.Sprintf("queue %d, key %s, %s", q.ID, q.Key, q.name())
		err := removeOne(q, o)
		switch {
		case err != nil:
			outcome.Refusal = err.Error()
			refused = true
			display.Notef("barge: kept %s: %v", label, err)
		case o.DryRun:
			display.Notef("would remove %s, with %s", label, admin.Messages(q.Messages))
		default:
			outcome.Removed = true
			display.Notef("removed %s, with %s", label, admin.Messages(q.Messages))
		}
		report = append(report, outcome)
	}
	if len(chosen) == 0 {
		display.Notef("there are no orphans")
	}
	if asJSON {
		if err := display.JSON(report); err != nil {
			return err
		}
	}
	if refused {
		return exit.Silently(exit.Failed)
	}
	return nil
}

func removeOne(q queue, o RemoveOptions) error {
	// What is left in a dead manager's control queue is of no use to anyone.
	deadControl := q.kind == kindOrphan && q.claim.Queue == ""
	if !o.Force && !deadControl {
		if err := checkUnused(q); err != nil {
			return err
		}
	}
	if !q.Mine() {
		return fmt.Errorf("only its owner %s, its creator or root may remove it", sysv.UserName(q.Owner))
	}
	if o.DryRun {
		return nil
	}
	if err := q.ID.Remove(); err != nil {
		return err
	}
	if q.kind == kindOrphan {
		q.claim.File.Remove()
	}
	return nil
}

func checkUnused(q queue) error {
	user := q.user()
	if user != "" {
		return fmt.Errorf("%s: stop that first, or add --force", user)
	}
	now, err := q.ID.Describe()
	if err == nil && now.Messages > 0 {
		return fmt.Errorf("it holds %s: empty it first, or add --force", admin.Messages(now.Messages))
	}
	return nil
}

// sweepClaims removes the claims whose queues and managers have both gone.
func sweepClaims() {
	for _, c := range claim.All() {
		if _, ok := c.Subject(); !ok && c.Abandoned() {
			c.File.Remove()
		}
	}
}
