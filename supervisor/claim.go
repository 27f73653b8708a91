package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

const (
	// dyingTime lets a supervisor that has just been killed release its lock.
	dyingTime = 500 * time.Millisecond
	// leftoverTime covers a qmgr that is killed in the middle of a slow sync.
	leftoverTime = 30 * time.Second
	lockRetry    = 2 * time.Millisecond
)

// claim makes this the directory's one supervisor, with no qmgr left from another.
func claim(dir home.Dir, log zerolog.Logger) (*os.File, error) {
	// The kernel queues that root's manager made would be closed to the service.
	if os.Geteuid() == 0 && dir.BelongsToService() {
		return nil, fmt.Errorf("%s belongs to the service's user: use `barge service start`, or run this as %s", dir, home.ServiceUser)
	}
	if err := dir.Prepare(); err != nil {
		return nil, err
	}
	lock, err := lockWithin(dir.Lock(), dyingTime, func(int) {})
	if locked, ok := errors.AsType[*home.LockedError](err); ok && locked.PID == 0 {
		return nil, fmt.Errorf("a manager is already running in %s, in another container or on its host: stop that one first", dir)
	} else if ok {
		return nil, fmt.Errorf("a manager is already running in %s, as process %d: see `barge status`, or `barge stop` it first", dir, locked.PID)
	} else if err != nil {
		return nil, err
	}
	data, err := lockWithin(dir.DataLock(), leftoverTime, func(pid int) { endLeftover(pid, log) })
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the data is in use: %w: end that process", err), lock.Close())
	}
	return lock, data.Close()
}

// lockWithin tries for a lock until patience ends, calling found with each new holder.
func lockWithin(path string, patience time.Duration, found func(pid int)) (*os.File, error) {
	for deadline, holder := time.Now().Add(patience), 0; ; time.Sleep(lockRetry) {
		lock, err := home.TryLock(path)
		locked, isLocked := errors.AsType[*home.LockedError](err)
		if !isLocked || time.Now().After(deadline) {
			return lock, err
		}
		if locked.PID != holder {
			holder = locked.PID
			found(holder)
		}
	}
}

// endLeftover kills pid if it is a qmgr. Its supervisor is gone, since we have the lock.
func endLeftover(pid int, log zerolog.Logger) {
	process, err := os.FindProcess(pid) // a pidfd, so the number cannot be reused under us
	if err != nil {
		return
	}
	defer func() { _ = process.Release() }()
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	if strings.TrimSpace(string(name)) == admin.RoleQmgr.Program() && process.Kill() == nil {
		log.Warn().Int("child_pid", pid).Msg("ended a qmgr that an earlier supervisor left")
	}
}
