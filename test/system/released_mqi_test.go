//go:build system

package system

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMQIWithAReleasedManager(t *testing.T) {
	t.Parallel()
	const source = checkout + "/client/mqi"
	dir := t.TempDir()
	output(t, program(t, "go", "run", source+"/internal/mkinc", source+"/table", dir))
	output(t, program(t, "make", "-C", source, "INC="+dir, "OUT="+dir, "CFLAGS="))
	output(t, program(t, "cc", "-I", dir, "-o", dir+"/call", source+"/test/call.c", "-L", dir, "-lmqm"))
	m := released(t).start(t, queueIn)
	call := func(args ...string) string {
		cmd := program(t, dir+"/call", append([]string{""}, args...)...)
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+dir, "BARGE_DIR="+string(m.Dir))
		return output(t, cmd)
	}
	require.Empty(t, call("put", "IN", "old and new"))
	require.Empty(t, call("inquire", "IN"))
	require.Equal(t, "old and new", call("browse", "IN"))
	require.Equal(t, "old and new", call("get", "IN"))
	require.Equal(t, "reason 2033", call("get", "IN"))
	require.Equal(t, "reason 2298", call("put", "a/topic"))
}
