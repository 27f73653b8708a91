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

	"github.com/bargemq/barge/ipc/control"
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
	cred, gids, err := peerIdentity(c.(*net.UnixConn))
	if err != nil {
		wire.Refuse(c, err)
		return
	}
	own := cred.Uid == uint32(os.Geteuid())
	caller := engine.Caller{Local: true, Admin: own || cred.Uid == 0 || cred.Uid == s.doors.owner, From: fmt.Sprint("process ", cred.Pid)}
	leave := func() {}
	if !caller.Admin {
		leave = s.lobby.Enter(fmt.Sprint("uid ", cred.Uid), c)
	}
	defer leave()
	s.doors.pass(c, caller.Admin, func() {
		stop := context.AfterFunc(ctx, func() { _ = c.Close() })
		hello, err := wire.ReadHello(c)
		if caller.User = sysv.UserName(cred.Uid); !caller.Admin {
			caller.Groups = groupNames(gids)
		}
		if stop(); err == nil && hello.Role != wire.RoleClient && !own {
			err = wire.Errorf(wire.NotAuthorised, "only the manager's own processes may connect in that role")
			s.refused(caller, err)
		}
		if err == nil && !caller.Admin {
			err = s.admitLocal(&caller)
		}
		if err != nil {
			wire.Refuse(c, err)
			return
		}
		s.serveConn(ctx, c, hello, caller, leave)
	})
}

// serveHanded serves a client that came through a listener.
func (s *server) serveHanded(ctx context.Context, via net.Conn) {
	c, note, err := handoff.Receive(via)
	if err != nil {
		return // the listener died in passing it, and the caller sees it close
	}
	source := control.Source(note.From)
	leave := s.lobby.Enter(source, c)
	defer leave()
	s.doors.pass(c, false, func() {
		caller, err := s.identify(ctx, note)
		if err != nil {
			s.refusals.Note(source, fmt.Sprintf("%.255s", caller.User), caller.From, err)
			wire.Refuse(c, err)
			return
		}
		note.Hello.Secret = ""
		s.serveConn(ctx, c, note.Hello, caller, leave)
	})
}

func (s *server) refused(caller engine.Caller, cause error) {
	s.refusals.Note(caller.String(), caller.User, caller.From, cause)
}

func peerIdentity(c *net.UnixConn) (cred *unix.Ucred, gids []uint32, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var credErr, groupsErr error
	err = raw.Control(func(fd uintptr) {
		cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		gids, groupsErr = peerGroups(fd)
	})
	if err = errors.Join(err, credErr, groupsErr); err != nil {
		return nil, nil, fmt.Errorf("cannot tell who the caller is: %w", err)
	}
	return cred, append(gids, cred.Gid), nil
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
