package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// FS is the one directory that a Log lives in. Nothing is durable until it is
// synced: a file's bytes by File.Sync, and its name by SyncDir.
type FS interface {
	// Create makes, or replaces, a file of zeros whose space is allocated. A
	// full disk is syscall.ENOSPC or EDQUOT.
	Create(name string, size int64) (File, error)
	Open(name string) (File, error)
	// List returns the size of each file, by name.
	List() (map[string]int64, error)
	Rename(from, to string) error
	Remove(name string) error
	SyncDir() error
	// Capacity is the size of the whole disk.
	Capacity() (int64, error)
	// Path names a file for an operator.
	Path(name string) string
}

// File is an open file of an FS.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Sync() error
}

// Dir is the FS of a real directory.
type Dir string

// syncBoth takes them in turn on any FS but a real one, which keeps a simulation deterministic.
func syncBoth(fs FS, a, b File) error {
	if _, isReal := fs.(interface{ onDisk() }); !isReal {
		if err := a.Sync(); err != nil {
			return err
		}
		return b.Sync()
	}
	synced := make(chan error, 1)
	go func() { synced <- a.Sync() }()
	return errors.Join(b.Sync(), <-synced)
}

func (Dir) onDisk() {}

// Path implements FS.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Create implements FS.
func (d Dir) Create(name string, size int64) (File, error) {
	f, err := os.OpenFile(d.Path(name), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	err = retryInterrupted(func() error { return unix.Fallocate(int(f.Fd()), 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) {
		_, err = f.Write(make([]byte, size))
	}
	if err != nil {
		return nil, errors.Join(&os.PathError{Op: "allocate", Path: f.Name(), Err: err}, f.Close(), d.Remove(name))
	}
	return &diskFile{File: f}, nil
}

// Open implements FS.
func (d Dir) Open(name string) (File, error) { return d.open(name, os.O_RDWR) }

// ReadOnly is a Dir whose files are opened only for reading.
type ReadOnly struct{ Dir }

// Open implements FS.
func (d ReadOnly) Open(name string) (File, error) { return d.open(name, os.O_RDONLY) }

func (d Dir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.Path(name), flags, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, &DamageError{d.Path(name), 0, "the file is missing"}
	}
	if err != nil {
		return nil, err
	}
	return &diskFile{File: f}, nil
}

// List implements FS.
func (d Dir) List() (map[string]int64, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	sizes := make(map[string]int64, len(entries))
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		sizes[entry.Name()] = info.Size()
	}
	return sizes, nil
}

// Rename implements FS.
func (d Dir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

// Remove implements FS.
func (d Dir) Remove(name string) error { return os.Remove(d.Path(name)) }

// SyncDir implements FS.
func (d Dir) SyncDir() error {
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Capacity implements FS.
func (d Dir) Capacity() (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(string(d), &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: string(d), Err: err}
	}
	return int64(stat.Blocks) * stat.Bsize, nil
}

type diskFile struct {
	*os.File
	inode inode // zero until it is needed
}

// Sync skips the timestamps, which would cost a journal commit each time. The
// kernel syncs a deleted file without complaint, so Sync also looks for its name.
func (f *diskFile) Sync() error {
	if err := retryInterrupted(func() error { return unix.Fdatasync(int(f.Fd())) }); err != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return f.checkInPlace()
}

// CheckInPlace returns a DamageError if f is no longer the file of its name.
func CheckInPlace(f *os.File) error { return (&diskFile{File: f}).checkInPlace() }

func (f *diskFile) checkInPlace() (err error) {
	if f.inode == (inode{}) {
		f.inode, err = inodeAt(int(f.Fd()), "")
	}
	var named inode
	if err == nil {
		named, err = inodeAt(unix.AT_FDCWD, f.Name())
	}
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR), err == nil && named != f.inode:
		return &DamageError{f.Name(), 0, "it has been removed, moved or replaced while in use"}
	case err != nil && !errors.Is(err, unix.ENOSYS): // before Linux 4.11
		return &os.PathError{Op: "stat", Path: f.Name(), Err: err}
	}
	return nil
}

type inode struct{ device, number uint64 }

// inodeAt asks for no times, which spares the next write from updating them.
func inodeAt(fd int, path string) (inode, error) {
	var stat unix.Statx_t
	err := retryInterrupted(func() error { return unix.Statx(fd, path, unix.AT_EMPTY_PATH, unix.STATX_INO, &stat) })
	return inode{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, err
}

func retryInterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
