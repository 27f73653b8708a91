package home

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A LockedError says that another process holds a lock.
type LockedError struct {
	Path string
	PID  int // 0 if it is in another PID namespace
}

func (e *LockedError) Error() string { return fmt.Sprintf("process %d has locked %s", e.PID, e.Path) }

// TryLock locks path until the file is closed or the process ends. It is a POSIX
// lock, because children do not inherit those and the kernel names the holder.
func TryLock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		if err = unix.FcntlFlock(f.Fd(), unix.F_SETLK, &lock); err == nil {
			return f, nil
		}
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
			err = unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock)
		}
		switch {
		case err != nil:
			return nil, errors.Join(&os.PathError{Op: "lock", Path: path, Err: err}, f.Close())
		case lock.Type != unix.F_UNLCK:
			return nil, errors.Join(&LockedError{path, int(lock.Pid)}, f.Close())
		}
	}
}

// RenewLock takes a lock from TryLock again if its file has been removed or
// replaced. It returns the file to keep, which after an error is the old one.
func RenewLock(old *os.File) (*os.File, error) {
	if isInPlace(old) {
		return old, nil
	}
	renewed, err := TryLock(old.Name())
	if err != nil {
		return old, err
	}
	_ = old.Close()
	return renewed, nil
}

// isInPlace reports whether f's name still leads to it.
func isInPlace(f *os.File) bool {
	opened, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(f.Name())
	return err == nil && os.SameFile(opened, named)
}
