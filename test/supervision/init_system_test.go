package supervision

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// launchSupervisor starts a supervisor that the test ends, or that ends with the test.
func launchSupervisor(m harness.Manager, supervisor *exec.Cmd) error {
	log, err := os.Create(m.Dir.Log())
	require.NoError(m.T, err)
	defer func() { _ = log.Close() }()
	supervisor.Stderr = log
	if err := supervisor.Start(); err != nil {
		return err
	}
	m.T.Cleanup(func() {
		_ = supervisor.Process.Kill()
		_ = supervisor.Wait()
	})
	return nil
}

func TestSystemdIsKeptInformed(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, "")
	address := fmt.Sprint("@barge-test-", os.Getpid())
	systemd, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer func() { _ = systemd.Close() }()
	require.NoError(t, systemd.SetReadDeadline(time.Now().Add(site.Patience)))
	until := func(word string) (heard string) {
		for buf := make([]byte, 4096); !strings.Contains(heard, word); {
			n, _, err := systemd.ReadFrom(buf)
			require.NoError(t, err, "waiting for %s after %s", word, heard)
			heard += string(buf[:n]) + "\n"
		}
		return heard
	}

	// qmgr cannot finish starting until it has read this.
	require.NoError(t, os.Remove(m.Dir.Config()))
	require.NoError(t, syscall.Mkfifo(m.Dir.Config(), 0o600))
	supervisor := exec.Command(filepath.Join(harness.Bin(), "barge-supervisor"), "--dir", string(m.Dir))
	supervisor.Env = append(os.Environ(), "NOTIFY_SOCKET="+address)
	require.NoError(t, launchSupervisor(m, supervisor))
	require.NotContains(t, until("EXTEND_TIMEOUT_USEC=30000000"), "READY")
	require.NoError(t, m.Define(harness.OneQueue))
	until("READY=1")
	m.Barge("put", "Q", "at once")
	require.NotContains(t, until("WATCHDOG=1"), "EXTEND")
	require.NoError(t, supervisor.Process.Signal(syscall.SIGTERM))
	until("STOPPING=1")
	require.NoError(t, supervisor.Wait())
}

// childrenOf returns the names of a process's children, dead or alive, in order.
func childrenOf(parent int) (names []string, pids map[string]int) {
	pids = map[string]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		var pid, ppid int
		var name, state string
		stat, _ := os.ReadFile(path) // unless it has gone
		_, err := fmt.Sscan(string(stat), &pid, &name, &state, &ppid)
		if err == nil && ppid == parent {
			name = strings.Trim(name, "()")
			names = append(names, name)
			pids[name] = pid
		}
	}
	slices.Sort(names)
	return names, pids
}

func TestFirstProcessOfAContainer(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue)
	// The entry script leaves orphans, which last until their input ends.
	first := exec.Command("sh", "-c", `exec 3<&0; for _ in 1 2 3; do (cat <&3 &); done; exec barge run -d "$0" 3<&-`,
		string(m.Dir))
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	input, err := first.StdinPipe()
	require.NoError(t, err)
	if err := launchSupervisor(m, first); err != nil {
		harness.Lacks(t, fmt.Sprint("user namespaces: ", err))
	}
	awaitChildren := func(want ...string) (pids map[string]int) {
		harness.Eventually(t, func() error {
			var names []string
			names, pids = childrenOf(first.Process.Pid)
			if !slices.Equal(names, want) {
				return fmt.Errorf("the children are %v", names)
			}
			return nil
		})
		return pids
	}
	m.AwaitLog(`"message":"ready"`)
	require.Contains(t, m.Log(), `"pid":1,`)
	m.Barge("put", "Q", "kept")
	qmgr := awaitChildren("barge-qmgr", "cat", "cat", "cat")["barge-qmgr"]

	// Its own child's status must not be taken for an orphan's.
	require.NoError(t, input.Close())
	require.NoError(t, syscall.Kill(qmgr, syscall.SIGKILL))
	m.AwaitLog("signal: killed")
	awaitChildren("barge-qmgr")
	require.Equal(t, "kept", m.Barge("get", "Q"))

	require.NoError(t, first.Process.Signal(syscall.SIGHUP))
	m.AwaitLog(`"from":"SIGHUP"`)
	require.NoError(t, first.Process.Signal(syscall.SIGTERM))
	require.NoError(t, first.Wait())
	m.AwaitLog(`"message":"stopped"`)
}
