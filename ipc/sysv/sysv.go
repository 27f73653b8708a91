// Package sysv calls the kernel's System V message queues, on 64-bit Linux.
package sysv

import (
	"encoding/binary"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const typeSize = 8

// A Key names a queue among unrelated processes.
type Key int32

// Private makes a queue that has no key.
const Private Key = unix.IPC_PRIVATE

// A Queue is the kernel's id for a queue.
type Queue int32

// Create makes a new queue. If key is taken the error is fs.ErrExist.
func Create(key Key, mode uint32) (Queue, error) {
	return get(key, unix.IPC_CREAT|unix.IPC_EXCL|mode)
}

// Open finds the queue with key. If there is none the error is fs.ErrNotExist.
func Open(key Key) (Queue, error) { return get(key, 0) }

func get(key Key, flags uint32) (Queue, error) {
	id, _, errno := unix.Syscall(unix.SYS_MSGGET, uintptr(key), uintptr(flags), 0)
	return Queue(id), failure("msgget", errno)
}

// Wait says whether a call may block.
type Wait bool

// The choices.
const (
	Block  Wait = true
	NoWait Wait = false
)

func (w Wait) flags() uintptr {
	if w == Block {
		return 0
	}
	return unix.IPC_NOWAIT
}

// Send adds a message. With NoWait, a full queue gives EAGAIN.
func (q Queue) Send(mtype int64, data []byte, wait Wait) error {
	buf := append(binary.NativeEndian.AppendUint64(make([]byte, 0, typeSize+len(data)), uint64(mtype)), data...)
	for {
		_, _, errno := unix.Syscall6(unix.SYS_MSGSND, uintptr(q), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(data)), wait.flags(), 0, 0)
		if errno != unix.EINTR { // Go's own signals interrupt it
			return failure("msgsnd", errno)
		}
	}
}

// Receive takes the first message of a type, cutting it to limit bytes. With
// NoWait, no message gives ENOMSG.
func (q Queue) Receive(mtype int64, limit int, wait Wait) ([]byte, error) {
	const cutToFit = 0o10000 // MSG_NOERROR
	buf := make([]byte, typeSize+limit)
	for {
		n, _, errno := unix.Syscall6(unix.SYS_MSGRCV, uintptr(q), uintptr(unsafe.Pointer(&buf[0])), uintptr(limit), uintptr(mtype), wait.flags()|cutToFit, 0)
		if errno == 0 {
			return buf[typeSize:][:n], nil
		}
		if errno != unix.EINTR {
			return nil, failure("msgrcv", errno)
		}
	}
}

// Info is part of what the kernel knows of a queue.
type Info struct {
	Creator uint32
	Mode    uint32
}

// Stat describes the queue.
func (q Queue) Stat() (Info, error) {
	var ds struct { // msqid64_ds
		perm unix.SysvIpcPerm
		_    [9]uint64
	}
	_, _, errno := unix.Syscall(unix.SYS_MSGCTL, uintptr(q), unix.IPC_STAT, uintptr(unsafe.Pointer(&ds)))
	return Info{Creator: ds.perm.Cuid, Mode: ds.perm.Mode & 0o777}, failure("msgctl", errno)
}

// Remove destroys the queue, and wakes the calls that are blocked on it.
func (q Queue) Remove() error {
	_, _, errno := unix.Syscall(unix.SYS_MSGCTL, uintptr(q), unix.IPC_RMID, 0)
	return failure("msgctl", errno)
}

// IsRemoved reports whether err says that the queue is gone.
func IsRemoved(err error) bool { return errors.Is(err, unix.EIDRM) || errors.Is(err, unix.EINVAL) }

func failure(call string, errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError(call, errno)
}
