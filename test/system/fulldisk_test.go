//go:build system

package system

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// mountDisk makes a file system on a loop device, until the test ends. The mount is in a
// namespace that another process keeps, so it goes even if the tests are killed.
func mountDisk(t *testing.T, kind string) (dir string) {
	t.Helper()
	const script = `mount -t tmpfs none "$1" && cd "$1" && truncate -s 320M image && "$2" -q image >&2 &&
		mkdir disk && mount -o loop image disk && cd disk && echo && exec cat`
	keeper := exec.Command("unshare", "--mount", "sh", "-c", script, "sh", t.TempDir(), need(t, "mkfs."+kind))
	var complaint strings.Builder
	keeper.Stderr = &complaint
	life, err := keeper.StdinPipe()
	require.NoError(t, err)
	mounted, err := keeper.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, keeper.Start())
	if _, err := mounted.Read(make([]byte, 1)); err != nil {
		err = keeper.Wait()
		t.Fatalf("this test needs loop devices, and a kernel with %s: %v: %s", kind, err, &complaint)
	}
	t.Cleanup(func() { require.NoError(t, errors.Join(life.Close(), keeper.Wait())) })
	return fmt.Sprintf("/proc/%d/cwd", keeper.Process.Pid)
}

// fillDisk takes all the space that a file can have, and then makes up to that many empty files.
func fillDisk(t *testing.T, disk string, emptyFiles int) {
	t.Helper()
	filler, err := os.OpenFile(filepath.Join(disk, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	for range 3 { // a sync may give back what was set aside for the writes
		for _, block := range [][]byte{make([]byte, 1<<20), make([]byte, 4<<10)} {
			for err = nil; err == nil; {
				_, err = filler.Write(block)
			}
			require.ErrorIs(t, err, syscall.ENOSPC)
		}
		require.NoError(t, unix.Syncfs(int(filler.Fd())))
	}
	require.NoError(t, filler.Close())
	for range emptyFiles {
		if file, err := os.CreateTemp(disk, ""); err == nil {
			require.NoError(t, file.Close())
		}
	}
}

// crowdDirectory adds names until one more would need another block. XFS then refuses even a rename if it is full.
func crowdDirectory(t *testing.T, dir string) {
	blocks := func() int64 {
		var stat unix.Stat_t
		require.NoError(t, unix.Stat(dir, &stat))
		return stat.Blocks
	}
	before := blocks()
	for n := range 200 {
		name := filepath.Join(dir, fmt.Sprintf("%012d.pad", n))
		require.NoError(t, os.WriteFile(name, nil, 0o600))
		if blocks() > before {
			require.NoError(t, os.Remove(name))
			return
		}
	}
}

// longLines returns numbered lines of 20,000 bytes.
func longLines(count int) string {
	var lines strings.Builder
	for n := range count {
		fmt.Fprintf(&lines, "%019999d\n", n)
	}
	return lines.String()
}

func (m manager) putLines(queue, lines string) *exec.Cmd {
	put := m.Command("put", queue, "--lines")
	put.Stdin = strings.NewReader(lines)
	return put
}

func (m manager) requireLines(queue, want string) {
	m.t.Helper()
	got := m.barge("get", queue, "--all", "--lines")
	require.Zero(m.t, strings.Compare(want, got), "%d bytes came of %d", len(got), len(want))
}

const queueAndChannel = queueIn + "[[channel]]\nname = 'C'\ntype = 'receiver'\nallow = ['127.0.0.1']\n"

func TestManagerStartsAndDrainsOnAFullDisk(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"xfs", "btrfs", "ext4"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			disk := mountDisk(t, kind)
			m := manager{newSite(t, bin, filepath.Join(disk, "qm"), queueAndChannel), t}
			m.start()
			backlog := longLines(1000)
			output(t, m.putLines("IN", backlog))
			m.stop()
			crowdDirectory(t, m.Dir.Data())
			for range 3 { // the disk fills again after each stop, and the reserve must last
				m.stop()
				fillDisk(t, disk, 10)
				m.start()
			}
			m.requireLines("IN", backlog)

			// More than the store holds, so that its segments are used again.
			for range 10 {
				output(t, m.putLines("IN", backlog[:5_000_000]))
				m.requireLines("IN", backlog[:5_000_000])
			}
			refusal, err := m.putLines("IN", longLines(4000)).CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(refusal), "is full: take messages off their queues")
			q, err := m.Queue(t.Context(), "IN")
			require.NoError(t, err)

			require.NoError(t, os.Remove(m.Dir.Lock()))
			require.NoError(t, os.Remove(filepath.Join(string(m.Dir), "barge.sock")))
			fillDisk(t, disk, 10)
			m.awaitDepth("IN", q.Depth)
			for _, p := range m.running() {
				require.Zero(t, p.Restarts, p.LastError)
			}
			m.kill(m.running()[1]) // qmgr
			m.requireLines("IN", longLines(int(q.Depth)))
		})
	}
}

func TestReleasedStoreOnBtrfsIsWarnedOfUntilItIsRewritten(t *testing.T) {
	t.Parallel()
	const warning = "is copy-on-write, so if its Btrfs fills"
	disk := mountDisk(t, "btrfs")
	dir := filepath.Join(disk, "qm")
	m := manager{newSite(t, released(t).bin, dir, queueIn), t}
	require.NoError(t, os.Remove(m.Dir.Data())) // which today's code has made
	m.start()
	m.barge("put", "IN", "kept")
	m.stop()

	m.Use(bin)
	t.Cleanup(func() { _ = m.Command("stop").Run() })
	said := func(args ...string) string {
		text, _ := m.Command(args...).CombinedOutput()
		return string(text)
	}
	require.Contains(t, said("start"), warning)
	require.Regexp(t, "ATTENTION .*"+warning, said("doctor"))
	m.barge("stop")
	require.Contains(t, m.Log(), warning)

	backup := filepath.Join(t.TempDir(), "backup")
	m.barge("backup", backup)
	m.barge("restore", "--replace", backup)
	require.NotContains(t, said("start"), warning)
	require.NotContains(t, said("doctor"), warning)
	m.barge("stop")
	fillDisk(t, disk, 0)
	m.start()
	require.Equal(t, "kept", m.barge("get", "IN"))
}
