package qmgr

import (
	"net"

	"github.com/bargemq/barge/ipc/wire"
)

// listenerHasLeft reports whether c is a listener's stand-in for a caller, and the listener has closed it, stopped
// or died. That is no failure of the caller's. When a caller fails, its listener says so in frames, or shuts down
// only its sending half and waits.
func (c *conn) listenerHasLeft() bool {
	_, isUnix := c.socket.(*net.UnixConn)
	standsIn := c.hello.Role == wire.RoleListener || isUnix && !c.caller.Local
	return standsIn && wire.PeerClosed(c.socket)
}
