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

	"github.com/bargemq/barge/ipc/wire"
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
	if len(data) == 0 && o.poll(0, 0)&(unix.POLLERR|unix.POLLHUP) != 0 {
		return errReaderGone // which no write would tell us
	}
	// So that whatever is unread from here on is ours.
	if err := o.await(0); err != nil {
		return err
	}
	written := 0
	var err error
	for err == nil && written < len(data) {
		if err = o.await(unix.POLLOUT); err == nil {
			var n int
			n, err = o.file.Write(data[written:min(len(data), written+pipeAtom)])
			written += n
		}
	}
	if err == nil {
		err = o.await(0)
	}
	if err == nil || errors.Is(err, errReaderGone) || errors.Is(err, unix.EPIPE) {
		return err
	}
	// The reader is only slow. Unless we take the message back, it may get it twice.
	switch unread, ok := o.takeBack(); {
	case !ok:
		return fmt.Errorf("%w: %w", errStillReadable, err)
	case unread == 0 && written == len(data):
		return nil
	}
	return err
}

var errStillReadable = errors.New("but the reader may yet get it too")

func (o *output) takeBack() (unread int, ok bool) {
	fd, err := unix.Open(fmt.Sprint("/proc/self/fd/", o.file.Fd()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false // a socket, or another user's pipe
	}
	defer func() { _ = unix.Close(fd) }()
	unread, _ = unix.Read(fd, make([]byte, wire.MaxInline)) // one read empties a pipe
	return max(unread, 0), true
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

func (o *output) poll(event int16, pause time.Duration) int16 {
	fds, timeout := []unix.PollFd{{Fd: int32(o.file.Fd()), Events: event}}, unix.NsecToTimespec(int64(pause))
	_, _ = unix.Ppoll(fds, &timeout, nil) // if interrupted, it saw nothing
	return fds[0].Revents
}

func (o *output) look(event int16, pause time.Duration) (unread int, ready bool, err error) {
	fd, events := int(o.file.Fd()), o.poll(event, pause)
	gone := events&unix.POLLERR != 0
	if o.isSocket {
		// A socket that closes discards what is unread, but raises an error first.
		if unread, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ); unread == 0 && o.poll(0, 0)&unix.POLLERR != 0 {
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
