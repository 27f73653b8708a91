package home

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A start makes sockets, and may make locks and folders. On a full XFS even an empty
// file cannot be made, so run/reserve keeps some space that is given up for them.
const (
	reserveSize = 2 << 20
	// reserveShare keeps it to this part of a small disk.
	reserveShare = 128
	// It is given up by steps, since whatever filled the disk may take one first. XFS needs about half of one.
	reserveStep = 512 << 10
	blockSize   = 4 << 10
)

// reserving keeps FillReserve from taking back what WithRoom has just given up.
var reserving sync.Mutex

func (d Dir) reserve() string { return d.join("run/reserve") }

// FillReserve makes the reserve as near whole as the disk allows.
func (d Dir) FillReserve() {
	reserving.Lock()
	defer reserving.Unlock()
	d.fillReserve()
}

func (d Dir) fillReserve() {
	file, size, err := d.openReserve(os.O_CREATE)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &disk); err != nil {
		return
	}
	want := min(reserveSize, int64(disk.Blocks)*disk.Bsize/reserveShare)
	for _, step := range []int64{reserveSize, reserveStep, 16 * blockSize, blockSize} {
		for size+step <= want && unix.Fallocate(int(file.Fd()), 0, size, step) == nil {
			size += step
		}
	}
}

func (d Dir) openReserve(flags int) (file *os.File, size int64, err error) {
	file, err = os.OpenFile(d.reserve(), flags|os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// WithRoom calls create, which makes a name or a small file. While the disk is too full for
// that, it gives up part of the reserve and calls it again.
func (d Dir) WithRoom(create func() error) error {
	err := create()
	if !isFull(err) {
		return err
	}
	reserving.Lock()
	defer reserving.Unlock()
	file, size, absent := d.openReserve(0)
	if absent != nil {
		return err
	}
	defer d.fillReserve()
	defer func() { _ = file.Close() }()
	for size = min(size, reserveSize); size > 0 && isFull(err); {
		size = max(0, size-reserveStep)
		if file.Truncate(size) != nil {
			break
		}
		err = create()
	}
	return err
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
