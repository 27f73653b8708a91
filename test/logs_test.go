package test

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
)

func (m manager) logged(args ...string) (entries []logs.Entry) {
	m.t.Helper()
	for line := range strings.Lines(m.barge(append([]string{"logs", "--json"}, args...)...)) {
		var e logs.Entry
		require.NoError(m.t, json.Unmarshal([]byte(line), &e), line)
		entries = append(entries, e)
	}
	return entries
}

// logMuch defines n queues, which logs about 70 bytes for each. It returns the last one's name.
func (m manager) logMuch(n int) (last string) {
	var file strings.Builder
	for i := range n {
		last = fmt.Sprintf("A%040d", i)
		fmt.Fprintf(&file, "[[queue]]\nname = %q\n", last)
	}
	path := filepath.Join(m.t.TempDir(), "many.toml")
	require.NoError(m.t, os.WriteFile(path, []byte(file.String()), 0o600))
	m.barge("apply", path)
	return last
}

// nearlyFillLog leaves room for a start, and little more.
func (m manager) nearlyFillLog() {
	line := fmt.Sprintf(`{"level":"debug","process":"qmgr","message":"%01000d"}`+"\n", 0)
	require.NoError(m.t, os.WriteFile(m.Dir.Log(), []byte(strings.Repeat(line, (logs.FileSize-5000)/len(line))), 0o600))
}

func TestLogsAreChosenByProcessChannelListenerLevelAndTime(t *testing.T) {
	t.Parallel()
	branch, hq := examples(t)
	run(t, branch.Command("logs")).requireFailure(t, 1, "no manager has run there")
	branch.start()
	branch.awaitLog("cannot reach HQ")
	require.NoError(t, branch.Stop())
	between := time.Now()
	hq.start()
	branch.start()
	require.NoError(t, branch.Stop())

	all := branch.logged("--all")
	require.Len(t, all, strings.Count(branch.Log(), "\n"))
	require.Equal(t, all[len(all)-3:], branch.logged("-n", "3"))
	require.Regexp(t, `\A\d{4}-\d\d-\d\d \d\d:\d\d:\d\d INF supervisor stopped\n\z`, branch.barge("logs", "-n", "1"))
	for flag, wanted := range map[string]func(logs.Entry) bool{
		"--channel=BRANCH.HQ": func(e logs.Entry) bool { return e.Channel == "BRANCH.HQ" },
		"--listener=MAIN":     func(e logs.Entry) bool { return e.Listener == "MAIN" },
		"--process=qmgr":      func(e logs.Entry) bool { return e.Process == admin.RoleQmgr || e.Child == admin.RoleQmgr },
		"--level=warn":        func(e logs.Entry) bool { return e.Level.String() != "info" },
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
		require.Equal(t, want, branch.logged(flag), flag)
		require.Equal(t, want[len(want)-1:], branch.logged(flag, "-n", "1"), flag)
	}
	for _, since := range []string{"1h", "2d", "2001-02-03", "2001-02-03 04:05"} {
		require.Equal(t, all, branch.logged("--since", since), since)
	}
	for _, flag := range []string{"--since=lately", "--level=loud", "--process=MAIN", "--count=-1"} {
		run(t, branch.Command("logs", flag)).requireFailure(t, 2, ": use ")
	}
}

