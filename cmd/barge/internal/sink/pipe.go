package sink

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	// pipeAtom is what a pipe with any room takes without blocking.
	pipeAtom = 4096
	// longestTurn is how long a get goes on writing while another that shares the pipe waits.
	longestTurn = time.Millisecond
	// quickLooks take about as long as a reader does to wake.
	quickLooks = 32
)

// The states of a pipe that await waits for, as poll's events.
const (
	pipeEmpty   = 0 // for which there is no event
	pipeHasRoom = unix.POLLOUT
)

var errReaderGone = errors.New("the pipe's reader has gone")

// ReaderLeaves waits, and reports whether file is a pipe whose reader goes within that time.
func ReaderLeaves(file *os.File, within time.Duration) bool {
	return poll(file, 0, within)&(unix.POLLERR|unix.POLLHUP) != 0
}

func poll(file *os.File, event int16, wait time.Duration) int16 {
	fds := []unix.PollFd{{Fd: int32(file.Fd()), Events: event}}
	timeout := unix.NsecToTimespec(int64(wait))
	_, _ = unix.Ppoll(fds, &timeout, nil) // if interrupted, it saw nothing
	return fds[0].Revents
}

func (s *Sink) writePipe(data []byte) error {
	if len(data) == 0 && ReaderLeaves(s.file, 0) {
		return errReaderGone // which no write would tell us
	}
	if err := s.takeTurn(); err != nil {
		return err
	}
	written, err := s.fill(data)
	if err == nil && !s.soonRead() {
		err = s.await(pipeEmpty)
	}
	if err == nil {
		return nil
	}
	defer s.EndTurn()
	// Unless we take the message back, a slow reader may get it twice, and so may a FIFO's next.
	unread, ok := s.takeBack()
	switch {
	case ok && unread == 0 && written == len(data):
		return nil
	case errors.Is(err, errReaderGone), errors.Is(err, unix.EPIPE):
		return errReaderGone
	case !ok:
		return fmt.Errorf("%w: %w", ErrStillReadable, err)
	}
	return err
}

// takeTurn returns once the pipe is empty and no other get may write, so that whatever is unread from then on is ours.
// A turn lasts for many messages, since a reader that is kept waiting for the next falls asleep, and is slow to wake.
func (s *Sink) takeTurn() error {
	if s.locked && time.Since(s.turnBegan) < longestTurn {
		return nil
	}
	s.EndTurn()
	if err := s.await(pipeEmpty); err != nil {
		s.EndTurn()
		return err
	}
	s.turnBegan = time.Now()
	return nil
}

// soonRead is await for a reader that keeps up, with the fewest system calls.
func (s *Sink) soonRead() bool {
	if s.isSocket {
		return false
	}
	for range quickLooks {
		unread, err := unix.IoctlGetInt(int(s.file.Fd()), unix.TIOCINQ)
		if err != nil || unread == 0 {
			return err == nil
		}
		yield()
	}
	return false
}

// yield is for a reader that may want this core.
func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Gets that share a pipe lock two bytes of it. Whoever has the turn must give way to whoever is next.
const (
	turnByte = 0
	nextByte = 1
)

// lock reports whether no other get is writing to the pipe. If two did, one could take back
// the other's message, which would pass for read.
func (s *Sink) lock() bool {
	if !s.locked && s.setLock(unix.F_WRLCK, nextByte) && s.setLock(unix.F_WRLCK, turnByte) {
		s.locked = true
		s.setLock(unix.F_UNLCK, nextByte)
	}
	return s.locked
}

// setLock reports false only if another has the byte.
func (s *Sink) setLock(kind int16, offset int64) bool {
	err := unix.FcntlFlock(s.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
	return !errors.Is(err, unix.EAGAIN)
}

// EndTurn lets other gets write to the pipe. It is to be called before any wait for something else.
func (s *Sink) EndTurn() {
	if s.isPipe {
		s.locked = false
		_ = unix.FcntlFlock(s.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	}
}

// fill writes data to an empty pipe, in pieces that cannot block.
func (s *Sink) fill(data []byte) (written int, err error) {
	for written < len(data) {
		if written > 0 {
			err = s.await(pipeHasRoom)
		}
		if err != nil {
			return written, err
		}
		n, err := s.file.Write(data[written:min(len(data), written+pipeAtom)])
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// takeBack empties the pipe, and returns how much was in it.
func (s *Sink) takeBack() (unread int, ok bool) {
	fd, err := unix.Open(s.procPath(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, false // a socket, or another user's pipe
	}
	defer func() { _ = unix.Close(fd) }()
	unread, _ = unix.Read(fd, make([]byte, wire.MaxInline)) // one read empties a pipe
	return max(unread, 0), true
}

// await waits for the pipe to have room, or to be empty. The kernel signals
// only the first, so the second is polled, ever more slowly.
func (s *Sink) await(event int16) error {
	var pause time.Duration
	lastUnread := -1
	since := time.Now()
	for {
		unread, ready, err := s.look(event, pause)
		if err != nil || ready {
			return err
		}
		if unread != lastUnread {
			lastUnread = unread
			since = time.Now()
		}
		waited := time.Since(since)
		switch {
		case waited > s.timeout && !s.locked:
			return fmt.Errorf("another get has kept the pipe for %s: see whether that or the reader has stopped",
				s.timeout)
		case waited > s.timeout:
			return fmt.Errorf("nothing has been read from the pipe for %s: allow longer with --timeout", s.timeout)
		case waited > time.Second && s.interrupted.Err() != nil:
			return context.Cause(s.interrupted)
		case waited > 200*time.Microsecond:
			pause = min(waited/4, 20*time.Millisecond)
		default:
			pause = 0
			yield()
		}
	}
}

// look waits up to pause for event, and then says how the pipe stands.
func (s *Sink) look(event int16, pause time.Duration) (unread int, ready bool, err error) {
	fd := int(s.file.Fd())
	events := poll(s.file, event, pause)
	ours := s.lock()
	if s.isSocket {
		unread, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		// A socket that closes discards what is unread, but raises an error first.
		if unread == 0 && poll(s.file, 0, 0)&unix.POLLERR != 0 {
			return 0, false, errReaderGone
		}
	} else {
		unread, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
	}
	if events&unix.POLLERR != 0 && unread > 0 {
		return unread, false, errReaderGone
	}
	return unread, ours && (unread == 0 || events&event != 0), err
}
