// Package site runs real managers, for the tests and the demo. It signals only
// processes that it started, and their children.
package site

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/internal/process"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
)

// Patience bounds every wait. It is generous, since it only turns a hang into a failure.
const Patience = 2 * time.Minute

// Until calls check until it returns nil, and otherwise returns its last error.
func Until(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := check()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

// FreeAddress returns a loopback address that nothing listens on. Its port is
// below the kernel's range for outgoing connections, which could take it first.
func FreeAddress() string {
	for {
		port := 15_000 + rand.IntN(17_000)
		if reserve(port) && isFree(port) {
			return fmt.Sprint("127.0.0.1:", port)
		}
	}
}

// reserve keeps a port from every other call of FreeAddress, in any process, until this process ends. It binds an
// abstract socket that is named for the port. Like the port, that name belongs to the network namespace.
func reserve(port int) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		panic(os.NewSyscallError("socket", err))
	}
	err = unix.Bind(fd, &unix.SockaddrUnix{Name: fmt.Sprint("@barge-test-port-", port)})
	if errors.Is(err, unix.EADDRINUSE) {
		_ = unix.Close(fd)
		return false
	}
	if err != nil {
		panic(os.NewSyscallError("bind", err))
	}
	return true
}

// isFree only binds. If it listened, a child that another test is starting could hold the port for a moment.
func isFree(port int) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		panic(os.NewSyscallError("socket", err))
	}
	defer func() { _ = unix.Close(fd) }()
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil && unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// Examples returns the two example configurations in docs, moved to free ports.
func Examples(docs string) (branch, hq string, err error) {
	ports := strings.NewReplacer("127.0.0.1:1414", FreeAddress(), "127.0.0.1:1415", FreeAddress())
	read := func(name string) string {
		text, readErr := os.ReadFile(filepath.Join(docs, "examples", name))
		err = errors.Join(err, readErr)
		return ports.Replace(string(text))
	}
	branch, hq = read("branch.toml"), read("hq.toml")
	return branch, hq, err
}

// A Site is one manager.
type Site struct {
	Dir home.Dir
	// Launch starts the supervisor's command. A test may replace it.
	Launch func(*exec.Cmd) error

	bin        string
	supervisor *exec.Cmd
	exited     chan struct{}
}

// New makes a manager's directory. bin holds the five programs.
func New(bin, dir, definitions string) (*Site, error) {
	s := &Site{Dir: home.Dir(dir), Launch: (*exec.Cmd).Start, bin: bin}
	if err := s.Dir.Prepare(); err != nil {
		return nil, err
	}
	return s, s.Define(definitions)
}

// Define writes barge.toml.
func (s *Site) Define(definitions string) error {
	return os.WriteFile(s.Dir.Config(), []byte(definitions), 0o600)
}

// Use names the directory of the programs for later starts and commands, as an upgrade would.
func (s *Site) Use(bin string) { s.bin = bin }

// Command returns a barge command for this site.
func (s *Site) Command(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(s.bin, "barge"), append([]string{"-d", string(s.Dir)}, args...)...)
}

// Log returns all that the manager has logged.
func (s *Site) Log() string {
	text, _ := os.ReadFile(s.Dir.Log())
	return string(text)
}

// Start runs the manager and waits until it is ready.
func (s *Site) Start(ctx context.Context) error {
	log, err := os.OpenFile(s.Dir.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	supervisor, exited := s.Command("run"), make(chan struct{})
	supervisor.Stderr, supervisor.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := errors.Join(s.Launch(supervisor), log.Close()); err != nil {
		return err
	}
	s.supervisor, s.exited = supervisor, exited
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = supervisor.Wait() // see Exit
		cancel()
		close(exited)
	}()
	if _, err := s.AwaitRunning(ctx); err != nil {
		log := s.Log()
		return fmt.Errorf("the manager in %s did not start: %w\n%s", s.Dir, err, log[max(0, len(log)-8000):])
	}
	return nil
}

// Exit waits for the supervisor to end, and returns its exit status.
func (s *Site) Exit() (int, error) {
	select {
	case <-s.exited:
		return s.supervisor.ProcessState.ExitCode(), nil
	case <-time.After(Patience):
		return 0, errors.Join(errors.New("the supervisor did not end"), s.supervisor.Process.Kill())
	}
}

// Stop ends the manager, if it is running, and fails if it leaves anything behind.
func (s *Site) Stop() error {
	if s.supervisor == nil {
		return nil
	}
	ctx := context.Background()
	processes, _ := s.Processes(ctx)
	wasRunning := s.supervisor.Process.Signal(syscall.SIGTERM) == nil
	status, err := s.Exit()
	if wasRunning && status != 0 {
		err = errors.Join(err, fmt.Errorf("the supervisor exited with status %d", status))
	}
	if s.supervisor = nil; err == nil {
		err = AwaitGone(ctx, processes)
	}
	return errors.Join(err, Until(ctx, func() error {
		if id, err := s.ControlQueue(); err == nil {
			return fmt.Errorf("control queue %d is left behind", id)
		}
		return nil
	}))
}

