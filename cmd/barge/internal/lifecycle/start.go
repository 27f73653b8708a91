// Package lifecycle starts a manager's supervisor, in the foreground or the background, and stops it.
// It is barge run, start and stop.
package lifecycle

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// Run replaces this process with the supervisor, which first carries out the registry file, unless that is "".
// Call it on the main thread: an exec from any other would lose a parent-death signal set by our parent.
func Run(mgr *manager.Handle, registry string) error {
	_, argv, err := prepare(mgr, registry)
	if err != nil {
		return err
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}

// Start starts the supervisor in the background, and returns once the manager is ready.
// It reports what the registry file has changed, unless that is "".
func Start(mgr *manager.Handle, registry string, asJSON bool) error {
	dir, argv, err := prepare(mgr, registry)
	if err != nil {
		return err
	}
	if registry != "" {
		_ = os.Remove(dir.StartReport()) // an earlier start's, if there is one
	}
	err = startInBackground(dir, argv, mgr.Timeout)
	if registry != "" {
		// The file may have changed something even if the start then failed.
		reported := reportRegistry(dir, asJSON)
		if !reported && err == nil {
			display.Warnf("%s has been carried out: see `barge logs` for what it changed or deleted", registry)
		}
	}
	if err != nil {
		return err
	}
	display.Notef("the manager in %s is running; its log is %s", dir, dir.Log())
	warnOfHost(mgr, dir)
	return nil
}

// StartQuietly is Start with no registry file, and prints only warnings.
func StartQuietly(mgr *manager.Handle) error {
	dir, argv, err := prepare(mgr, "")
	if err != nil {
		return err
	}
	if err := startInBackground(dir, argv, mgr.Timeout); err != nil {
		return err
	}
	warnOfHost(mgr, dir)
	return nil
}

// prepare checks what can be checked from here, so that the errors reach
// the user plainly, and returns the supervisor's command line.
func prepare(mgr *manager.Handle, registry string) (dir home.Dir, argv []string, err error) {
	dir, err = mgr.Dir()
	if err != nil {
		return "", nil, err
	}
	program, err := manager.Program(admin.RoleSupervisor)
	if err != nil {
		return "", nil, err
	}
	if err := dir.Prepare(); err != nil {
		return "", nil, err
	}
	if err := checkDefinitions(dir, mgr.Name); err != nil {
		return "", nil, err
	}
	var start control.Start
	if registry != "" {
		start, err = prepareRegistry(dir, registry)
		if err != nil {
			return "", nil, err
		}
	}
	argv = []string{program, "--dir", string(dir), "--name", mgr.Name}
	return dir, append(argv, start.Flags()...), nil
}

// checkDefinitions checks that barge.toml, if there is one, can be read and is not another manager's.
// A replica's start does not apply it.
func checkDefinitions(dir home.Dir, name string) error {
	file, err := mqsc.ReadFile(dir.Config(), config.TOML)
	if errors.Is(err, fs.ErrNotExist) || roster.Present(dir) {
		return nil
	}
	if err != nil {
		return err
	}
	declared := file.Catalog.Manager.Name
	if name != "" && declared != "" && declared != name {
		return exit.Usagef("%s names the manager %s, not %s: correct it, or use -d", dir.Config(), declared, name)
	}
	return nil
}

func startInBackground(dir home.Dir, argv []string, timeout time.Duration) error {
	var log *os.File
	err := dir.WithRoom(func() (err error) {
		log, err = os.OpenFile(dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	outcome, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = outcome.Close() }()
	// The manager must not keep what our caller had open, such as a lock or a pipe.
	_ = unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) // Linux 5.11 and later
	supervisor := &exec.Cmd{
		Path:        argv[0],
		Args:        append(argv, "--outcome-fd", "3"),
		Dir:         "/",
		Stderr:      log,
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = errors.Join(supervisor.Start(), theirs.Close(), outcome.SetReadDeadline(time.Now().Add(timeout)))
	if err != nil {
		return err
	}
	frame, err := wire.NewReader(outcome).Next()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Errorf(wire.OutcomeUnknown,
			"the manager is still starting after %s: watch `barge status` and `barge logs --follow`", timeout)
	}
	done, told := frame.(*wire.Done)
	if told && done.Reason == 0 {
		return nil
	}
	err = supervisor.Wait()
	if told {
		return done.Err()
	}
	return errors.Join(errors.New("the supervisor ended before the manager was ready: see `barge logs`"), err)
}

// warnOfHost says what the host has failed to give a manager that has started.
func warnOfHost(mgr *manager.Handle, dir home.Dir) {
	supervision, _ := manager.AskSupervisor[admin.Supervision](mgr, admin.Request{Verb: admin.Processes})
	for _, p := range supervision.Processes {
		if p.Role == admin.RoleListener && p.State == admin.ProcessWaiting {
			display.Warnf("%s; it is tried every second", p.LastError)
		}
	}
	if err := dir.CheckOverwriting(); err != nil {
		display.Warnf("%v", err)
	}
}