func TestLogIsFollowedThroughRotationAndRestart(t *testing.T) {
	t.Parallel()
	m := newManager(t, oneQueue)
	t.Cleanup(func() { stopDetached(t, string(m.Dir)) })
	m.nearlyFillLog()
	for n := 1; n <= 4; n++ {
		require.NoError(t, os.WriteFile(fmt.Sprintf("%s.%06d", m.Dir.Log(), n), nil, 0o600))
	}
	followed, err := os.Create(filepath.Join(t.TempDir(), "followed"))
	require.NoError(t, err)
	follow := m.Command("logs", "--follow", "--all")
	follow.Stdout = followed
	require.NoError(t, errors.Join(follow.Start(), followed.Close()))
	t.Cleanup(func() { _, _ = follow.Process.Kill(), follow.Wait() })

	m.barge("start")
	m.logMuch(500)
	m.barge("stop")
	m.barge("start")
	m.barge("stop")
	whole := m.barge("logs", "--all")
	eventually(t, func() error {
		if text, _ := os.ReadFile(followed.Name()); string(text) != whole {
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

	pipeline := exec.CommandContext(patient(t), "sh", "-c", `barge -d "$0" logs -f -n 1 | head -1`, string(m.Dir))
	require.Contains(t, run(t, pipeline).stdout, "stopped", "and it ends with its reader")
}

func TestTraceOfACrashIsKept(t *testing.T) {
	t.Parallel()
	for name, stderr := range map[string]func(*exec.Cmd){"in the file": func(*exec.Cmd) {}, "elsewhere": func(cmd *exec.Cmd) { cmd.Stderr = nil }} {
		t.Run("with standard error "+name, func(t *testing.T) {
			t.Parallel()
			m := newManager(t, oneQueue)
			m.Launch = func(cmd *exec.Cmd) error { stderr(cmd); return cmd.Start() }
			m.nearlyFillLog()
			m.start()
			m.awaitLog(m.logMuch(200))
			require.NoError(t, m.Signal(m.process(admin.RoleQmgr), syscall.SIGABRT))
			m.awaitLog("child is down")
			require.Regexp(t, `(?s)ERR qmgr SIGABRT: abort.*ERR qmgr +\S+/qmgr.go:\d+.*child is down`, m.barge("logs", "--all", "--process", "qmgr"))

			require.NoError(t, m.Signal(m.process(admin.RoleSupervisor), syscall.SIGABRT))
			_, err := m.Exit()
			require.NoError(t, err)
			require.Contains(t, m.Log(), "/supervisor.go:", "in the newest file")
			require.Regexp(t, `ERR supervisor +\S+/supervisor.go:\d+`, m.barge("logs", "--all", "--level", "error"))
		})
	}
}

func TestReaderOfStandardErrorCannotHoldTheManagerUp(t *testing.T) {
	t.Parallel()
	unread, stderr, err := os.Pipe()
	require.NoError(t, err)
	m := newManager(t, oneQueue)
	m.Launch = func(cmd *exec.Cmd) error { cmd.Stderr = stderr; return errors.Join(cmd.Start(), stderr.Close()) }
	m.start()
	m.awaitLog(m.logMuch(3000)) // more than both pipes hold
	m.kill(admin.RoleQmgr)
	m.barge("put", "Q", "still working")
	require.NoError(t, m.Stop())
	var first logs.Entry
	require.NoError(t, errors.Join(json.NewDecoder(unread).Decode(&first), unread.Close()))
	require.Equal(t, "opened the store", first.Message)
	require.Equal(t, "stopped", m.logged("-n", "1")[0].Message)
}

func TestFullDiskCostsOnlyLinesAndTheyAreCounted(t *testing.T) {
	if !inOwnNamespace(t) {
		return
	}
	m := newManager(t, oneQueue)
	disk := mountSmallDisk(t, filepath.Dir(m.Dir.Log()), "1m")
	m.start()
	m.awaitLog(`"message":"ready"`)
	ballast := fillDisk(t, disk, 0)
	m.logMuch(500)
	m.awaitAttention("the log is losing lines")
	m.barge("put", "Q", "still working")

	require.NoError(t, os.Remove(ballast))
	m.awaitCalm()
	require.NoError(t, m.Stop())
	accounted := strings.Count(m.Log(), "carried out a command")
	require.Less(t, accounted, 50)
	for _, e := range m.logged("--all", "--level=warn") { // which a torn line would be among
		var missing int
		_, err := fmt.Sscanf(e.Message, "%d lines are missing", &missing)
		require.NoError(t, err, e.Message)
		accounted += missing
	}
	require.Equal(t, 50, accounted)
	require.Regexp(t, `\d\d:\d\d:\d\d WRN supervisor \d+ lines are missing .*no space left on device`, m.barge("logs"))
}
