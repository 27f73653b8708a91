package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

// A socketFile is the name that a Unix socket was given. The socket keeps
// the file's inode from being used again, so that number tells it from any other.
type socketFile struct {
	name          home.Socket
	path          string
	device, inode uint64
}

func listen(dir home.Dir, name home.Socket) (*net.UnixListener, socketFile, error) {
	l, err := dir.Listen(name)
	if err != nil {
		return nil, socketFile{}, err
	}
	var stat unix.Stat_t
	_ = unix.Lstat(dir.Path(name), &stat) // if it has gone already, the next check will say so
	return l, socketFile{name, dir.Path(name), stat.Dev, stat.Ino}, nil
}

func (f socketFile) inPlace() bool {
	var stat unix.Stat_t
	return unix.Lstat(f.path, &stat) == nil && stat.Dev == f.device && stat.Ino == f.inode
}

// remove leaves alone a file that has taken its place.
func (f socketFile) remove() {
	if f.inPlace() {
		_ = os.Remove(f.path)
	}
}

// A socket is a listening socket that outlives each run of its child, so that
// callers wait during a restart and are not refused.
type socket struct {
	file       *os.File
	socketFile // zero for TCP
}

func (s socket) close() {
	s.remove()
	_ = s.file.Close()
}

// openSockets opens a child's Unix sockets, in the order that it expects them.
func openSockets(dir home.Dir, spec control.Spec) (sockets []socket, err error) {
	names := []home.Socket{home.ClientSocket, home.QmgrHandoff}
	if spec.Role == admin.RoleChanmgr {
		names = []home.Socket{home.ChannelHandoff(spec.Name)}
	}
	for _, name := range names {
		opened, err := openSocket(dir, name)
		if err != nil {
			for _, s := range sockets {
				s.close()
			}
			return nil, err
		}
		sockets = append(sockets, opened)
	}
	return sockets, nil
}

func openSocket(dir home.Dir, name home.Socket) (socket, error) {
	l, named, err := listen(dir, name)
	if err != nil {
		return socket{}, err
	}
	file, err := detach(l)
	return socket{file, named}, err
}

// detach turns l into a file for children. Its File method would not do: passing
// that to a child makes the socket blocking, for every process that shares it.
func detach(l interface {
	net.Listener
	syscall.Conn
}) (file *os.File, err error) {
	defer func() { err = errors.Join(err, l.Close()) }()
	raw, err := l.SyscallConn()
	if err != nil {
		return nil, err
	}
	var copied int
	var dupErr error
	err = raw.Control(func(fd uintptr) { copied, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err = errors.Join(err, dupErr); err != nil {
		return nil, fmt.Errorf("duplicating a socket: %w", err)
	}
	return os.NewFile(uintptr(copied), "socket"), nil
}
