package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
)

func resumeAfter(stored int) string {
	return fmt.Sprintf("lines stored before it: %d; none after it\nresume at line %d,", stored, stored+1)
}

func TestInterruptedLinesSayWhereToResume(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "[[queue]]\nname = 'BUSY'\nmax_depth = 1_000_000_000\n"+
		"[[queue]]\nname = 'IDLE'\n[[queue]]\nname = 'FULL'\nmax_depth = 3\n")

	busy := harness.StartInBackground(t, m.Command("put", "BUSY", "--lines"))
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(busy.Input, strings.Repeat("line\n", 10_000))
		}
	}()
	m.AwaitQueue("BUSY", func(q admin.QueueStatus) bool { return q.Depth > 0 })
	said := busy.Terminate()
	require.Contains(t, said, resumeAfter(m.Depth("BUSY")))

	idle := harness.StartInBackground(t, m.Command("put", "IDLE", "--lines"))
	idle.Feed("1\n2\nhalf a li")
	m.AwaitDepth("IDLE", 2)
	require.Contains(t, idle.Terminate(), "line 3: interrupted by SIGTERM\n"+resumeAfter(2))
	require.Equal(t, []string{"1", "2"}, m.Bodies("IDLE"))

	waiting := harness.StartInBackground(t, m.Command("put", "FULL", "--lines", "--wait", "1h"))
	waiting.Feed("1\n2\n3\n4\n5\n")
	m.AwaitDepth("FULL", 3)
	require.Contains(t, waiting.Terminate(), resumeAfter(3))
	require.Equal(t, "123", m.Barge("get", "FULL", "--all", "--wait", "200ms"), "a withdrawn line was stored")
}

func TestLinesInDoubtAreNamed(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue+"max_depth = 1\n")
	put := harness.StartInBackground(t, m.Command("put", "Q", "--lines", "--wait", "1h", "--timeout", "1s"))
	put.Feed("1\n2\n3\n")
	m.AwaitDepth("Q", 1)
	m.Barge("stop", "--now")
	_, err := m.Exit()
	require.NoError(t, err)
	require.Regexp(t, `lines \d to 3: the outcome is unknown.*\nlines stored for certain: \d\nresume at line`,
		put.Terminate())
	harness.Run(t, m.Command("put", "Q", "--lines", "1")).RequireFailure(t, 4, resumeAfter(0))
}

func TestCommandOfAKilledGetHasTheWholeBody(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, harness.OneQueue)
	m.PutEach(strings.Repeat("x", 1_000_000))
	gate := filepath.Join(t.TempDir(), "gate")
	require.NoError(t, syscall.Mkfifo(gate, 0o600))
	get := m.Command("get", "Q", "--exec", "--", "sh", "-c", `(cat "$0"; wc -c); :`, gate)
	counted, err := get.StdoutPipe()
	require.NoError(t, errors.Join(err, get.Start()))
	opened, err := os.OpenFile(gate, os.O_WRONLY, 0)
	require.NoError(t, err)
	// The test ends only get. What its command has started ends when the gate closes.
	require.NoError(t, get.Process.Kill())
	m.AwaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
	require.NoError(t, opened.Close())
	count, err := io.ReadAll(counted)
	require.NoError(t, err)
	require.Equal(t, "1000000\n", string(count))
	require.Error(t, get.Wait())
}
