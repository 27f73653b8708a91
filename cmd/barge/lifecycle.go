package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// Exec from any other thread would lose a parent-death signal set by our caller.
func init() { runtime.LockOSThread() }

// supervisorLine checks what can be checked from here, so that the errors reach
// the user plainly, and returns the supervisor's command line.
func (a *app) supervisorLine(start control.Start) (home.Dir, []string, error) {
	dir, err := a.dir()
	if err != nil {
		return "", nil, err
	}
	program, err := besideUs(admin.RoleSupervisor)
	if err != nil {
		return "", nil, err
	}
	if err := dir.Prepare(); err != nil {
		return "", nil, err
	}
	file, err := mqsc.ReadFile(dir.Config(), config.TOML)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return "", nil, err
	case a.managerFlag != "" && file.Catalog.Manager.Name != "" && file.Catalog.Manager.Name != a.managerFlag:
		return "", nil, usageErrorf("%s names the manager %s, not %s: correct it, or use -d", dir.Config(), file.Catalog.Manager.Name, a.managerFlag)
	}
	if start.Registry != "" {
		if start, err = prepareRegistry(dir, start.Registry); err != nil {
			return "", nil, err
		}
	}
	return dir, append([]string{program, "--dir", string(dir), "--name", a.managerFlag}, start.Flags()...), nil
}

func besideUs(role admin.Role) (program string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if program, err = exec.LookPath(filepath.Join(filepath.Dir(self), role.Program())); err != nil {
		return "", fmt.Errorf("%w: install all five of Barge's programs in one directory", err)
	}
	return program, nil
}

// prepareRegistry asks the file's questions now, since the manager will have no terminal.
func prepareRegistry(dir home.Dir, path string) (start control.Start, err error) {
	file, err := config.ReadFile(path, config.Registry)
	if err != nil {
		return start, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return start, usageErrorf("--registry %s is not an ordinary file, which the manager could read again: save it as one", path)
	}
	stored, _ := os.ReadDir(dir.Data())
	for _, q := range file.Prompts() {
		if len(stored) > 0 && !dir.Running() && onTerminal() && agrees(q, "its messages") {
			start.Agreed = append(start.Agreed, q.Object)
		}
	}
	start.Registry, err = filepath.Abs(path)
	return start, err
}

// startingCommand makes a command that starts a manager.
func (a *app) startingCommand(name, short string, run func(control.Start) error) *cobra.Command {
	var start control.Start
	command := a.command(name, short, func([]string) error { return run(start) })
	command.Flags().StringVar(&start.Registry, "registry", "", "a registry `file` to carry out before serving")
	return command
}

func (a *app) runCommand() *cobra.Command {
	return a.startingCommand("run", "Run a manager in the foreground, logging to standard error too", func(start control.Start) error {
		_, line, err := a.supervisorLine(start)
		if err != nil {
			return err
		}
		return syscall.Exec(line[0], line, os.Environ())
	})
}

func (a *app) startCommand() *cobra.Command {
	return a.startingCommand("start", "Start a manager in the background, and return once it is ready", a.start)
}

func (a *app) start(start control.Start) error {
	dir, line, err := a.supervisorLine(start)
	if err == nil {
		err = a.reportingRegistry(dir, start, func() error { return a.startInBackground(dir, line) })
	}
	if err == nil {
		note("the manager in %s is running; its log is %s", dir, dir.Log())
		a.warnOfHost(dir)
	}
	return err
}

// warnOfHost says what a manager that has started is doing without.
func (a *app) warnOfHost(dir home.Dir) {
	supervision, _ := askOne[admin.Supervision](a, home.SupervisorSocket, admin.Request{Verb: admin.Processes})
	for _, p := range supervision.Processes {
		if p.Role == admin.RoleListener && p.State == admin.ProcessWaiting {
			note("warning: %s; it is tried every second", p.LastError)
		}
	}
	if err := dir.CheckOverwriting(); err != nil {
		note("warning: %v", err)
	}
}

func (a *app) startInBackground(dir home.Dir, line []string) error {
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
		Path: line[0], Args: append(line, "--outcome-fd", "3"), Dir: "/", Stderr: log, ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := errors.Join(supervisor.Start(), theirs.Close(), outcome.SetReadDeadline(time.Now().Add(a.timeout))); err != nil {
		return err
	}
	f, err := wire.NewReader(outcome).Next()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Errorf(wire.OutcomeUnknown, "the manager is still starting after %s: watch `barge status` and `barge logs --follow`", a.timeout)
	}
	done, told := f.(*wire.Done)
	if told && done.Reason == 0 {
		return nil
	}
	exit := supervisor.Wait()
	if told {
		return done.Err()
	}
	return errors.Join(errors.New("the supervisor ended before the manager was ready: see `barge logs`"), exit)
}

func (a *app) stopCommand() *cobra.Command {
	var now bool
	command := a.command("stop", "Stop a manager, and return once it has stopped", func([]string) error {
		ctx, cancel := a.patience()
		defer cancel()
		conn, err := a.connectToStop(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if _, err := admin.Call[struct{}](ctx, conn, admin.Request{Verb: admin.Stop, Now: now}); err != nil {
			return err
		}
		deadline, _ := ctx.Deadline()
		_ = conn.SetReadDeadline(deadline)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			return wire.Errorf(wire.OutcomeUnknown, "the manager is still stopping after %s: watch `barge status`, or use `barge stop --now`", a.timeout)
		}
		if conn.Manager != "" { // it was qmgr that answered, and this connection ends a little before the rest
			note("the manager is stopping")
		} else {
			note("the manager has stopped")
		}
		return nil
	})
	command.Flags().BoolVar(&now, "now", false, "do not wait for clients to finish what they hold")
	return command
}

// socketPatience is long enough for a supervisor to make its socket, or to make it again.
const socketPatience = 5 * time.Second

// connectToStop does not take a missing socket for a manager that has stopped.
func (a *app) connectToStop(ctx context.Context) (*admin.Conn, error) {
	for deadline := time.Now().Add(socketPatience); ; time.Sleep(50 * time.Millisecond) {
		conn, err := a.connect(ctx, home.SupervisorSocket)
		if err == nil {
			return conn, nil
		}
		dir, remote := a.dir()
		if remote != nil || ctx.Err() != nil {
			return nil, err
		}
		locked := clearLeftovers(dir)
		if !home.IsLocked(locked) {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, wire.Errorf(wire.Unavailable, "the manager in %s cannot be reached, yet %v: "+
				"see `barge logs`, or send SIGTERM to its supervisor", dir, locked)
		}
	}
}

// clearLeftovers removes the control queue of a manager that was killed outright.
func clearLeftovers(dir home.Dir) error {
	lock, err := dir.TryLockDir()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if key, err := control.KeyOf(dir); err == nil {
		control.RemoveLeftover(key)
	}
	return nil
}

func (a *app) reloadCommand() *cobra.Command {
	return a.command("reload", "Apply barge.toml to a running manager, whole or not at all", func([]string) error {
		return a.change(admin.Request{Verb: admin.Reload})
	})
}
