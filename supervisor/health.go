package supervisor

import (
	"fmt"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/admin"
)

// A process needs attention for as long as it has had restlessRestarts within restlessPeriod.
const (
	restlessRestarts = 3
	restlessPeriod   = 10 * time.Minute
)

// health is the supervisor's part of what needs attention.
func (s *supervisor) health() admin.ManagerHealth {
	answer := make(chan []string, 1)
	s.events <- func() {
		var troubles []string
		for _, p := range s.processes {
			if trouble := p.trouble(time.Now()); trouble != "" {
				troubles = append(troubles, trouble)
			}
		}
		if s.fileTrouble != "" {
			troubles = append(troubles, s.fileTrouble)
		}
		answer <- troubles
	}
	troubles := <-answer
	if slices.Sort(troubles); book.Err() != nil {
		troubles = append(troubles, fmt.Sprintf("the log is losing lines: %v: see `barge doctor`", book.Err()))
	}
	return admin.ManagerHealth{Attention: troubles}
}

func (p *process) trouble(now time.Time) string {
	who, selection := string(p.spec.Role)+" "+p.spec.Name, "--channel "+p.spec.Name
	switch p.spec.Role {
	case admin.RoleQmgr:
		who, selection = "qmgr", "--process qmgr"
	case admin.RoleListener:
		selection = "--listener " + p.spec.Name
	}
	switch {
	case p.awaitsAddress():
		return fmt.Sprintf("since %s, %s; it is tried every second", p.awaitedSince.Format(time.DateTime), p.lastError)
	case p.run == nil && p.lastError != "":
		return fmt.Sprintf("%s is down: %s: see `barge logs %s`", who, p.lastError, selection)
	case now.Sub(p.latest[0]) < restlessPeriod:
		return fmt.Sprintf("%s keeps restarting, %d times or more in %.0f minutes, last for this: %s: see `barge logs %s`",
			who, restlessRestarts, restlessPeriod.Minutes(), p.lastError, selection)
	}
	return ""
}
