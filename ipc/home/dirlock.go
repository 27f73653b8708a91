package home

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrInUse says that another process has a directory's DirLock, and cannot be named.
var ErrInUse = errors.New("another process has locked the manager's directory")

// A DirLock makes its holder the only one to run, restore or clear up after a manager.
//
// It is two locks. The one on data/ itself cannot be removed without the store. The
// one on run/lock names its holder, and is the only one that the first release knows.
type DirLock struct {
	data, file *os.File
}

// TryLockDir fails with a LockedError or ErrInUse if another process has the lock.
func (d Dir) TryLockDir() (*DirLock, error) {
	data, err := d.flockData(unix.LOCK_EX)
	if errors.Is(err, ErrInUse) {
		return nil, d.whoseLock()
	}
	if err != nil {
		return nil, err
	}
	file, err := TryLock(d.Lock())
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return &DirLock{data, file}, nil
}

func (d Dir) flockData(how int) (*os.File, error) {
	data, err := os.OpenFile(d.Data(), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(data.Fd()), how|unix.LOCK_NB)
	if err == nil {
		return data, nil
	}
	_ = data.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrInUse
	}
	return nil, &fs.PathError{Op: "lock", Path: d.Data(), Err: err}
}

// whoseLock only looks: to make the file, or lock it, would be in its holder's way.
func (d Dir) whoseLock() error {
	file, err := os.OpenFile(d.Lock(), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ErrInUse
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
		return ErrInUse
	}
	return &LockedError{d.Lock(), int(lock.Pid)}
}

// InUse reports whether a process has the DirLock.
func (d Dir) InUse() bool {
	data, err := d.flockData(unix.LOCK_SH)
	if err == nil {
		_ = data.Close()
	}
	return errors.Is(err, ErrInUse)
}

// IsLocked reports whether err says that another process has a lock.
func IsLocked(err error) bool {
	_, named := errors.AsType[*LockedError](err)
	return named || errors.Is(err, ErrInUse)
}

// Covers reports whether the directory's path still leads to the store that was locked.
// If it does not, what is at that path may be another manager's.
func (l *DirLock) Covers() bool { return isInPlace(l.data) }

// InPlace reports whether run/lock is still the file that was locked.
func (l *DirLock) InPlace() bool { return isInPlace(l.file) }

// Renew locks run/lock again if it has been removed or replaced.
func (l *DirLock) Renew() (err error) {
	l.file, err = RenewLock(l.file)
	return err
}

// Close releases the lock.
func (l *DirLock) Close() error { return errors.Join(l.file.Close(), l.data.Close()) }
