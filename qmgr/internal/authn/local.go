package authn

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// A LocalPeer is the process at the other end of the manager's own socket.
type LocalPeer struct {
	UID uint32
	// Admin is true of root, the directory's owner, and the user that the manager runs as.
	Admin bool

	pid      int32
	gids     []uint32
	sameUser bool // as the manager
}

// PeerOf asks the kernel who has connected.
func (a *Authenticator) PeerOf(c *net.UnixConn) (LocalPeer, error) {
	cred, gids, err := peerCredentials(c)
	if err != nil {
		return LocalPeer{}, err
	}
	sameUser := cred.Uid == uint32(os.Geteuid())
	return LocalPeer{
		UID:      cred.Uid,
		Admin:    sameUser || cred.Uid == 0 || cred.Uid == a.owner,
		pid:      cred.Pid,
		gids:     gids,
		sameUser: sameUser,
	}, nil
}

// AdmitLocal returns who a peer is, or logs and returns why it may not connect in that role.
func (a *Authenticator) AdmitLocal(peer LocalPeer, role wire.Role) (engine.Caller, error) {
	caller := engine.Caller{
		User:  sysv.UserName(peer.UID),
		Admin: peer.Admin,
		Local: true,
		From:  fmt.Sprint("process ", peer.pid),
	}
	var err error
	switch {
	case role != wire.RoleClient && !peer.sameUser:
		err = wire.Errorf(wire.NotAuthorised, "only the manager's own processes may connect in that role")
	case !peer.Admin:
		caller.Groups = groupNames(peer.gids)
		err = a.applyLocalRules(&caller)
	}
	if err != nil {
		a.refusals.Note(caller, err)
	}
	return caller, err
}

// applyLocalRules applies MQSC's access rules to a caller on the socket, now and whenever they change.
func (a *Authenticator) applyLocalRules(caller *engine.Caller) error {
	name := caller.User
	groups := caller.Groups
	caller.Lapsed = func(*config.Catalog) error {
		rights := a.engine.Rights()
		return rights.Gate.AdmitLocal(name, groups, rights)
	}
	return a.checkLapsed(*caller)
}

func peerCredentials(c *net.UnixConn) (cred *unix.Ucred, gids []uint32, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var credErr, groupsErr error
	err = raw.Control(func(fd uintptr) {
		cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		gids, groupsErr = peerGroups(fd)
	})
	if err := errors.Join(err, credErr, groupsErr); err != nil {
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
		g, err := user.LookupGroupId(strconv.FormatUint(uint64(gid), 10))
		if err == nil {
			names = append(names, g.Name)
		}
	}
	return names
}
