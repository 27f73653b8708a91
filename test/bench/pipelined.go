package main

import (
	"bufio"
	"net"
	"time"
)

const socketBuffer = 64 * kiB

// A pipelinedConn holds back writes until the caller has to wait for a reply,
// so that a client which flushes every command still sends them in batches.
type pipelinedConn struct {
	net.Conn
	reader *bufio.Reader
	writer *bufio.Writer
}

func dialPipelined(address string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	writer := bufio.NewWriterSize(conn, socketBuffer)
	reader := bufio.NewReaderSize(flushingReader{conn, writer}, socketBuffer)
	return pipelinedConn{conn, reader, writer}, nil
}

func (c pipelinedConn) Read(p []byte) (int, error)  { return c.reader.Read(p) }
func (c pipelinedConn) Write(p []byte) (int, error) { return c.writer.Write(p) }

// A flushingReader sends what is pending before it waits on the socket.
type flushingReader struct {
	conn    net.Conn
	pending *bufio.Writer
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return 0, err
	}
	if err := r.pending.Flush(); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
