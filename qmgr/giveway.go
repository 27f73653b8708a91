package qmgr

import (
	"encoding/binary"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// giveWayAfter is how many requests a connection may have handled before it lets the others be read.
const giveWayAfter = 64

// A wayGiver keeps a connection that always has more to read from starving the rest. Go looks at the network only
// when a goroutine waits, or else every 10 ms, and runtime.Gosched is no wait. So this waits, for an event
// that it has just caused.
type wayGiver struct{ event syscall.RawConn }

func newWayGiver() (wayGiver, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return wayGiver{}, os.NewSyscallError("eventfd", err)
	}
	event, err := os.NewFile(uintptr(fd), "eventfd").SyscallConn()
	return wayGiver{event}, err
}

var one = binary.NativeEndian.AppendUint64(nil, 1)

// giveWay returns once each goroutine whose socket has input has been made ready to run.
func (g wayGiver) giveWay() {
	caused := false
	_ = g.event.Read(func(fd uintptr) (done bool) { // it is never closed
		if caused {
			return true
		}
		caused = true
		// Each write is an event, so the count need never be read.
		_, err := unix.Write(int(fd), one)
		return err != nil
	})
}
