package home

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The store drains a full disk by overwriting space that it has allocated. Btrfs writes
// each change to new space, unless a file had this flag, chattr's C, while it was empty.
const noCopyOnWrite = 0x00800000

// btrfsFlags opens a file that is on Btrfs, and returns its flags.
func btrfsFlags(path string) (*os.File, uint32, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil || disk.Type != unix.BTRFS_SUPER_MAGIC {
		return nil, 0, errors.ErrUnsupported
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, flags, nil
}

// overwriteInPlace sets the flag on data/, whose new files inherit it. CheckOverwriting tells of a failure.
func (d Dir) overwriteInPlace() {
	data, flags, err := btrfsFlags(d.Data())
	if err != nil {
		return
	}
	defer func() { _ = data.Close() }()
	if flags&noCopyOnWrite == 0 {
		_ = unix.IoctlSetPointerInt(int(data.Fd()), unix.FS_IOC_SETFLAGS, int(flags|noCopyOnWrite))
	}
}

// CheckOverwriting fails if the store could not drain a full disk. It goes by the store's oldest file.
func (d Dir) CheckOverwriting() error {
	anchor, flags, err := btrfsFlags(d.Anchor())
	if err != nil {
		return nil
	}
	_ = anchor.Close()
	if flags&noCopyOnWrite != 0 {
		return nil
	}
	return fmt.Errorf("the store in %s is copy-on-write, so if its Btrfs fills, "+
		"the manager will stop and cannot drain: to rewrite it, stop the manager, "+
		"and run `barge backup FILE` and `barge restore --replace FILE`", d.Data())
}
