package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// pipeAtom is what a pipe with any room takes without blocking.
const pipeAtom = 4096

// An output is where get puts messages. It knows when they are safely there.
type output struct {
	interrupted    context.Context
	file           *os.File
	isPipe, isFile bool
	patience       time.Duration // with a reader that takes nothing
	nameSynced     bool
}

func newOutput(interrupted context.Context, file *os.File, patience time.Duration) (*output, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return &output{
		interrupted: interrupted, file: file, patience: patience,
		isPipe: info.Mode()&fs.ModeNamedPipe != 0, isFile: info.Mode().IsRegular(),
	}, nil
}

// write returns, for a pipe, once the reader has taken every byte. A pipe thus
// holds one message at a time, and `head -1` costs just one.
func (o *output) write(data []byte) error {
	if !o.isPipe {
		_, err := o.file.Write(data)
		return err
	}
	for len(data) > 0 {
		n := min(len(data), pipeAtom)
		if err := o.await(unix.POLLOUT); err != nil {
			return err
		}
		if _, err := o.file.Write(data[:n]); err != nil {
			return err
		}
		data = data[n:]
	}
	return o.await(0)
}

// await waits for the pipe to have room or, given no event, to be empty. The
// kernel signals only the first, so the second is polled, ever more slowly.
func (o *output) await(event int16) error {
	fds := []unix.PollFd{{Fd: int32(o.file.Fd()), Events: event}}
	for lastUnread, since := -1, time.Now(); ; {
		readerGone := fds[0].Revents&unix.POLLERR != 0
		unread, err := unix.IoctlGetInt(int(fds[0].Fd), unix.TIOCINQ)
		if unread != lastUnread {
			lastUnread, since = unread, time.Now()
		}
		waited := time.Since(since)
		switch {
		case err != nil:
			return err
		case readerGone && (unread > 0 || event != 0):
			return errors.New("the pipe's reader has gone")
		case unread == 0 || fds[0].Revents&event != 0:
			return nil
		case waited > o.patience:
			return fmt.Errorf("nothing has been read from the pipe for %s: allow longer with --timeout", o.patience)
		case waited > time.Second && o.interrupted.Err() != nil:
			return context.Cause(o.interrupted)
		}
		var pause unix.Timespec
		if waited > 200*time.Microsecond {
			pause = unix.NsecToTimespec(int64(min(waited/4, 20*time.Millisecond)))
		} else {
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the reader may want this core
		}
		if _, err := unix.Ppoll(fds, &pause, nil); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// sync makes what was written to a file durable, and the first time its name too.
func (o *output) sync() error {
	if !o.isFile {
		return nil
	}
	if err := o.file.Sync(); err != nil {
		return err
	}
	if !o.nameSynced {
		o.nameSynced = true
		// The directory may be closed to us, and that is no reason to fail.
		path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", o.file.Fd()))
		if dir, err := os.Open(filepath.Dir(path)); err == nil {
			_, _ = dir.Sync(), dir.Close()
		}
	}
	return nil
}
