package supervisor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// reapOrphans collects the dead that a container's first process inherits. It stops
// at a child of our own, whose status is for its run; that exit brings it back here.
func (s *supervisor) reapOrphans() {
	for pid := nextDead(); pid != 0 && !s.isChild(pid); pid = nextDead() {
		if _, err := unix.Wait4(pid, nil, unix.WNOHANG, nil); err != nil {
			return
		}
	}
}

// nextDead returns a process that is waiting to be reaped, or 0, and leaves it so.
func nextDead() int {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	const pidOffset = 16 // of si_pid, which x/sys does not name, on 64-bit Linux
	return int(*(*int32)(unsafe.Add(unsafe.Pointer(&info), pidOffset)))
}

func (s *supervisor) isChild(pid int) bool {
	for _, p := range s.processes {
		if p.run != nil && p.run.pid() == pid {
			return true
		}
	}
	return false
}
