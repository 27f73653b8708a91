// Package bulk has a TLS connection move many records at a time.
//
// Package tls gives one record for each Read, and makes a system call for each that it writes.
// Every such call wakes the process at the other end, which costs more than the cipher does.
package bulk

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"

	"github.com/bargemq/barge/ipc/wire"
)

const (
	// Record is the most text that a TLS record holds.
	Record = 16 << 10
	// Size is the most text that a Conn writes in one call.
	Size = 8 * Record
)

// A Conn is a TLS connection.
type Conn struct {
	*tls.Conn
	socket  *socket
	reading sync.Mutex
	writing sync.Mutex
}

// New returns a Conn on conn. Its side is tls.Client or tls.Server.
func New(side func(net.Conn, *tls.Config) *tls.Conn, conn net.Conn, settings *tls.Config) *Conn {
	s := &socket{Socket: wire.NewSocket(conn)}
	return &Conn{Conn: side(s, settings), socket: s}
}

// NetConn returns the connection that New was given.
func (c *Conn) NetConn() net.Conn { return c.socket.Conn }

// Read waits for one record, and takes with it those that have come too.
func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.Conn.Read(p)
	if n < Record/2 { // a lone message is spared the look for more
		return n, err
	}
	c.socket.hurried = true
	defer func() { c.socket.hurried = false }()
	for err == nil && n < len(p) {
		var more int
		more, err = c.Conn.Read(p[n:])
		n += more
	}
	if n > 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		return n, nil
	}
	return n, err
}

// Write reports as written only what is whole in the kernel.
func (c *Conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(p) <= Record {
		return c.Conn.Write(p)
	}
	for written < len(p) {
		part := p[written:min(written+Size, len(p))]
		c.socket.gather()
		_, err = c.Conn.Write(part)
		if err := cmp.Or(c.socket.flush(), err); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

// Close breaks off a Write, as that of package tls does, and then says no farewell.
func (c *Conn) Close() error {
	if !c.writing.TryLock() {
		return c.socket.Close()
	}
	defer c.writing.Unlock()
	return c.Conn.Close()
}

// A socket is what package tls reads and writes.
type socket struct {
	wire.Socket
	hurried bool // the reader's: it has something to return, so it does not wait

	mu      sync.Mutex    // since a read may answer a record
	records *bytes.Buffer // nil unless it is gathering
	failure error         // once a record is cut short, no other may follow
}

func (s *socket) Read(p []byte) (int, error) {
	if s.hurried && !wire.HasInput(s.Conn) {
		return 0, os.ErrDeadlineExceeded // the one error that package tls recovers from
	}
	return s.Socket.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failure != nil:
		return 0, s.failure
	case s.records != nil:
		return s.records.Write(p)
	}
	return s.Socket.Write(p)
}

// buffers are shared, so that only a connection that is writing holds one.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (s *socket) gather() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records = buffers.Get().(*bytes.Buffer)
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		_, s.failure = s.records.WriteTo(s.Socket)
	}
	s.records.Reset()
	buffers.Put(s.records)
	s.records = nil
	return s.failure
}
