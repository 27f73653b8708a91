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
func claim(dir home.Dir, log zerolog.Logger) (*home.DirLock, error) {
	// The kernel queues that root's manager made would be closed to the service.
	if os.Geteuid() == 0 && dir.BelongsToService() {
		return nil, fmt.Errorf("%s belongs to the service's user: use `barge service start`, or run this as %s", dir, home.ServiceUser)
	}
	if err := dir.Prepare(); err != nil {
		return nil, err
	}
	lock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	if err := awaitData(dir, log); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func lockDir(dir home.Dir) (lock *home.DirLock, err error) {
	for deadline := time.Now().Add(dyingTime); ; time.Sleep(lockRetry) {
		err = dir.WithRoom(func() (err error) {
			lock, err = dir.TryLockDir()
			return err
		})
		if !home.IsLocked(err) {
			return lock, err
		}
		if time.Now().After(deadline) {
			break
		}
	}
	locked, named := errors.AsType[*home.LockedError](err)
	switch {
	case !named:
		return nil, fmt.Errorf("a manager is already running in %s: see `barge status`, or `barge stop` it first", dir)
	case locked.PID == 0:
		return nil, fmt.Errorf("a manager is already running in %s, in another container or on its host: "+
			"stop that one first", dir)
	}
	return nil, errRunning(dir, locked.PID)
}

func errRunning(dir home.Dir, supervisor int) error {
	return fmt.Errorf("a manager is already running in %s, as process %d: see `barge status`, or `barge stop` it first",
		dir, supervisor)
}

// awaitData returns once no process has the store. The directory's lock does not prove that a
// qmgr is left over: a manager of the first release runs on without it if run/lock is removed.
func awaitData(dir home.Dir, log zerolog.Logger) error {
	ended := 0
	for began := time.Now(); ; time.Sleep(lockRetry) {
		err := dir.WithRoom(func() error {
			data, err := home.TryLock(dir.DataLock())
			if err != nil {
				return err
			}
			return data.Close()
		})
		locked, isLocked := errors.AsType[*home.LockedError](err)
		if !isLocked {
			return err
		}
		supervisor, supervised := supervisorOf(locked.PID)
		switch {
		case supervised && time.Since(began) > dyingTime:
			return errRunning(dir, supervisor)
		case time.Since(began) > leftoverTime:
			return fmt.Errorf("the data is in use: %w: end that process", err)
		case !supervised && locked.PID != ended:
			ended = locked.PID
			endLeftover(ended, log)
		}
	}
}

// supervisorOf returns a process's parent, and whether that is another supervisor.
func supervisorOf(pid int) (parent int, is bool) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	_, _ = fmt.Sscan(rest, &parent)
	return parent, parent != os.Getpid() && hasRole(parent, admin.RoleSupervisor)
}

func hasRole(pid int, role admin.Role) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return string(name) == fmt.Sprintf("%.15s\n", role.Program()) // the kernel keeps no more
}

// endLeftover kills pid if it is a qmgr.
func endLeftover(pid int, log zerolog.Logger) {
	process, err := os.FindProcess(pid) // a pidfd, so the number cannot be reused under us
	if err != nil {
		return
	}
	defer func() { _ = process.Release() }()
	if hasRole(pid, admin.RoleQmgr) && process.Kill() == nil {
		log.Warn().Int("child_pid", pid).Msg("ended a qmgr that an earlier supervisor left")
	}
}
