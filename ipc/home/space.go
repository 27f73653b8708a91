package home

import (
	"fmt"
	"io/fs"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// ampleSpace is enough on a disk of any size.
const ampleSpace = 1 << 30

// Space is the room on the store's disk, in bytes.
type Space struct{ Free, Total uint64 }

// Space measures the disk under the store.
func (d Dir) Space() (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(d.Data(), &stat); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: d.Data(), Err: err}
	}
	return Space{stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize)}, nil
}

// Low reports whether the disk is nearly full.
func (s Space) Low() bool { return s.Free < min(s.Total/10, ampleSpace) }

func (s Space) String() string {
	return fmt.Sprintf("%s free of %s", humanize.IBytes(s.Free), humanize.IBytes(s.Total))
}
