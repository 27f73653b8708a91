package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

// A socket is a listening socket that outlives each run of its child, so that
// callers wait during a restart and are not refused.
type socket struct {
	file *os.File
	path home.Socket // empty for TCP
}

func (s socket) close(dir home.Dir) {
	if s.path != "" {
		dir.Unlink(s.path)
	}
	_ = s.file.Close()
}

// openSockets opens a child's sockets, in the order that it expects them.
func openSockets(dir home.Dir, spec control.Spec) (sockets []socket, err error) {
	var paths []home.Socket
	switch spec.Role {
	case admin.RoleListener:
		return openPort(spec)
	case admin.RoleChanmgr:
		paths = []home.Socket{home.ChannelHandoff(spec.Name)}
	default:
		paths = []home.Socket{home.ClientSocket, home.QmgrHandoff}
	}
	for _, path := range paths {
		l, err := dir.Listen(path)
		var file *os.File
		if err == nil {
			file, err = detach(l)
		}
		if err != nil {
			for _, s := range sockets {
				s.close(dir)
			}
			return nil, err
		}
		sockets = append(sockets, socket{file, path})
	}
	return sockets, nil
}

func openPort(spec control.Spec) ([]socket, error) {
	// Resolving a name must not keep the supervisor from its other work for long.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	l, err := control.ListenTCP(ctx, spec)
	if err != nil {
		return nil, err
	}
	file, err := detach(l)
	if err != nil {
		return nil, err
	}
	return []socket{{file: file}}, nil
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
