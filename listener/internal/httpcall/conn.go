// Package httpcall is what all of a listener's HTTP routes share: who is calling, the reading
// of paths and queries, limits of time and memory, and the answering of errors. It has no routes.
package httpcall

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/listener/caller"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// A Conn is one caller's connection.
type Conn struct {
	net.Conn
	Gateway gateway.Gateway
	// LeaveLobby is for a connection that passes to another protocol, which bounds its own.
	LeaveLobby func()

	caller       caller.Caller
	once         sync.Once
	closed       chan struct{}
	acknowledged atomic.Uint64
}

// NewConn returns conn as a Conn, whose requests reach qmgr through g.
func NewConn(conn net.Conn, who caller.Caller, g gateway.Gateway) *Conn {
	return &Conn{Conn: conn, Gateway: g, caller: who, closed: make(chan struct{})}
}

type connKey struct{}

// WithConn is an http.Server's ConnContext, for connections that are all of type *Conn.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// ConnOf returns the connection on which a request came.
func ConnOf(r *http.Request) *Conn { return r.Context().Value(connKey{}).(*Conn) }

// Close implements net.Conn.
func (c *Conn) Close() error {
	defer c.once.Do(func() { close(c.closed) })
	c.noteAcknowledged() // package http closes at a failed write, before the route can look
	return c.Conn.Close()
}

// AwaitClose returns once Close has been called.
func (c *Conn) AwaitClose() { <-c.closed }

// CloseWrite lets a refusal reach a caller that is still sending. TCP and TLS both have it.
func (c *Conn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// Acknowledged counts all the bytes that the caller's host has confirmed on this connection.
func (c *Conn) Acknowledged() uint64 {
	c.noteAcknowledged()
	return c.acknowledged.Load()
}

// noteAcknowledged does nothing once the socket has closed.
func (c *Conn) noteAcknowledged() {
	raw, err := c.raw()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			c.acknowledged.Store(info.Bytes_acked)
		}
	})
}

// unacknowledged counts the bytes that the caller's host has yet to confirm. It fails if they never will be.
func (c *Conn) unacknowledged() (left int, err error) {
	raw, err := c.raw()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		// The state is read first: an orderly close between the two is no failure.
		var info *unix.TCPInfo
		info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return
		}
		left, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ)
		if left > 0 && info.State == unix.BPF_TCP_CLOSE {
			err = syscall.ECONNRESET
		}
	})
	return left, errors.Join(closed, err)
}

func (c *Conn) raw() (syscall.RawConn, error) {
	conn := c.Conn
	if secured, ok := conn.(interface{ NetConn() net.Conn }); ok {
		conn = secured.NetConn()
	}
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return socket.SyscallConn()
}
