package site

import (
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDeadProcessStaysDeadWhileItIsReaped(t *testing.T) {
	for range 300 {
		cmd := exec.Command("true")
		require.NoError(t, cmd.Start())
		pid := cmd.Process.Pid
		for alive(pid) {
			runtime.Gosched()
		}
		reaped := make(chan error, 1)
		go func() { reaped <- cmd.Wait() }()
		for len(reaped) == 0 {
			require.False(t, alive(pid))
		}
		require.NoError(t, <-reaped)
	}
}
