//go:build system

// Package system holds the tests that need root or Debian's packages. `make
// test-system` runs them, and one that lacks a prerequisite fails.
package system

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/test/site"
)

// checkout is the top of the repository.
const checkout = "../.."

// bin holds the five programs, and is first on the PATH.
var bin string

func TestMain(m *testing.M) {
	status, err := withPrograms(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(status)
}

func withPrograms(run func() int) (status int, err error) {
	if bin, err = os.MkdirTemp("", "barge-bin-"); err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	// These are the flags of `make build`, whose cached work this shares.
	if output, err := exec.Command("go", "build", "-trimpath", "-o", bin+"/", checkout+"/cmd/...").CombinedOutput(); err != nil {
		return 1, fmt.Errorf("%w\n%s", err, output)
	}
	claims, err := os.MkdirTemp("/dev/shm", "barge-test-")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(claims) }()
	for name, value := range map[string]string{"BARGE_DIR": "", "PATH": bin + ":" + os.Getenv("PATH"), claim.DirVariable: claims} {
		if err := os.Setenv(name, value); err != nil {
			return 1, err
		}
	}
	return run(), nil
}

// need returns the path of a program that the test cannot do without.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	require.NoError(t, err, "this test needs %s: .ci/run shows how to get it", program)
	return path
}

// startManager runs a manager until the test ends.
func startManager(t testing.TB, definitions string) *site.Site {
	t.Helper()
	s := newSite(t, bin, filepath.Join(t.TempDir(), "qm"), definitions)
	require.NoError(t, s.Start(t.Context()))
	return s
}

// newSite makes a manager, which is stopped when the test ends.
func newSite(t testing.TB, programs, dir, definitions string) *site.Site {
	t.Helper()
	s, err := site.New(programs, dir, definitions)
	require.NoError(t, err)
	t.Cleanup(func() {
		err := s.Stop()
		if log := s.Log(); t.Failed() || err != nil {
			t.Logf("the end of the log in %s:\n%s", s.Dir, log[max(0, len(log)-8000):])
		}
		removeKernelQueues(s)
		require.NoError(t, err)
	})
	return s
}

// removeKernelQueues removes those that the manager made.
func removeKernelQueues(s *site.Site) {
	for _, c := range claim.All() {
		if _, there := c.Subject(); there && c.Made && c.Dir == s.Dir {
			_ = c.ID.Remove()
		}
	}
}

// output runs a command that must succeed, and returns its standard output.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout[max(0, len(stdout)-8000):], &stderr)
	return string(stdout)
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	require.NoError(t, site.Until(t.Context(), check))
}
