package test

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
	"github.com/bargemq/barge/test/site"
)

// inOwnNetwork is inOwnNamespace with a network that has only loopback.
func inOwnNetwork(t *testing.T) bool {
	needProgram(t, "ip")
	if !inOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return false
	}
	ip(t, "link set lo up")
	return true
}

func ip(t *testing.T, args string) {
	o := run(t, exec.Command("ip", strings.Fields(args)...))
	require.Zero(t, o.status, o.stderr)
}

// startInBackground returns what `barge start` says.
func (m manager) startInBackground() string {
	m.t.Cleanup(func() { _ = m.Command("stop", "--now").Run() })
	o := run(m.t, m.Command("start"))
	require.Zero(m.t, o.status, o.stderr)
	return o.stderr
}

func TestListenerWaitsForItsAddress(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	m := startManager(t, oneQueue)
	for n, name := range []string{"LATE", "ALTERED", "DELETED"} {
		ip(t, fmt.Sprintf("address add 192.0.2.%d/32 dev lo", n+1))
		m.barge("listener", "define", name, "--address", fmt.Sprintf("192.0.2.%d:%d", n+1, 1414+n))
		ip(t, fmt.Sprintf("address delete 192.0.2.%d/32 dev lo", n+1))
	}
	m.barge("listener", "define", "LOCAL", "--address", "127.0.0.1:1500")
	require.NoError(t, m.Stop())

	const cause = "listener LATE cannot listen on 192.0.2.1:1414: cannot assign requested address"
	require.Contains(t, m.startInBackground(), "warning: "+cause)
	m.barge("put", "Q", "local")
	require.Equal(t, "QM1", dial(t, "barge://127.0.0.1:1500").Manager())
	status := run(t, m.Command("status"))
	require.Equal(t, 6, status.status)
	require.Regexp(t, `since \d{4}-[-0-9]+ [:0-9]+, `+cause+": bring up the network", status.stdout)
	m.requireFinding("ports", "attention", cause)

	m.barge("listener", "alter", "ALTERED", "--address", "127.0.0.1:1415")
	require.Equal(t, "QM1", dial(t, "barge://127.0.0.1:1415").Manager())
	m.barge("listener", "delete", "DELETED")
	ip(t, "address add 192.0.2.1/32 dev lo")
	m.awaitCalm()
	require.Equal(t, "QM1", dial(t, "barge://192.0.2.1:1414").Manager())
	require.Equal(t, "local", m.barge("get", "Q"))
	require.Equal(t, 3, strings.Count(m.Log(), "waiting for its address"))
}

