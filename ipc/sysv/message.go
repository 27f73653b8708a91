package sysv

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"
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
// ErrNoMessage. Its cost grows with the index.
func (p *Peeker) Peek(q Queue, index int64) (Message, error) {
	// The kernel copies the whole buffer first, so it is kept no larger than need be.
	for size := max(len(p.buf), 512); ; size *= 4 {
		if size > len(p.buf) {
			p.buf = make(Message, size)
		}
		switch m, errno := q.receive(p.buf, index, msgCopy|unix.IPC_NOWAIT); errno {
		case ErrTooLong:
		case unix.ENOSYS:
			return nil, errors.New("this kernel cannot copy a message without taking it: use one built with CONFIG_CHECKPOINT_RESTORE")
		default:
			return m, failure("msgrcv", errno)
		}
	}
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
