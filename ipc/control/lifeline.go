package control

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A notice comes down the lifeline as four bytes. Alone, they are the id of the control
// queue. With a descriptor, they are the number of the socket that it replaces.
type notice struct {
	number int32
	fd     int // or -1
}

const noticeSize = 4

// Announce tells the child at the other end of lifeline to use q.
func (q Queue) Announce(lifeline *os.File) error {
	return binary.Write(lifeline, binary.BigEndian, q.ID)
}

// RenewSocket gives the child at the other end of lifeline a socket to use as its nth. It never waits.
func RenewSocket(lifeline *os.File, n int, socket *os.File) error {
	to, err := lifeline.SyscallConn()
	if err != nil {
		return err
	}
	passed, err := socket.SyscallConn() // Fd would make it blocking
	if err != nil {
		return err
	}
	var rights []byte
	if err := passed.Control(func(fd uintptr) { rights = unix.UnixRights(int(fd)) }); err != nil {
		return err
	}
	number := binary.BigEndian.AppendUint32(nil, uint32(n))
	var sendErr error
	err = to.Control(func(fd uintptr) { sendErr = unix.Sendmsg(int(fd), number, rights, nil, unix.MSG_NOSIGNAL) })
	return errors.Join(err, os.NewSyscallError("sendmsg", sendErr))
}

// readNotice fails once the supervisor is gone.
func readNotice(lifeline *os.File) (notice, error) {
	raw, err := lifeline.SyscallConn()
	if err != nil {
		return notice{}, err
	}
	data := make([]byte, noticeSize)
	rights := make([]byte, unix.CmsgSpace(4))
	var size, rightsSize, flags int
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		size, rightsSize, flags, _, readErr = unix.Recvmsg(int(fd), data, rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(readErr, unix.EAGAIN)
	})
	switch {
	case err != nil || readErr != nil:
		return notice{}, errors.Join(err, readErr)
	case size < noticeSize:
		return notice{}, io.EOF
	case flags&unix.MSG_CTRUNC != 0:
		return notice{}, errNoDescriptor
	}
	n := notice{number: int32(binary.BigEndian.Uint32(data)), fd: -1}
	if rightsSize > 0 {
		n.fd = int(binary.NativeEndian.Uint32(rights[unix.CmsgLen(0):]))
	}
	return n, nil
}

var errNoDescriptor = errors.New("no descriptor is free for the new socket")