// ControlQueue finds the manager's System V queue.
func (s *Site) ControlQueue() (sysv.Queue, error) {
	key, err := control.KeyOf(s.Dir)
	if err != nil {
		return 0, err
	}
	return sysv.Open(key)
}

func ask[T any](ctx context.Context, s *Site, socket home.Socket, request admin.Request) (item T, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, welcome, err := s.Dir.Connect(ctx, socket, wire.Hello{})
	if err != nil {
		return item, err
	}
	defer func() { _ = conn.Close() }()
	return admin.CallOne[T](ctx, admin.NewConn(conn, welcome), request)
}

// Processes lists the manager's processes.
func (s *Site) Processes(ctx context.Context) ([]admin.Process, error) {
	supervision, err := ask[admin.Supervision](ctx, s, home.SupervisorSocket, admin.Request{Verb: admin.Processes})
	return supervision.Processes, err
}

// Replicas lists the machines of a replicated manager, as its leader sees them.
func (s *Site) Replicas(ctx context.Context) ([]admin.ReplicaStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, welcome, err := s.Dir.Connect(ctx, home.ClientSocket, wire.Hello{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return admin.Call[admin.ReplicaStatus](ctx, admin.NewConn(conn, welcome), admin.Request{Verb: admin.ListReplicas})
}

// Queue describes a queue.
func (s *Site) Queue(ctx context.Context, name string) (admin.QueueStatus, error) {
	return ask[admin.QueueStatus](ctx, s, home.ClientSocket, admin.Request{Verb: admin.ShowQueue, Name: name})
}

// Subscription describes a subscription.
func (s *Site) Subscription(ctx context.Context, name string) (admin.SubscriptionStatus, error) {
	request := admin.Request{Verb: admin.ShowSubscription, Name: name}
	return ask[admin.SubscriptionStatus](ctx, s, home.ClientSocket, request)
}

// Health is qmgr's account of the manager.
func (s *Site) Health(ctx context.Context) (admin.ManagerHealth, error) {
	return ask[admin.ManagerHealth](ctx, s, home.ClientSocket, admin.Request{Verb: admin.Health})
}

// Channel describes a channel.
func (s *Site) Channel(ctx context.Context, name string) (admin.ChannelStatus, error) {
	return ask[admin.ChannelStatus](ctx, s, home.ClientSocket, admin.Request{Verb: admin.ShowChannel, Name: name})
}

// AwaitRunning waits until every process is serving, and returns them.
func (s *Site) AwaitRunning(ctx context.Context) (processes []admin.Process, err error) {
	err = Until(ctx, func() (err error) {
		if processes, err = s.Processes(ctx); err != nil {
			return err
		}
		for _, p := range processes {
			if p.State != admin.ProcessRunning || !process.Alive(p.PID) {
				return fmt.Errorf("%s %s is %s", p.Role, p.Name, p.State)
			}
		}
		return nil
	})
	return processes, err
}

// Signal signals one of the manager's processes.
func (s *Site) Signal(p admin.Process, signal syscall.Signal) error {
	process, err := os.FindProcess(p.PID) // held by descriptor, so the check below stays true
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if group, err := syscall.Getpgid(p.PID); err != nil || group != s.supervisor.Process.Pid {
		return fmt.Errorf("process %d is not one of ours", p.PID)
	}
	if err := process.Signal(signal); err != nil || signal != syscall.SIGSTOP {
		return err
	}
	return Until(context.Background(), func() error { return stopped(p.PID) })
}

// stopped says which thread has yet to stop or end, since each does so in its own time.
func stopped(pid int) error {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, thread := range threads {
		if stat, err := os.ReadFile(thread); err == nil && !bytes.ContainsAny(stat[bytes.LastIndexByte(stat, ')')+1:][:2], "TtZX") {
			return fmt.Errorf("%s has not stopped", thread)
		}
	}
	return nil
}

// SignalAll signals the supervisor and all its children at once.
func (s *Site) SignalAll(signal syscall.Signal) error {
	return syscall.Kill(-s.supervisor.Process.Pid, signal)
}

// Kill sends SIGKILL, and waits for the process to be gone.
func (s *Site) Kill(ctx context.Context, p admin.Process) error {
	if err := s.Signal(p, syscall.SIGKILL); err != nil {
		return err
	}
	if p.Role == admin.RoleSupervisor {
		_, err := s.Exit()
		return err
	}
	return AwaitGone(ctx, []admin.Process{p})
}

// AwaitGone waits until none of the processes is alive.
func AwaitGone(ctx context.Context, processes []admin.Process) error {
	return Until(ctx, func() error {
		if i := slices.IndexFunc(processes, func(p admin.Process) bool { return process.Alive(p.PID) }); i >= 0 {
			return fmt.Errorf("%s %d is still running", processes[i].Role, processes[i].PID)
		}
		return nil
	})
}
