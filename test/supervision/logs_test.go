package supervision

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/logs"
	"github.com/bargemq/barge/test/harness"
)

func logEntries(m harness.Manager, args ...string) (entries []logs.Entry) {
	m.T.Helper()
	for line := range strings.Lines(m.Barge(append([]string{"logs", "--json"}, args...)...)) {
		var e logs.Entry
		require.NoError(m.T, json.Unmarshal([]byte(line), &e), line)
		entries = append(entries, e)
	}
	return entries
}

// logMuch defines n queues, which logs about 70 bytes for each. It returns the last one's name.
func logMuch(m harness.Manager, n int) (last string) {
	var file strings.Builder
	for i := range n {
		last = fmt.Sprintf("A%040d", i)
		fmt.Fprintf(&file, "[[queue]]\nname = %q\n", last)
	}
	path := filepath.Join(m.T.TempDir(), "many.toml")
	require.NoError(m.T, os.WriteFile(path, []byte(file.String()), 0o600))
	m.Barge("apply", path)
	return last
}

// nearlyFillLog leaves room for a start, and little more.
func nearlyFillLog(m harness.Manager) {
	line := fmt.Sprintf(`{"level":"debug","process":"qmgr","message":"%01000d"}`+"\n", 0)
	require.NoError(m.T, os.WriteFile(m.Dir.Log(), []byte(strings.Repeat(line, (logs.FileSize-5000)/len(line))), 0o600))
}

func TestLogsAreChosenByProcessChannelListenerLevelAndTime(t *testing.T) {
	t.Parallel()
	branch, hq := harness.Examples(t)
	harness.Run(t, branch.Command("logs")).RequireFailure(t, 1, "no manager has run there")
	branch.MustStart()
	branch.AwaitLog("cannot reach HQ")
	require.NoError(t, branch.Stop())
	between := time.Now()
	hq.MustStart()
	branch.MustStart()
	require.NoError(t, branch.Stop())

	all := logEntries(branch, "--all")
	require.Len(t, all, strings.Count(branch.Log(), "\n"))
	require.Equal(t, all[len(all)-3:], logEntries(branch, "-n", "3"))
	require.Regexp(t, `\A\d{4}-\d\d-\d\d \d\d:\d\d:\d\d INF supervisor stopped\n\z`, branch.Barge("logs", "-n", "1"))
	for flag, wanted := range map[string]func(logs.Entry) bool{
		"--channel=BRANCH.HQ": func(e logs.Entry) bool { return e.Channel == "BRANCH.HQ" },
		"--listener=MAIN":     func(e logs.Entry) bool { return e.Listener == "MAIN" },
		"--process=qmgr": func(e logs.Entry) bool {
			return e.Process == admin.RoleQmgr || e.Child == admin.RoleQmgr
		},
		"--level=warn": func(e logs.Entry) bool { return e.Level.String() != "info" },
		"--since=" + between.Format(time.RFC3339Nano): func(e logs.Entry) bool { return !e.Time.Before(between) },
	} {
		var want []logs.Entry
		for _, e := range all {
			if wanted(e) {
				want = append(want, e)
			}
		}
		require.NotEmpty(t, want, flag)
		require.Less(t, len(want), len(all), flag)
		require.Equal(t, want, logEntries(branch, flag), flag)
		require.Equal(t, want[len(want)-1:], logEntries(branch, flag, "-n", "1"), flag)
	}
	for _, since := range []string{"1h", "2d", "2001-02-03", "2001-02-03 04:05"} {
		require.Equal(t, all, logEntries(branch, "--since", since), since)
	}
	for _, flag := range []string{"--since=lately", "--level=loud", "--process=MAIN", "--count=-1"} {
		harness.Run(t, branch.Command("logs", flag)).RequireFailure(t, 2, ": use ")
	}
}