func TestListenerWaitsForItsNameAndHoldsUpNothing(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	hosts := writeFile(t, "hosts", "")
	require.NoError(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
	resolver := writeFile(t, "resolv.conf", "nameserver 127.0.0.1\n")
	require.NoError(t, syscall.Mount(resolver, "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	silent, err := net.ListenPacket("udp", "127.0.0.1:53")
	require.NoError(t, err)
	defer func() { require.NoError(t, silent.Close()) }()

	// One after another, these lookups would keep the supervisor from answering at all.
	definitions := oneQueue
	for n := range 4 {
		definitions += fmt.Sprintf("[[listener]]\nname = 'L%d'\naddress = 'vpn.test:%d'\n", n, 1414+n)
	}
	m := newManager(t, definitions)
	require.Contains(t, m.startInBackground(), "listener L0 cannot listen on vpn.test:1414: lookup vpn.test")
	for range 3 {
		status := run(t, m.Command("status"))
		require.Equal(t, 4, strings.Count(status.stdout, "it is tried every second"), status.stdout)
	}
	require.NoError(t, os.WriteFile(hosts, []byte("127.0.0.1 vpn.test\n"), 0o644))
	m.awaitCalm()
	require.Equal(t, "QM1", dial(t, "barge://127.0.0.1:1417").Manager())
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
			b := startManager(t, receiver(address, "127.0.0.1"))
			before := b.running()
			files := runFiles(t, b.Dir)
			require.Len(t, files, 8)
			open := b.dial().Begin()
			volatile := client.Message{Body: []byte("in memory,"), Persistence: client.NonPersistent}
			_, err := open.Put(patient(t), "Q", volatile)
			require.NoError(t, err)

			runDir := filepath.Dir(b.Dir.Lock())
			require.NoError(t, harm(runDir, files))
			run(t, b.Command("verify")).requireFailure(t, 1, "is running")
			run(t, b.Command("start")).requireFailure(t, 1, "a manager is already running")
			eventually(t, func() error { return wholeAgain(files) })
			info, err := os.Stat(runDir)
			require.NoError(t, err)
			require.Equal(t, fs.FileMode(0o700), info.Mode().Perm())

			require.NoError(t, open.Commit(patient(t)))
			require.Equal(t, "B", dial(t, "barge://"+address).Manager())
			startManager(t, sender(address)).barge("put", "Q@B", "by channel")
			require.Equal(t, "in memory,by channel", b.barge("get", "Q", "--count", "2", "--wait", "2m"))
			b.awaitCalm()
			for i, p := range b.running() {
				require.Equal(t, before[i].PID, p.PID)
			}

			// The next qmgr inherits the new sockets, and still knows what was applied.
			b.kill(admin.RoleQmgr)
			require.NoError(t, b.Define(receiver(address, "127.0.0.1")+"# edited\n"))
			b.awaitAttention("has changed since it was applied")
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
	m := startManager(t, oneQueue)
	backup := filepath.Join(t.TempDir(), "backup")
	m.barge("backup", backup)
	m.barge("put", "Q", "kept")
	supervisor, qmgr := m.process(admin.RoleSupervisor), m.process(admin.RoleQmgr)
	require.NoError(t, m.Signal(supervisor, syscall.SIGSTOP))
	require.NoError(t, m.Kill(t.Context(), qmgr))
	for _, file := range runFiles(t, m.Dir) {
		require.NoError(t, os.Remove(file))
	}
	second := run(t, m.Command("start"))
	restore := run(t, m.Command("restore", "--replace", backup))
	require.NoError(t, m.Signal(supervisor, syscall.SIGCONT))
	second.requireFailure(t, 1, "a manager is already running")
	restore.requireFailure(t, 1, "is running")
	require.Equal(t, supervisor.PID, m.process(admin.RoleSupervisor).PID)
	m.awaitDepth("Q", 1)
}

func TestStopWaitsForARemovedSocket(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	require.NoError(t, os.RemoveAll(filepath.Dir(m.Dir.Lock())))
	m.barge("stop")
	status, err := m.Exit()
	require.NoError(t, err)
	require.Zero(t, status)
}

func TestSocketThatCannotBeMadeAgainNeedsAttention(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	socket := m.Dir.Path(home.ClientSocket)
	supervisor := m.process(admin.RoleSupervisor)
	require.NoError(t, m.Signal(supervisor, syscall.SIGSTOP))
	err := errors.Join(os.Remove(socket), os.MkdirAll(filepath.Join(socket, "in the way"), 0o700))
	require.NoError(t, errors.Join(err, m.Signal(supervisor, syscall.SIGCONT)))
	m.awaitAttention("cannot be made again: socket " + socket)
	require.NoError(t, os.Remove(filepath.Join(socket, "in the way")))
	m.awaitCalm()
}

func TestEmptiedStoreStopsAnIdleManager(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	files, err := filepath.Glob(filepath.Join(m.Dir.Data(), "*"))
	require.NoError(t, err)
	for _, file := range files {
		_ = os.Remove(file) // a segment that was being made may have been renamed
	}
	status, err := m.Exit()
	require.NoError(t, err)
	require.Equal(t, 1, status)
}
