package qmgr

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

const (
	maxConnections = 20_000
	// spareDescriptors are kept from strangers for the store, and for
	// administrators and the manager's own processes.
	spareDescriptors = 512
	storeDescriptors = 128
)

// doors counts the connections, so that they never take the store's descriptors.
type doors struct {
	owner uint32 // of the directory
	limit int64
	open  *atomic.Int64
}

func newDoors(dir home.Dir) (doors, error) {
	var stat unix.Stat_t
	var files unix.Rlimit
	err := errors.Join(unix.Stat(string(dir), &stat), unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	limit := int64(min(files.Cur, maxConnections+spareDescriptors)) - spareDescriptors
	return doors{stat.Uid, limit, new(atomic.Int64)}, err
}

// pass runs serve for a connection if there is room for it.
func (d doors) pass(c net.Conn, privileged bool, serve func()) {
	defer d.open.Add(-1)
	limit := d.limit
	if privileged {
		limit += spareDescriptors - storeDescriptors
	}
	if d.open.Add(1) <= limit {
		serve()
		return
	}
	// Not wire.Refuse, which would keep the descriptor a while.
	_, _ = c.Write(wire.Append(nil, wire.Outcome(0, wire.Errorf(wire.TooManyConns,
		"the manager has %d connections, which is its limit: close some, or raise its limit on open files", limit))))
	_ = c.Close()
}

// serveLocal serves a connection to barge.sock, where the caller is whoever the
// kernel says it is.
func (s *server) serveLocal(ctx context.Context, c net.Conn) {
	uid, gids, err := peerIdentity(c.(*net.UnixConn))
	if err != nil {
		wire.Refuse(c, err)
		return
	}
	own := uid == uint32(os.Geteuid())
	caller := engine.Caller{Admin: own || uid == 0 || uid == s.doors.owner}
	s.doors.pass(c, caller.Admin, func() {
		stop := context.AfterFunc(ctx, func() { _ = c.Close() })
		hello, err := wire.ReadHello(c)
		if stop(); err == nil && hello.Role != wire.RoleClient && !own {
			err = wire.Errorf(wire.NotAuthorised, "only the manager's own processes may connect in that role")
		}
		if err != nil {
			wire.Refuse(c, err)
			return
		}
		if caller.User = sysv.UserName(uid); !caller.Admin {
			caller.Groups = groupNames(gids)
		}
		s.serveConn(ctx, c, hello, caller)
	})
}

// serveHanded serves a client that came through a listener, as that listener's user.
func (s *server) serveHanded(ctx context.Context, via net.Conn) {
	c, note, err := handoff.Receive(via)
	if err != nil {
		return // the listener died in passing it, and the caller sees it close
	}
	s.doors.pass(c, false, func() {
		s.Lock()
		catalog, _ := s.engine.Catalog()
		def, defined := catalog.Listeners[note.Listener]
		s.Unlock()
		if !defined || note.Hello.Role != wire.RoleClient {
			wire.Refuse(c, wire.Errorf(wire.NotAuthorised, "this listener does not admit the caller"))
			return
		}
		s.serveConn(ctx, c, note.Hello, engine.Caller{User: def.User})
	})
}

func peerIdentity(c *net.UnixConn) (uid uint32, gids []uint32, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	var cred *unix.Ucred
	var credErr, groupsErr error
	err = raw.Control(func(fd uintptr) {
		cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		gids, groupsErr = peerGroups(fd)
	})
	if err = errors.Join(err, credErr, groupsErr); err != nil {
		return 0, nil, fmt.Errorf("cannot tell who the caller is: %w", err)
	}
	return cred.Uid, append(gids, cred.Gid), nil
}

func peerGroups(fd uintptr) ([]uint32, error) {
	const gidSize = 4
	for size := uint32(32 * gidSize); ; {
		gids := make([]uint32, size/gidSize)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&gids[0])), uintptr(unsafe.Pointer(&size)), 0)
		switch errno {
		case 0:
			return gids[:size/gidSize], nil
		case unix.ERANGE: // size now says how much is needed
		default:
			return nil, errno
		}
	}
}

// groupNames leaves out groups with no name, whose numbers could pass for a user's.
func groupNames(gids []uint32) (names []string) {
	for _, gid := range gids {
		if g, err := user.LookupGroupId(strconv.FormatUint(uint64(gid), 10)); err == nil {
			names = append(names, g.Name)
		}
	}
	return names
}
