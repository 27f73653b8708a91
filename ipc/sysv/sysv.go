// Package sysv calls the kernel's System V message queues, on 64-bit Linux.
package sysv

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Key names a queue among unrelated processes. Its text is as ipcs shows it.
type Key uint32

// Private makes a queue that has no key.
const Private Key = unix.IPC_PRIVATE

func (k Key) String() string { return fmt.Sprintf("0x%08x", uint32(k)) }

// MarshalText implements encoding.TextMarshaler.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads a key in hex or decimal. C programs may print one as negative.
func (k *Key) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 0, 64)
	octal := len(text) > 1 && text[0] == '0' && text[1] <= '9' // more likely hex without its 0x
	if err != nil || octal || n < math.MinInt32 || n > math.MaxUint32 {
		return fmt.Errorf("%.64q is not a 32-bit key such as 0x54494c4c or 1234", text)
	}
	*k = Key(n)
	return nil
}

// Ftok returns the key that C's ftok gives.
func Ftok(path string, id byte) (Key, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return 0, &os.PathError{Op: "ftok", Path: path, Err: err}
	}
	return Key(id)<<24 | Key(stat.Dev&0xff)<<16 | Key(stat.Ino&0xffff), nil
}

// A Queue is the kernel's id for a queue.
type Queue int32

// Create makes a new queue. If key is taken the error is fs.ErrExist.
func Create(key Key, mode uint32) (Queue, error) {
	q, err := get(key, unix.IPC_CREAT|unix.IPC_EXCL|mode)
	if errors.Is(err, unix.ENOSPC) {
		err = TooManyQueues()
	}
	return q, err
}

// Open finds the queue with key. If there is none the error is fs.ErrNotExist.
func Open(key Key) (Queue, error) { return get(key, 0) }

// CheckWritable fails with fs.ErrPermission if the caller may not send to the queue with key.
func CheckWritable(key Key) error {
	_, err := get(key, 0o200)
	return err
}

func get(key Key, flags uint32) (Queue, error) {
	id, _, errno := unix.Syscall(unix.SYS_MSGGET, uintptr(int32(key)), uintptr(flags), 0)
	return Queue(id), failure("msgget", errno)
}

// Info is what the kernel knows of a queue. Times are seconds since 1970, or 0.
type Info struct {
	ID                       Queue
	Key                      Key
	Owner, Group             uint32
	Creator, CreatorGroup    uint32
	Mode                     uint32
	Messages, Bytes, Size    int64
	LastSender, LastReceiver int
	Sent, Received, Changed  int64
}

// Mine reports whether this process may change or remove the queue.
func (i Info) Mine() bool {
	me := uint32(os.Geteuid())
	return me == 0 || me == i.Owner || me == i.Creator
}

// msqid is the kernel's msqid64_ds.
type msqid struct {
	perm                 unix.SysvIpcPerm
	stime, rtime, ctime  int64
	cbytes, qnum, qbytes int64
	lspid, lrpid         int32
	_                    [2]uint64
}

func (ds *msqid) info(id Queue) Info {
	return Info{
		id, Key(ds.perm.Key), ds.perm.Uid, ds.perm.Gid, ds.perm.Cuid, ds.perm.Cgid, ds.perm.Mode & 0o777,
		ds.qnum, ds.cbytes, ds.qbytes, int(ds.lspid), int(ds.lrpid), ds.stime, ds.rtime, ds.ctime,
	}
}

// Commands of msgctl that x/sys lacks.
const (
	msgInfo    = 12
	msgStatAny = 13
)

func control(id Queue, command uintptr, ds *msqid) (int, error) {
	n, _, errno := unix.Syscall(unix.SYS_MSGCTL, uintptr(id), command, uintptr(unsafe.Pointer(ds)))
	return int(n), failure("msgctl", errno)
}

// Stat describes the queue, if the caller may read it.
func (q Queue) Stat() (Info, error) {
	var ds msqid
	_, err := control(q, unix.IPC_STAT, &ds)
	return ds.info(q), err
}

// Describe is Stat for any caller.
func (q Queue) Describe() (Info, error) {
	var ds msqid
	id, err := control(q, msgStatAny, &ds) // which looks only at the id's index
	if err == nil && Queue(id) != q {
		err = failure("msgctl", unix.EINVAL)
	}
	return ds.info(q), err
}

// All describes every queue in this namespace.
func All() (all []Info, err error) {
	var ds msqid
	last, err := control(0, msgInfo, &ds)
	for index := 0; err == nil && index <= last; index++ {
		if id, err := control(Queue(index), msgStatAny, &ds); err == nil {
			all = append(all, ds.info(Queue(id)))
		}
	}
	return all, err
}

// Set gives the queue the owner, group, mode and size in info.
func (q Queue) Set(info Info) error {
	_, err := control(q, unix.IPC_SET, &msqid{perm: unix.SysvIpcPerm{Uid: info.Owner, Gid: info.Group, Mode: info.Mode}, qbytes: info.Size})
	return err
}

// Remove destroys the queue, and wakes the calls that are blocked on it.
func (q Queue) Remove() error {
	_, err := control(q, unix.IPC_RMID, nil)
	return err
}

// IsRemoved reports whether err says that the queue is gone. EINVAL from a send
// may also mean a bad type or length.
func IsRemoved(err error) bool { return errors.Is(err, unix.EIDRM) || errors.Is(err, unix.EINVAL) }

// Limits are the kernel's, for this namespace.
type Limits struct {
	MessageBytes int64 `json:"msgmax"`
	QueueBytes   int64 `json:"msgmnb"`
	Queues       int64 `json:"msgmni"`
}

// ReadLimits returns the limits as they are now.
func ReadLimits() Limits {
	var info struct {
		_                      [2]int32
		msgmax, msgmnb, msgmni int32
		_                      [3]int32
	}
	const ipcInfo = 3
	_, _, _ = unix.Syscall(unix.SYS_MSGCTL, 0, ipcInfo, uintptr(unsafe.Pointer(&info))) // a kernel without queues has limits of 0
	return Limits{int64(info.msgmax), int64(info.msgmnb), int64(info.msgmni)}
}

// TooManyQueues is the error for having reached kernel.msgmni.
func TooManyQueues() error {
	return fmt.Errorf("the host may have only %d System V queues (kernel.msgmni): remove some with `barge ipcrm`, or raise it with `sysctl -w kernel.msgmni=N`",
		ReadLimits().Queues)
}

// Namespace names the System V namespace that this process is in, in this boot.
func Namespace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/ipc")
	return strings.TrimSpace(string(boot)) + " " + namespace
}

func failure(call string, errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError(call, errno)
}
