// Package folders tests put --watch and get --by-origin: what they send and save, and how they come through crashes.
package folders

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// files has the content of each path.
type files map[string]string

// write puts files in a folder as a careful program does, each in one step.
func write(t *testing.T, dir string, all files) {
	t.Helper()
	syscall.ForkLock.RLock() // or another test's child could have the file open for writing until its exec
	defer syscall.ForkLock.RUnlock()
	for name, content := range all {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		draft := filepath.Join(filepath.Dir(name), ".draft")
		require.NoError(t, os.WriteFile(draft, []byte(content), 0o644))
		require.NoError(t, os.Rename(draft, name))
	}
}

// visible returns the plain files in a folder that are not hidden. It bears with those that vanish meanwhile.
func visible(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		isHidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case !isHidden && entry.Type().IsRegular():
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			if err == nil {
				found[name] = string(content)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	require.NoError(t, err)
	return found
}

// claimed returns the files that a watcher has taken and not finished with.
func claimed(t *testing.T, dir string) files {
	t.Helper()
	found := visible(t, filepath.Join(dir, ".barge-watch"))
	delete(found, "lock")
	return found
}

func sendOnce(m harness.Manager, dir string, more ...string) *exec.Cmd {
	return m.Command(append([]string{"put", "Q", "--watch", dir, "--once", "--settle", "0"}, more...)...)
}

func collectAll(m harness.Manager, dir string) *exec.Cmd {
	return m.Command("get", "Q", "--all", "--save-to", dir, "--by-origin")
}

// succeed runs a command, and returns what it said on standard error.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	o := harness.Run(t, cmd)
	require.Zero(t, o.Status, o.Stderr)
	return o.Stderr
}

// A service is a command that runs until it is stopped, and whose log can be read meanwhile.
type service struct {
	t       *testing.T
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

func startService(t *testing.T, cmd *exec.Cmd) *service {
	s := &service{t: t, cmd: cmd, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	cmd.Stderr = log
	require.NoError(t, errors.Join(cmd.Start(), log.Close()))
	go func() {
		_ = cmd.Wait() // see end
		close(s.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-s.exited
	})
	return s
}

func (s *service) log() string {
	text, err := os.ReadFile(s.logFile)
	require.NoError(s.t, err)
	return string(text)
}

func (s *service) hasExited() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

func (s *service) requireRunning() {
	s.t.Helper()
	if s.hasExited() {
		log := s.log()
		require.FailNow(s.t, "the command has ended", "%s\n%s", s.cmd, log[max(0, len(log)-2000):])
	}
}

func (s *service) awaitLog(text string) {
	s.t.Helper()
	harness.Until(s.t, text, func() bool {
		s.requireRunning()
		return strings.Contains(s.log(), text)
	})
}

// end signals a command that must still be running, and returns its exit status.
func (s *service) end(signal syscall.Signal) int {
	s.t.Helper()
	s.requireRunning()
	require.NoError(s.t, s.cmd.Process.Signal(signal))
	harness.Until(s.t, "the command to end", s.hasExited)
	return s.cmd.ProcessState.ExitCode()
}
