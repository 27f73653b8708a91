package folders

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

// A disk has the folders of a command that is to crash. The manager is on another, and forgets nothing.
type disk struct {
	t     *testing.T
	dir   string
	image string // if it loses power at a crash
}

func onEachDisk(t *testing.T, test func(*testing.T, disk)) {
	t.Parallel()
	t.Run("kill", func(t *testing.T) {
		t.Parallel()
		test(t, disk{t: t, dir: t.TempDir()})
	})
	t.Run("power cut", func(t *testing.T) {
		t.Parallel()
		if unix.Access("/dev/loop-control", unix.W_OK) != nil || os.Geteuid() != 0 {
			harness.Lacks(t, "root and loop devices, to cut a disk's power")
		}
		harness.NeedProgram(t, "mkfs.ext4")
		d := disk{t: t, dir: t.TempDir(), image: filepath.Join(t.TempDir(), "image")}
		succeed(t, exec.Command("mkfs.ext4", "-q", d.image, "16M"))
		d.mount()
		t.Cleanup(d.unmount)
		test(t, d)
	})
}

func (d disk) mount() { succeed(d.t, exec.Command("mount", "-o", "loop", d.image, d.dir)) }

// unmount may have to wait for another test's child, which has our descriptors until its exec.
func (d disk) unmount() {
	require.NoError(d.t, site.Until(context.Background(), func() error { return unix.Unmount(d.dir, 0) }))
}

// folderWith returns a new folder, whose files would outlive a power cut.
func (d disk) folderWith(all files) string {
	dir, err := os.MkdirTemp(d.dir, "")
	require.NoError(d.t, err)
	write(d.t, dir, all)
	if d.image != "" {
		d.control(unix.Syncfs)
	}
	return dir
}

// crash loses whatever has not been synced, if the disk is one that loses power.
func (d disk) crash() {
	if d.image == "" {
		return
	}
	const shutDown, noFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	d.control(func(fd int) error { return unix.IoctlSetPointerInt(fd, shutDown, noFlush) })
	d.unmount()
	d.mount()
}

func (d disk) control(call func(fd int) error) {
	top, err := os.Open(d.dir)
	require.NoError(d.t, err)
	require.NoError(d.t, errors.Join(call(int(top.Fd())), top.Close()))
}
