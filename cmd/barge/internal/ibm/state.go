package ibm

import (
	"bytes"
	"os"
	"slices"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// A state is what a manager is doing, in dspmq's words.
type state string

const (
	starting          state = "Starting"
	running           state = "Running"
	quiescing         state = "Quiescing"
	endedNormally     state = "Ended normally"
	endedUnexpectedly state = "Ended unexpectedly"
	notAvailable      state = "Status not available"
)

// statePatience is short, since monitors ask about every manager in turn.
const statePatience = 5 * time.Second

func (s state) ended() bool { return s == endedNormally || s == endedUnexpectedly }

func (l local) state() state {
	if !l.dir.Running() {
		return l.ending()
	}
	mgr := l.handle().WithTimeout(statePatience)
	supervision, err := manager.AskSupervisor[admin.Supervision](mgr, admin.Request{Verb: admin.Processes})
	if err != nil {
		return l.stateAfter(err)
	}
	at := slices.IndexFunc(supervision.Processes, func(p admin.Process) bool { return p.Role == admin.RoleQmgr })
	if at < 0 { // it is the first to go
		return quiescing
	}
	switch supervision.Processes[at].State {
	case admin.ProcessRunning:
		return running
	case admin.ProcessStarting, admin.ProcessWaiting:
		return starting
	}
	return quiescing
}

// stateAfter is for a manager that has not listed its processes.
func (l local) stateAfter(err error) state {
	_, unreachable := os.Lstat(l.dir.Path(home.ClientSocket))
	switch reason := wire.ReasonOf(err); {
	case reason == wire.NotAuthorised && unreachable == nil: // so it was qmgr that refused
		return running
	case reason == wire.Quiescing:
		return quiescing
	case !l.dir.Running():
		return l.ending()
	}
	return notAvailable
}

// ending tells how a manager has ended. One that was killed leaves its socket, and one that has failed does not
// end its log with a stop.
func (l local) ending() state {
	if _, err := os.Lstat(l.dir.Path(home.ClientSocket)); err == nil {
		return endedUnexpectedly
	}
	last := lastLine(l.dir.Log())
	if len(last) > 0 && !bytes.Contains(last, []byte(`"message":"stopped"`)) {
		return endedUnexpectedly
	}
	return endedNormally
}

// lastLine returns up to 4 KiB of a file's last line, or nothing if that cannot be read.
func lastLine(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	tail := make([]byte, min(info.Size(), 4<<10))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	tail = bytes.TrimSpace(tail[:n])
	return tail[bytes.LastIndexByte(tail, '\n')+1:]
}
