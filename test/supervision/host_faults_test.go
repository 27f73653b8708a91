package supervision

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// inOwnNetwork is InOwnNamespace with a network that has only loopback.
func inOwnNetwork(t *testing.T) bool {
	harness.NeedProgram(t, "ip")
	if !harness.InOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return false
	}
	ip(t, "link set lo up")
	return true
}

func ip(t *testing.T, args string) {
	o := harness.Run(t, exec.Command("ip", strings.Fields(args)...))
	require.Zero(t, o.Status, o.Stderr)
}

// startDetached returns what `barge start` says.
func startDetached(m harness.Manager) string {
	m.T.Cleanup(func() { _ = m.Command("stop", "--now").Run() })
	o := harness.Run(m.T, m.Command("start"))
	require.Zero(m.T, o.Status, o.Stderr)
	return o.Stderr
}

func TestListenerWaitsForItsAddress(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	m := harness.StartManager(t, harness.OneQueue)
	for n, name := range []string{"LATE", "ALTERED", "DELETED"} {
		ip(t, fmt.Sprintf("address add 192.0.2.%d/32 dev lo", n+1))
		m.Barge("listener", "define", name, "--address", fmt.Sprintf("192.0.2.%d:%d", n+1, 1414+n))
		ip(t, fmt.Sprintf("address delete 192.0.2.%d/32 dev lo", n+1))
	}
	m.Barge("listener", "define", "LOCAL", "--address", "127.0.0.1:1500")
	require.NoError(t, m.Stop())

	const cause = "listener LATE cannot listen on 192.0.2.1:1414: cannot assign requested address"
	require.Contains(t, startDetached(m), "warning: "+cause)
	m.Barge("put", "Q", "local")
	require.Equal(t, "QM1", harness.Dial(t, "barge://127.0.0.1:1500").Manager())
	status := harness.Run(t, m.Command("status"))
	require.Equal(t, 6, status.Status)
	require.Regexp(t, `since \d{4}-[-0-9]+ [:0-9]+, `+cause+": bring up the network", status.Stdout)
	m.RequireFinding("ports", "attention", cause)

	m.Barge("listener", "alter", "ALTERED", "--address", "127.0.0.1:1415")
	require.Equal(t, "QM1", harness.Dial(t, "barge://127.0.0.1:1415").Manager())
	m.Barge("listener", "delete", "DELETED")
	ip(t, "address add 192.0.2.1/32 dev lo")
	m.AwaitCalm()
	require.Equal(t, "QM1", harness.Dial(t, "barge://192.0.2.1:1414").Manager())
	require.Equal(t, "local", m.Barge("get", "Q"))
	require.Equal(t, 3, strings.Count(m.Log(), "waiting for its address"))
}

