//go:build system

package system

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/test/site"
)

// A machine is a fresh Debian under a real systemd, in namespaces of its own.
// The packages are in its /mnt.
type machine struct {
	t   *testing.T
	pid int
}

func boot(t *testing.T) machine {
	require.Zero(t, os.Geteuid(), "this test needs root")
	root, err := filepath.Abs(checkout + "/.tools/debian")
	require.NoError(t, err)
	require.DirExists(t, root, "`make system-tools` makes it")

	var complaints bytes.Buffer
	systemd := exec.Command("./boot", root, t.TempDir(), packages(t))
	systemd.Stderr = &complaints
	systemd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UseCgroupFD: true, CgroupFD: newCgroup(t), Setsid: true, Pdeathsig: syscall.SIGKILL,
	}
	require.NoError(t, systemd.Start())
	m, ended := machine{t, systemd.Process.Pid}, make(chan struct{})
	go func() {
		_ = systemd.Wait() // it ends only by a signal, or with a complaint
		close(ended)
	}()
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := m.try("journalctl --no-pager --lines 60")
			t.Log(journal)
		}
		_ = systemd.Process.Kill() // which ends all in its namespace
		select {
		case <-ended:
		case <-time.After(site.Patience):
			t.Error("the machine did not end")
		}
	})
	eventually(t, func() error {
		select {
		case <-ended:
			t.Fatal("the machine did not boot: ", &complaints)
		default:
		}
		// Until then, a command would find the host's files.
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.pid)); string(name) != "systemd\n" {
			return errors.New("systemd has not started")
		}
		return nil
	})
	m.await("systemctl is-active multi-user.target", "active")
	return m
}

func newCgroup(t *testing.T) (fd int) {
	mounts := strings.Fields(output(t, exec.Command("findmnt", "--noheadings", "--list", "--types", "cgroup2", "--output", "TARGET")))
	require.NotEmpty(t, mounts, "this test needs cgroup2")
	path, err := os.MkdirTemp(mounts[0], "barge-test-")
	require.NoError(t, err)
	dir, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() {
		var groups []string
		require.NoError(t, errors.Join(dir.Close(), filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		})))
		for _, group := range slices.Backward(groups) {
			require.NoError(t, os.Remove(group))
		}
	})
	return int(dir.Fd())
}

// try runs a script as the machine's root, and returns all that it printed.
func (m machine) try(script string) (string, int) {
	shell := exec.Command("nsenter", "--all", "--target", fmt.Sprint(m.pid), "timeout", fmt.Sprint(site.Patience.Seconds()), "bash", "-euc", script)
	shell.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	printed, err := shell.CombinedOutput()
	if shell.ProcessState == nil {
		require.NoError(m.t, err)
	}
	return strings.TrimSpace(string(printed)), shell.ProcessState.ExitCode()
}

func (m machine) run(script string) string {
	m.t.Helper()
	printed, status := m.try(script)
	require.Zero(m.t, status, "%s\n%s", script, printed)
	return printed
}

func (m machine) prints(script, want string) {
	m.t.Helper()
	require.Equal(m.t, want, m.run(script), script)
}

func (m machine) fails(script string, status int, text string) {
	m.t.Helper()
	printed, got := m.try(script)
	require.Contains(m.t, printed, text, script)
	require.Equal(m.t, status, got, "%s\n%s", script, printed)
}

func (m machine) await(script, want string) {
	m.t.Helper()
	eventually(m.t, func() error {
		if printed, _ := m.try(script); printed != want {
			return fmt.Errorf("%s printed %q, not %q", script, printed, want)
		}
		return nil
	})
}

func (m machine) write(path, text string) {
	m.t.Helper()
	m.run(fmt.Sprintf("mkdir -p '%s'; cat >'%s' <<'END'\n%s\nEND", filepath.Dir(path), path, text))
}