func TestLogIsFollowedThroughRotationAndRestart(t *testing.T) {
	t.Parallel()
	m := harness.NewManager(t, harness.OneQueue)
	t.Cleanup(func() { harness.StopDetached(t, string(m.Dir)) })
	nearlyFillLog(m)
	for n := 1; n <= 4; n++ {
		require.NoError(t, os.WriteFile(fmt.Sprintf("%s.%06d", m.Dir.Log(), n), nil, 0o600))
	}
	followed, err := os.Create(filepath.Join(t.TempDir(), "followed"))
	require.NoError(t, err)
	follow := m.Command("logs", "--follow", "--all")
	follow.Stdout = followed
	require.NoError(t, errors.Join(follow.Start(), followed.Close()))
	t.Cleanup(func() {
		_ = follow.Process.Kill()
		_ = follow.Wait()
	})

	m.Barge("start")
	logMuch(m, 500)
	m.Barge("stop")
	m.Barge("start")
	m.Barge("stop")
	whole := m.Barge("logs", "--all")
	harness.Eventually(t, func() error {
		text, _ := os.ReadFile(followed.Name())
		if string(text) != whole {
			return fmt.Errorf("the follower has %d bytes of %d", len(text), len(whole))
		}
		return nil
	})
	require.Equal(t, 500, strings.Count(whole, "set queue A"))
	require.Equal(t, 2, strings.Count(whole, "supervisor stopped"))
	require.NotRegexp(t, `ERR|.{1000}`, whole, "no line is torn, or huge")
	files, err := filepath.Glob(m.Dir.Log() + "*")
	require.NoError(t, err)
	require.Len(t, files, 5)
	require.Equal(t, m.Dir.Log()+".000005", files[4])

	pipeline := exec.CommandContext(harness.Context(t), "sh", "-c", `barge -d "$0" logs -f -n 1 | head -1`,
		string(m.Dir))
	require.Contains(t, harness.Run(t, pipeline).Stdout, "stopped", "and it ends with its reader")
}

func TestTraceOfACrashIsKept(t *testing.T) {
	t.Parallel()
	for name, stderr := range map[string]func(*exec.Cmd){
		"in the file": func(*exec.Cmd) {},
		"elsewhere":   func(cmd *exec.Cmd) { cmd.Stderr = nil },
	} {
		t.Run("with standard error "+name, func(t *testing.T) {
			t.Parallel()
			m := harness.NewManager(t, harness.OneQueue)
			m.Launch = func(cmd *exec.Cmd) error {
				stderr(cmd)
				return cmd.Start()
			}
			nearlyFillLog(m)
			m.MustStart()
			m.AwaitLog(logMuch(m, 200))
			require.NoError(t, m.Signal(m.Process(admin.RoleQmgr), syscall.SIGABRT))
			m.AwaitLog("child is down")
			require.Regexp(t, `(?s)ERR qmgr SIGABRT: abort.*ERR qmgr +\S+/qmgr.go:\d+.*child is down`,
				m.Barge("logs", "--all", "--process", "qmgr"))

			require.NoError(t, m.Signal(m.Process(admin.RoleSupervisor), syscall.SIGABRT))
			_, err := m.Exit()
			require.NoError(t, err)
			require.Contains(t, m.Log(), "/supervisor.go:", "in the newest file")
			require.Regexp(t, `ERR supervisor +\S+/supervisor.go:\d+`, m.Barge("logs", "--all", "--level", "error"))
		})
	}
}

func TestReaderOfStandardErrorCannotHoldTheManagerUp(t *testing.T) {
	t.Parallel()
	unread, stderr, err := os.Pipe()
	require.NoError(t, err)
	m := harness.NewManager(t, harness.OneQueue)
	m.Launch = func(cmd *exec.Cmd) error {
		cmd.Stderr = stderr
		return errors.Join(cmd.Start(), stderr.Close())
	}
	m.MustStart()
	m.AwaitLog(logMuch(m, 3000)) // more than both pipes hold
	m.KillRole(admin.RoleQmgr)
	m.Barge("put", "Q", "still working")
	require.NoError(t, m.Stop())
	// Only one process's lines keep their order: the supervisor's own may pass those still in a child's pipe.
	var first logs.Entry
	for lines := json.NewDecoder(unread); first.Process != admin.RoleQmgr; {
		require.NoError(t, lines.Decode(&first))
	}
	require.NoError(t, unread.Close())
	require.Equal(t, "opened the store", first.Message)
	require.Equal(t, "stopped", logEntries(m, "-n", "1")[0].Message)
}

func TestFullDiskCostsOnlyLinesAndTheyAreCounted(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	m := harness.NewManager(t, harness.OneQueue)
	disk := harness.MountSmallDisk(t, filepath.Dir(m.Dir.Log()), "1m")
	m.MustStart()
	m.AwaitLog(`"message":"ready"`)
	ballast := harness.FillDisk(t, disk, 0)
	logMuch(m, 500)
	m.AwaitAttention("the log is losing lines")
	m.Barge("put", "Q", "still working")

	require.NoError(t, os.Remove(ballast))
	m.AwaitCalm()
	require.NoError(t, m.Stop())
	accounted := strings.Count(m.Log(), "carried out a command")
	require.Less(t, accounted, 50)
	for _, e := range logEntries(m, "--all", "--level=warn") { // which a torn line would be among
		var missing int
		_, err := fmt.Sscanf(e.Message, "%d lines are missing", &missing)
		require.NoError(t, err, e.Message)
		accounted += missing
	}
	require.Equal(t, 50, accounted)
	require.Regexp(t, `\d\d:\d\d:\d\d WRN supervisor \d+ lines are missing .*no space left on device`, m.Barge("logs"))
}
