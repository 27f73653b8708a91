package sysv

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sort"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The failures that are part of ordinary work.
const (
	ErrFull      = unix.EAGAIN
	ErrNoMessage = unix.ENOMSG
	ErrTooLong   = unix.E2BIG // for the buffer; the message stays
)

// TypeSize is how many bytes of a Message hold its type.
const TypeSize = 8

// Flags of msgrcv that x/sys lacks.
const (
	msgExcept = 0o20000
	msgCopy   = 0o40000
)

// A Message is laid out as the kernel wants it: a type, and then the data.
type Message []byte

// NewMessage returns a message with a copy of data.
func NewMessage(mtype int64, data []byte) Message {
	return append(binary.NativeEndian.AppendUint64(make(Message, 0, TypeSize+len(data)), uint64(mtype)), data...)
}

// Type returns the message's type.
func (m Message) Type() int64 { return int64(binary.NativeEndian.Uint64(m)) }

// Data returns the message's data.
func (m Message) Data() []byte { return m[TypeSize:] }

// A Selector chooses messages as msgrcv does. Type 0 takes the first message, n
// the first of type n, and -n the first of the lowest type that is at most n.
type Selector struct {
	Type   int64
	Except bool // take the first of any other type
}

// Matches reports whether the selector could take a message of that type.
func (s Selector) Matches(mtype int64) bool {
	if s.Type > 0 {
		return (mtype == s.Type) != s.Except
	}
	return s.Type == 0 || -mtype >= s.Type
}

func (s Selector) flags() uintptr {
	if s.Except {
		return msgExcept
	}
	return 0
}

// TrySend adds a message, or fails with ErrFull.
func (q Queue) TrySend(m Message) error { return failure("msgsnd", q.send(m, unix.IPC_NOWAIT)) }

// Send adds a message, waiting for room. After any error it was not sent.
func (q Queue) Send(ctx context.Context, m Message) error {
	return blocking(ctx, "msgsnd", func() unix.Errno { return q.send(m, 0) })
}

func (q Queue) send(m Message, flags uintptr) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_MSGSND, uintptr(q), uintptr(unsafe.Pointer(&m[0])), uintptr(len(m.Data())), flags, 0, 0)
	return errno
}

// TryReceive takes a message into buf and returns the part that it fills, or
// fails with ErrNoMessage.
func (q Queue) TryReceive(buf Message, s Selector) (Message, error) {
	m, errno := q.receive(buf, s.Type, s.flags()|unix.IPC_NOWAIT)
	return m, failure("msgrcv", errno)
}

// Receive is TryReceive that waits for a message. After any error none was taken.
func (q Queue) Receive(ctx context.Context, buf Message, s Selector) (m Message, err error) {
	err = blocking(ctx, "msgrcv", func() (errno unix.Errno) {
		m, errno = q.receive(buf, s.Type, s.flags())
		return errno
	})
	return m, err
}

func (q Queue) receive(buf Message, mtype int64, flags uintptr) (Message, unix.Errno) {
	n, _, errno := unix.Syscall6(unix.SYS_MSGRCV, uintptr(q), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf.Data())), uintptr(mtype), flags, 0)
	if errno != 0 {
		return nil, errno
	}
	return buf[:TypeSize+n], 0
}

// A Peeker copies messages without taking them.
type Peeker struct{ buf Message }

// Peek returns the message at an index, valid until the next call, or fails with
// ErrNoMessage or an OverLimitError. Its cost grows with the index.
func (p *Peeker) Peek(q Queue, index int64) (Message, error) {
	// The kernel copies the whole buffer first, so it is kept no larger than need be.
	for size := max(len(p.buf), 512); ; size *= 4 {
		if size > len(p.buf) {
			p.buf = make(Message, size)
		}
		switch m, errno := q.receive(p.buf, index, msgCopy|unix.IPC_NOWAIT); errno {
		case ErrTooLong:
		case unix.EINVAL: // which is also the error for a queue that has gone
			if _, err := q.Describe(); err != nil {
				return nil, err
			}
			return nil, p.overLimit(q, index)
		case unix.ENOSYS:
			return nil, errors.New("this kernel cannot copy a message without taking it: use one built with CONFIG_CHECKPOINT_RESTORE")
		default:
			return m, failure("msgrcv", errno)
		}
	}
}

// An OverLimitError says that a message cannot be copied, because kernel.msgmax
// has been lowered below its length since it was sent. It can still be taken.
type OverLimitError struct{ Index, Length, Limit int64 }

func (e *OverLimitError) Error() string {
	return fmt.Sprintf("a message of %d bytes cannot be copied, since kernel.msgmax has been lowered to %d: "+
		"take it off the queue, or run `sysctl -w kernel.msgmax=%[1]d`", e.Length, e.Limit)
}

// overLimit finds the length of a message that fits p's buffer: any less is refused as too small.
func (p *Peeker) overLimit(q Queue, index int64) error {
	length := sort.Search(len(p.buf.Data()), func(size int) bool {
		_, errno := q.receive(p.buf[:TypeSize+size], index, msgCopy|unix.IPC_NOWAIT)
		return errno != ErrTooLong
	})
	return &OverLimitError{Index: index, Length: int64(length), Limit: ReadLimits().MessageBytes}
}

// blocking makes a call that holds its thread, and interrupts it when ctx ends.
func blocking(ctx context.Context, name string, call func() unix.Errno) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	var returned atomic.Bool
	defer returned.Store(true)
	defer context.AfterFunc(ctx, func() {
		// Again and again, since a signal that comes just before the call is lost.
		for ; !returned.Load(); time.Sleep(50 * time.Microsecond) {
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG) // which Go takes as a hint to preempt
		}
	})()
	for ctx.Err() == nil {
		if errno := call(); errno != unix.EINTR {
			return failure(name, errno)
		}
	}
	return context.Cause(ctx)
}
