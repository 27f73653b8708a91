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
	isPipe, isFile bool // a socket counts as a pipe
	isSocket       bool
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
		isPipe: info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0, isSocket: info.Mode()&fs.ModeSocket != 0, isFile: info.Mode().IsRegular(),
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
	var pause time.Duration
	for lastUnread, since := -1, time.Now(); ; {
		unread, ready, err := o.look(event, pause)
		if err != nil || ready {
			return err
		}
		if unread != lastUnread {
			lastUnread, since = unread, time.Now()
		}
		switch waited := time.Since(since); {
		case waited > o.patience:
			return fmt.Errorf("nothing has been read from the pipe for %s: allow longer with --timeout", o.patience)
		case waited > time.Second && o.interrupted.Err() != nil:
			return context.Cause(o.interrupted)
		case waited > 200*time.Microsecond:
			pause = min(waited/4, 20*time.Millisecond)
		default:
			pause = 0
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the reader may want this core
		}
	}
}

var errReaderGone = errors.New("the pipe's reader has gone")

func (o *output) look(event int16, pause time.Duration) (unread int, ready bool, err error) {
	fd := int(o.file.Fd())
	poll := func(pause time.Duration) int16 {
		fds, timeout := []unix.PollFd{{Fd: int32(fd), Events: event}}, unix.NsecToTimespec(int64(pause))
		_, _ = unix.Ppoll(fds, &timeout, nil) // if interrupted, it saw nothing
		return fds[0].Revents
	}
	events := poll(pause)
	gone := events&unix.POLLERR != 0
	if o.isSocket {
		// A socket that closes discards what is unread, but raises an error first.
		if unread, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ); unread == 0 && poll(0)&unix.POLLERR != 0 {
			return 0, false, errReaderGone
		}
	} else {
		unread, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
	}
	if gone && unread > 0 {
		return unread, false, errReaderGone
	}
	return unread, unread == 0 || events&event != 0, err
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
