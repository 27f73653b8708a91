package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDeadProcessStaysDeadWhileItIsReaped(t *testing.T) {
	for range 300 {
		cmd := exec.Command("true")
		require.NoError(t, cmd.Start())
		pid := cmd.Process.Pid
		for Alive(pid) {
			runtime.Gosched()
		}
		reaped := make(chan error, 1)
		go func() { reaped <- cmd.Wait() }()
		for len(reaped) == 0 {
			require.False(t, Alive(pid))
		}
		require.NoError(t, <-reaped)
	}
}

func TestNameIsNotTakenForAState(t *testing.T) {
	cat, err := exec.LookPath("cat")
	require.NoError(t, err)
	named := filepath.Join(t.TempDir(), "a) Z b")
	require.NoError(t, os.Symlink(cat, named))
	cmd := &exec.Cmd{Path: named, Args: []string{"cat"}}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	require.True(t, Alive(cmd.Process.Pid))

	require.NoError(t, input.Close())
	require.NoError(t, cmd.Wait())
	require.False(t, Alive(cmd.Process.Pid))
}
