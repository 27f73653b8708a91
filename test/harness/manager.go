package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/test/site"
)

// A Manager is a site whose failures fail the test.
type Manager struct {
	*site.Site
	T testing.TB
}

// OneQueue defines a local queue Q.
const OneQueue = "[[queue]]\nname = 'Q'\n"

// NewManager returns a manager that is not yet started. The test's end stops it and checks its log.
func NewManager(t testing.TB, definitions string) Manager { return NewManagerOf(t, Bin(), definitions) }

// NewManagerOf is NewManager with the programs in another directory.
func NewManagerOf(t testing.TB, programs, definitions string) Manager {
	s, err := site.New(programs, filepath.Join(t.TempDir(), "qm"), definitions)
	require.NoError(t, err)
	t.Cleanup(func() {
		err := s.Stop()
		log := s.Log()
		if t.Failed() || err != nil {
			t.Logf("the end of the log in %s:\n%s", s.Dir, log[max(0, len(log)-8000):])
		}
		RemoveKernelQueues(s.Dir)
		require.NoError(t, err)
		requireSoundLog(t, log)
	})
	return Manager{s, t}
}

// StartManager returns a manager that is running.
func StartManager(t testing.TB, definitions string) Manager {
	m := NewManager(t, definitions)
	m.MustStart()
	return m
}

// StartPlainManager is for a test of sheer numbers, which the race detector would slow to minutes.
func StartPlainManager(t testing.TB, definitions string) Manager {
	m := NewManagerOf(t, PlainBin(), definitions)
	m.MustStart()
	return m
}

// Examples returns the two sites in the manual, not yet started.
func Examples(t testing.TB) (branch, hq Manager) {
	branchFile, hqFile, err := site.Examples(Checkout + "/docs")
	require.NoError(t, err)
	return NewManager(t, branchFile), NewManager(t, hqFile)
}

// StartExamples returns the two sites in the manual, running.
func StartExamples(t testing.TB) (branch, hq Manager) {
	branch, hq = Examples(t)
	hq.MustStart()
	branch.MustStart()
	return branch, hq
}

// RemoveKernelQueues does to the manager in dir what a reboot would.
func RemoveKernelQueues(dir home.Dir) {
	for _, c := range claim.All() {
		if c.Dir == dir {
			info, err := c.ID.Describe()
			if err == nil && c.Made && c.Covers(info) {
				_ = c.ID.Remove()
			}
			c.File.Remove()
		}
	}
}

// requireSoundLog catches a race or a panic, which a restart would otherwise hide.
func requireSoundLog(t testing.TB, log string) {
	for _, sign := range []string{"DATA RACE", "panic:", "fatal error:"} {
		at := strings.Index(log, sign)
		if at >= 0 {
			require.Fail(t, "a process went wrong", log[at:min(len(log), at+5000)])
		}
	}
}

// StopDetached stops a manager that `barge start` may have left running.
func StopDetached(t *testing.T, dir string) {
	o := Run(t, exec.Command("barge", "-d", dir, "stop", "--now"))
	require.Contains(t, []int{0, 4}, o.Status, o.Stderr)
	RemoveKernelQueues(home.Dir(dir))
	log, _ := os.ReadFile(home.Dir(dir).Log())
	requireSoundLog(t, string(log))
}

// MustStart starts the manager, and waits until it is ready.
func (m Manager) MustStart() {
	m.T.Helper()
	require.NoError(m.T, m.Start(m.T.Context()))
}

// Running returns the manager's processes, once all are running.
func (m Manager) Running() []admin.Process {
	m.T.Helper()
	processes, err := m.AwaitRunning(m.T.Context())
	require.NoError(m.T, err)
	return processes
}

// Process returns the first process in a role, once all are running.
func (m Manager) Process(role admin.Role) admin.Process {
	m.T.Helper()
	processes := m.Running()
	return processes[slices.IndexFunc(processes, func(p admin.Process) bool { return p.Role == role })]
}

// KillRole kills the first process in a role.
func (m Manager) KillRole(role admin.Role) {
	m.T.Helper()
	require.NoError(m.T, m.Kill(m.T.Context(), m.Process(role)))
}

// KillOutright kills every process with no chance to tidy up.
func (m Manager) KillOutright() {
	processes := m.Running()
	for _, p := range processes {
		require.NoError(m.T, m.Signal(p, syscall.SIGSTOP))
	}
	for i := range processes {
		require.NoError(m.T, m.Kill(m.T.Context(), processes[len(processes)-1-i]))
	}
}

// PeakMemory returns the most memory that a process has had, in bytes.
func PeakMemory(t testing.TB, pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.ParseInt(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	return kib << 10
}
