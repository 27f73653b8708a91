package control

import (
	"errors"
	"net"
	"os"
	"sync"
)

// Socket returns the nth listening socket that the child was given. If the
// supervisor has to make that socket again, it goes on with the new one.
func (c *Child) Socket(n int) (net.Listener, error) {
	s, err := c.socket(n)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (c *Child) socket(n int) (*socket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sockets[n] == nil {
		l, err := listenerOf(firstSocketFD + n)
		if err != nil {
			return nil, err
		}
		c.sockets[n] = &socket{listener: l}
	}
	return c.sockets[n], nil
}

// renewSocket takes over fd as the nth socket.
func (c *Child) renewSocket(n, fd int) error {
	l, err := listenerOf(fd)
	if err != nil {
		return err
	}
	s, err := c.socket(n)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	return s.replace(l)
}

func listenerOf(fd int) (net.Listener, error) {
	f := os.NewFile(uintptr(fd), "socket")
	l, err := net.FileListener(f)
	return l, errors.Join(err, f.Close())
}

// A socket is a listener that can be replaced while it accepts.
type socket struct {
	mu       sync.Mutex
	listener net.Listener
	closed   bool
}

func (s *socket) current() net.Listener {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listener
}

func (s *socket) replace(l net.Listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return l.Close()
	}
	old := s.listener
	s.listener = l
	return old.Close()
}

func (s *socket) Accept() (net.Conn, error) {
	for {
		l := s.current()
		conn, err := l.Accept()
		if err == nil || l == s.current() {
			return conn, err
		}
	}
}

func (s *socket) Addr() net.Addr { return s.current().Addr() }

func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.listener.Close()
}
