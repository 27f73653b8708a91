package supervisor

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/bargemq/barge/ipc/admin"
)

// recoveryExtension is how much longer each tick of a recovery asks systemd to wait.
const recoveryExtension = 30 * time.Second

// notify tells systemd, if it started the manager. If it cannot hear, its timeouts act.
func notify(assignments ...string) {
	_, _ = daemon.SdNotify(false, strings.Join(assignments, "\n"))
}

func notifyReady()    { notify(daemon.SdNotifyReady, "STATUS=running") }
func notifyStopping() { notify(daemon.SdNotifyStopping, "STATUS=stopping") }

// notifyExit leaves the reason for a failure where `systemctl status` shows it.
// The errno only marks the status as that reason.
func notifyExit(failure error) {
	if failure == nil {
		notify("STATUS=stopped")
		return
	}
	const longest = 2000 // systemd drops a message of over 4 KiB
	reason := strings.Join(strings.Fields(failure.Error()), " ")
	notify("STATUS="+strings.ToValidUTF8(reason[:min(len(reason), longest)], "?"), fmt.Sprint("ERRNO=", int(syscall.ECANCELED)))
}

// notifyAlive comes from the loop itself, so the watchdog notices if that sticks.
// A recovery may take any time, as long as qmgr's heartbeats go on.
func (s *supervisor) notifyAlive() {
	if qmgr := s.processes[qmgrKey]; !s.ready && qmgr != nil && qmgr.state() == admin.ProcessStarting {
		notify("STATUS=recovering the store", fmt.Sprint("EXTEND_TIMEOUT_USEC=", recoveryExtension.Microseconds()))
	}
	notify(daemon.SdNotifyWatchdog)
}
