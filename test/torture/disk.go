package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/test/site"
)

// diskSize makes the store's segments small, so that checkpoints and recycling are frequent.
const diskSize = "64M"

// A disk is ext4 on a loop device, which detaches itself once it is unmounted and closed.
type disk struct {
	dir    string
	device *os.File
}

func newDisk(dir string) (*disk, error) {
	d, image := &disk{dir: dir}, dir+".img"
	if output, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", image, diskSize).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	err := error(unix.EBUSY)
	for errors.Is(err, unix.EBUSY) { // someone else took the free device first
		d.device, err = attach(image)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make a loop device: %w", err)
	}
	return d, errors.Join(os.Mkdir(dir, 0o755), d.mount())
}

func attach(path string) (*os.File, error) {
	image, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = image.Close() }()
	var number int
	if err := withFile("/dev/loop-control", func(fd int) (err error) {
		number, err = unix.IoctlRetInt(fd, unix.LOOP_CTL_GET_FREE)
		return err
	}); err != nil {
		return nil, err
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	settings := unix.LoopConfig{Fd: uint32(image.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &settings); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return device, nil
}

func withFile(path string, use func(fd int) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(int(file.Fd())), file.Close())
}

func (d *disk) mount() error {
	return os.NewSyscallError("mount", unix.Mount(d.device.Name(), d.dir, "ext4", 0, ""))
}

func (d *disk) sync() error { return withFile(d.dir, unix.Syncfs) }

// cutPower stops the file system without writing its journal or its data.
func (d *disk) cutPower() error {
	const shutDown, noFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	return withFile(d.dir, func(fd int) error { return unix.IoctlSetPointerInt(fd, shutDown, noFlush) })
}

// remount waits for the dying to let go, and then forgets all that is only in memory.
func (d *disk) remount(ctx context.Context) error {
	if err := site.Until(ctx, func() error { return os.NewSyscallError("umount", unix.Unmount(d.dir, 0)) }); err != nil {
		return err
	}
	return d.mount()
}

func (d *disk) filler() string { return filepath.Join(d.dir, "filler") }

// fill takes every free block.
func (d *disk) fill() error {
	file, err := os.Create(d.filler())
	if err != nil {
		return err
	}
	for offset, size := int64(0), int64(4<<20); size >= 4096; {
		switch err := unix.Fallocate(int(file.Fd()), 0, offset, size); {
		case err == nil:
			offset += size
		case errors.Is(err, unix.ENOSPC):
			size /= 4
		case !errors.Is(err, unix.EINTR):
			return errors.Join(os.NewSyscallError("fallocate", err), file.Close())
		}
	}
	return file.Close()
}

// free is synced, or a power cut would bring the filler back.
func (d *disk) free() error { return errors.Join(os.Remove(d.filler()), d.sync()) }

// A syncTrap decides the fate of a site's syncs.
type syncTrap struct {
	failNext atomic.Bool
	held     atomic.Pointer[hold]
}

type hold struct{ caught, released chan struct{} }

func (t *syncTrap) decide() unix.Errno {
	if h := t.held.Load(); h != nil {
		select {
		case h.caught <- struct{}{}:
		default:
		}
		<-h.released
	}
	if t.failNext.Swap(false) {
		return unix.EIO
	}
	return 0
}

// hold keeps every sync from starting until release. The channel tells of the first.
func (t *syncTrap) hold() (caught <-chan struct{}) {
	h := &hold{make(chan struct{}, 1), make(chan struct{})}
	t.held.Store(h)
	return h.caught
}

func (t *syncTrap) release() {
	if h := t.held.Swap(nil); h != nil {
		close(h.released)
	}
}
