package site

import (
	"os/exec"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// OnSync returns a launcher whose processes stop at each fsync or fdatasync until
// decide has returned. The call then goes ahead, or fails with decide's error.
// It uses a seccomp filter, which needs no privilege and no tool.
func OnSync(decide func() unix.Errno) func(*exec.Cmd) error {
	commands, started := make(chan *exec.Cmd), make(chan error)
	go func() {
		// The filter is this thread's, and its children's. Its end would be their parent-death signal.
		runtime.LockOSThread()
		listener, err := trapSyncs()
		if err == nil {
			go answerSyncs(listener, decide)
		}
		for cmd := range commands {
			if err != nil {
				started <- err
			} else {
				started <- cmd.Start()
			}
		}
	}()
	return func(cmd *exec.Cmd) error {
		commands <- cmd
		return <-started
	}
}

func trapSyncs() (listener uintptr, err error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FSYNC, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return listener, nil
}

func answerSyncs(listener uintptr, decide func() unix.Errno) {
	for {
		var call struct {
			id uint64
			_  [72]byte
		}
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&call))); errno != 0 {
			continue // interrupted, or the caller was
		}
		go func() {
			answer := struct {
				id    uint64
				_     int64
				errno int32
				flags uint32
			}{id: call.id, errno: -int32(decide())}
			if answer.errno == 0 {
				answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
			}
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
		}()
	}
}
