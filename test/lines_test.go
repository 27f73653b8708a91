package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
)

// A background command has been started, and reads what the test writes to it.
type background struct {
	*exec.Cmd
	t      *testing.T
	input  io.WriteCloser
	stderr bytes.Buffer
}

func startInBackground(t *testing.T, cmd *exec.Cmd) *background {
	b := &background{Cmd: cmd, t: t}
	cmd.Stderr = &b.stderr
	var err error
	b.input, err = cmd.StdinPipe()
	require.NoError(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return b
}

func (b *background) write(text string) {
	_, err := io.WriteString(b.input, text)
	require.NoError(b.t, err)
}

// terminate sends SIGTERM, which must be what ends the command, and returns what it said.
func (b *background) terminate() string {
	require.NoError(b.t, b.Process.Signal(syscall.SIGTERM))
	require.Error(b.t, b.Wait())
	require.Equal(b.t, syscall.SIGTERM, b.ProcessState.Sys().(syscall.WaitStatus).Signal(), b.stderr.String())
	return b.stderr.String()
}

func resumeAfter(stored int) string {
	return fmt.Sprintf("lines stored before it: %d; none after it\nresume at line %d,", stored, stored+1)
}

func TestInterruptedLinesSayWhereToResume(t *testing.T) {
	t.Parallel()
	m := startManager(t, "[[queue]]\nname = 'BUSY'\nmax_depth = 1_000_000_000\n"+
		"[[queue]]\nname = 'IDLE'\n[[queue]]\nname = 'FULL'\nmax_depth = 3\n")

	busy := startInBackground(t, m.Command("put", "BUSY", "--lines"))
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(busy.input, strings.Repeat("line\n", 10_000))
		}
	}()
	m.awaitQueue("BUSY", func(q admin.QueueStatus) bool { return q.Depth > 0 })
	said := busy.terminate()
	require.Contains(t, said, resumeAfter(m.depth("BUSY")))

	idle := startInBackground(t, m.Command("put", "IDLE", "--lines"))
	idle.write("1\n2\nhalf a li")
	m.awaitDepth("IDLE", 2)
	require.Contains(t, idle.terminate(), "line 3: interrupted by SIGTERM\n"+resumeAfter(2))
	require.Equal(t, []string{"1", "2"}, m.bodies("IDLE"))

	waiting := startInBackground(t, m.Command("put", "FULL", "--lines", "--wait", "1h"))
	waiting.write("1\n2\n3\n4\n5\n")
	m.awaitDepth("FULL", 3)
	require.Contains(t, waiting.terminate(), resumeAfter(3))
	require.Equal(t, "123", m.barge("get", "FULL", "--all", "--wait", "200ms"), "a withdrawn line was stored")
}

func TestLinesInDoubtAreNamed(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue+"max_depth = 1\n")
	put := startInBackground(t, m.Command("put", "Q", "--lines", "--wait", "1h", "--timeout", "1s"))
	put.write("1\n2\n3\n")
	m.awaitDepth("Q", 1)
	m.barge("stop", "--now")
	_, err := m.Exit()
	require.NoError(t, err)
	require.Regexp(t, `lines \d to 3: the outcome is unknown.*\nlines stored for certain: \d\nresume at line`,
		put.terminate())
	run(t, m.Command("put", "Q", "--lines", "1")).requireFailure(t, 4, resumeAfter(0))
}

func TestCommandOfAKilledGetHasTheWholeBody(t *testing.T) {
	t.Parallel()
	m := startManager(t, oneQueue)
	m.putEach(strings.Repeat("x", 1_000_000))
	gate := filepath.Join(t.TempDir(), "gate")
	require.NoError(t, syscall.Mkfifo(gate, 0o600))
	get := m.Command("get", "Q", "--exec", "--", "sh", "-c", `(cat "$0"; wc -c); :`, gate)
	counted, err := get.StdoutPipe()
	require.NoError(t, errors.Join(err, get.Start()))
	opened, err := os.OpenFile(gate, os.O_WRONLY, 0)
	require.NoError(t, err)
	// The test ends only get. What its command has started ends when the gate closes.
	require.NoError(t, get.Process.Kill())
	m.awaitQueue("Q", func(q admin.QueueStatus) bool { return q.Held == 0 })
	require.NoError(t, opened.Close())
	count, err := io.ReadAll(counted)
	require.NoError(t, err)
	require.Equal(t, "1000000\n", string(count))
	require.Error(t, get.Wait())
}
