package harness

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
)

// An Outcome is what a command printed, and its exit status.
type Outcome struct {
	Stdout, Stderr string
	Status         int
}

// RequireFailure checks the exit status, and that standard error contains text.
func (o Outcome) RequireFailure(t testing.TB, status int, text string) {
	t.Helper()
	require.Contains(t, o.Stderr, text)
	require.Equal(t, status, o.Status, o.Stderr)
}

// Run runs a command, which may fail but not panic.
func Run(t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stderr = &stderr
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	err := cmd.Run()
	if cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	requireSoundLog(t, stderr.String())
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Barge runs the command with no manager named.
func Barge(t *testing.T, args ...string) Outcome { return Run(t, exec.Command("barge", args...)) }

// Barge runs a command that must succeed, and returns its output.
func (m Manager) Barge(args ...string) string {
	m.T.Helper()
	o := Run(m.T, m.Command(args...))
	require.Zero(m.T, o.Status, o.Stderr)
	return o.Stdout
}

// RunMQSC feeds a script to cmd, checks its exit status, and returns its output.
func RunMQSC(t testing.TB, cmd *exec.Cmd, status int, script string) string {
	t.Helper()
	cmd.Stdin = strings.NewReader(script)
	o := Run(t, cmd)
	require.Equal(t, status, o.Status, o.Stdout+o.Stderr)
	return o.Stdout
}

// MQSC runs a script that must succeed, and returns its output.
func (m Manager) MQSC(format string, args ...any) string {
	m.T.Helper()
	return RunMQSC(m.T, m.Command("mqsc"), 0, fmt.Sprintf(format, args...))
}

// A Background command has been started, and reads what the test writes to it.
type Background struct {
	*exec.Cmd
	t      *testing.T
	Input  io.WriteCloser
	Errors bytes.Buffer
}

// StartInBackground starts a command, which is killed if it outlives the test.
func StartInBackground(t *testing.T, cmd *exec.Cmd) *Background {
	b := &Background{Cmd: cmd, t: t}
	cmd.Stderr = &b.Errors
	var err error
	b.Input, err = cmd.StdinPipe()
	require.NoError(t, errors.Join(err, cmd.Start()))
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	return b
}

// Feed writes to the command's standard input.
func (b *Background) Feed(text string) {
	_, err := io.WriteString(b.Input, text)
	require.NoError(b.t, err)
}

// Terminate sends SIGTERM, which must be what ends the command, and returns what it said.
func (b *Background) Terminate() string {
	require.NoError(b.t, b.Process.Signal(syscall.SIGTERM))
	require.Error(b.t, b.Wait())
	require.Equal(b.t, syscall.SIGTERM, b.ProcessState.Sys().(syscall.WaitStatus).Signal(), b.Errors.String())
	return b.Errors.String()
}

// WriteFile makes a temporary file, and returns its path.
func WriteFile(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Compile builds one of the C programs in testdata/sysv, and returns its path.
func Compile(t testing.TB, name string) string {
	NeedProgram(t, "cc")
	program := filepath.Join(t.TempDir(), name)
	o := Run(t, exec.Command("cc", "-O", "-Wall", "-o", program, "testdata/sysv/"+name+".c"))
	require.Zero(t, o.Status, o.Stderr)
	return program
}