func TestListenerWaitsForItsNameAndHoldsUpNothing(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	hosts := harness.WriteFile(t, "hosts", "")
	require.NoError(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
	resolver := harness.WriteFile(t, "resolv.conf", "nameserver 127.0.0.1\n")
	require.NoError(t, syscall.Mount(resolver, "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	silent, err := net.ListenPacket("udp", "127.0.0.1:53")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()

	// One after another, these lookups would keep the supervisor from answering at all.
	definitions := harness.OneQueue
	for n := range 4 {
		definitions += fmt.Sprintf("[[listener]]\nname = 'L%d'\naddress = 'vpn.test:%d'\n", n, 1414+n)
	}
	m := harness.NewManager(t, definitions)
	require.Contains(t, startDetached(m), "listener L0 cannot listen on vpn.test:1414: lookup vpn.test")
	for range 3 {
		status := harness.Run(t, m.Command("status"))
		require.Equal(t, 4, strings.Count(status.Stdout, "it is tried every second"), status.Stdout)
	}
	require.NoError(t, os.WriteFile(hosts, []byte("127.0.0.1 vpn.test\n"), 0o644))
	m.AwaitCalm()
	require.Equal(t, "QM1", harness.Dial(t, "barge://127.0.0.1:1417").Manager())
}

// runFiles lists the sockets, locks and notes that a manager has while it runs.
func runFiles(t *testing.T, dir home.Dir) []string {
	files, err := filepath.Glob(filepath.Join(string(dir), "run", "*"))
	require.NoError(t, err)
	return append(files, dir.Path(home.ClientSocket), dir.DataLock())
}

func TestRemovedLocksAndSocketsAreMadeAgain(t *testing.T) {
	t.Parallel()
	each := func(harm func(file string) error) func(string, []string) error {
		return func(_ string, files []string) (err error) {
			for _, file := range files {
				err = errors.Join(err, harm(file))
			}
			return err
		}
	}
	for name, harm := range map[string]func(run string, files []string) error{
		"removed": each(os.Remove),
		"replaced": each(func(file string) error {
			if filepath.Ext(file) == ".json" {
				return nil
			}
			return errors.Join(os.WriteFile(file+".new", nil, 0o600), os.Rename(file+".new", file))
		}),
		"folder removed": func(run string, _ []string) error { return os.RemoveAll(run) },
		"folder replaced": func(run string, _ []string) error {
			return errors.Join(os.Rename(run, run+".old"), os.MkdirAll(run, 0o755))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := site.FreeAddress()
			b := harness.StartManager(t, harness.Receiver(address, "127.0.0.1"))
			before := b.Running()
			files := runFiles(t, b.Dir)
			require.Len(t, files, 8)
			open := b.Dial().Begin()
			volatile := client.Message{Body: []byte("in memory,"), Persistence: client.NonPersistent}
			_, err := open.Put(harness.Context(t), "Q", volatile)
			require.NoError(t, err)

			runDir := filepath.Dir(b.Dir.Lock())
			require.NoError(t, harm(runDir, files))
			harness.Run(t, b.Command("verify")).RequireFailure(t, 1, "is running")
			harness.Run(t, b.Command("start")).RequireFailure(t, 1, "a manager is already running")
			harness.Eventually(t, func() error { return wholeAgain(files) })
			info, err := os.Stat(runDir)
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())

			require.NoError(t, open.Commit(harness.Context(t)))
			require.Equal(t, "B", harness.Dial(t, "barge://"+address).Manager())
			harness.StartManager(t, harness.Sender(address)).Barge("put", "Q@B", "by channel")
			require.Equal(t, "in memory,by channel", b.Barge("get", "Q", "--count", "2", "--wait", "2m"))
			b.AwaitCalm()
			for i, p := range b.Running() {
				require.Equal(t, before[i].PID, p.PID)
			}

			// The next qmgr inherits the new sockets, and still knows what was applied.
			b.KillRole(admin.RoleQmgr)
			require.NoError(t, b.Define(harness.Receiver(address, "127.0.0.1")+"# edited\n"))
			b.AwaitAttention("has changed since it was applied")
		})
	}
}

func wholeAgain(files []string) error {
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		if filepath.Ext(file) == ".sock" && info.Mode().Type() != fs.ModeSocket {
			return fmt.Errorf("%s is not a socket", file)
		}
		if filepath.Base(file) == "lock" && !isLocked(file) {
			return fmt.Errorf("%s is not locked", file)
		}
	}
	return nil
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	return syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock) == nil && lock.Type == syscall.F_WRLCK
}

// With the supervisor frozen and qmgr dead, nothing is made again and no file is locked.
func TestSecondStartOrRestoreLeavesALiveManagerAlone(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	backup := filepath.Join(t.TempDir(), "backup")
	m.Barge("backup", backup)
	m.Barge("put", "Q", "kept")
	supervisor := m.Process(admin.RoleSupervisor)
	qmgr := m.Process(admin.RoleQmgr)
	require.NoError(t, m.Signal(supervisor, syscall.SIGSTOP))
	require.NoError(t, m.Kill(t.Context(), qmgr))
	for _, file := range runFiles(t, m.Dir) {
		require.NoError(t, os.Remove(file))
	}
	second := harness.Run(t, m.Command("start"))
	restore := harness.Run(t, m.Command("restore", "--replace", backup))
	require.NoError(t, m.Signal(supervisor, syscall.SIGCONT))
	second.RequireFailure(t, 1, "a manager is already running")
	restore.RequireFailure(t, 1, "is running")
	require.Equal(t, supervisor.PID, m.Process(admin.RoleSupervisor).PID)
	m.AwaitDepth("Q", 1)
}

func TestStopWaitsForARemovedSocket(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	require.NoError(t, os.RemoveAll(filepath.Dir(m.Dir.Lock())))
	m.Barge("stop")
	status, err := m.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestSocketThatCannotBeMadeAgainNeedsAttention(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	socket := m.Dir.Path(home.ClientSocket)
	supervisor := m.Process(admin.RoleSupervisor)
	require.NoError(t, m.Signal(supervisor, syscall.SIGSTOP))
	err := errors.Join(os.Remove(socket), os.MkdirAll(filepath.Join(socket, "in the way"), 0o700))
	require.NoError(t, errors.Join(err, m.Signal(supervisor, syscall.SIGCONT)))
	m.AwaitAttention("cannot be made again: socket " + socket)
	require.NoError(t, os.Remove(filepath.Join(socket, "in the way")))
	m.AwaitCalm()
}

func TestEmptiedStoreStopsAnIdleManager(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	files, err := filepath.Glob(filepath.Join(m.Dir.Data(), "*"))
	require.NoError(t, err)
	for _, file := range files {
		_ = os.Remove(file) // a segment that was being made may have been renamed
	}
	status, err := m.Exit()
	require.NoError(t, err)
	require.Equal(t, 1, status)
}
