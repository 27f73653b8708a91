package wire

import (
	"net"
	"syscall"
)

// A Socket is a connection that can also be written without waiting.
type Socket struct {
	net.Conn
	raw syscall.RawConn // nil unless the bytes go to the kernel as they are
}

// NewSocket returns conn as a Socket.
func NewSocket(conn net.Conn) Socket {
	s := Socket{Conn: conn}
	switch conn := conn.(type) {
	case *net.TCPConn:
		s.raw, _ = conn.SyscallConn()
	case *net.UnixConn:
		s.raw, _ = conn.SyscallConn()
	}
	return s
}

// WriteNow returns how much of p the kernel took at once. A Write of the rest will report any failure.
func (s Socket) WriteNow(p []byte) (n int) {
	if s.raw != nil {
		_ = s.raw.Write(func(fd uintptr) bool {
			n, _ = syscall.Write(int(fd), p)
			return true
		})
	}
	return max(n, 0)
}
