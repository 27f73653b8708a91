package listener

import (
	"encoding/binary"
	"io"
	"net"
)

// fewTLS is how many TLS connections may read ahead, and move many records at a time.
const fewTLS = 128

// A recordConn ends each read at the end of a TLS record, or of its header. Package tls otherwise
// reads ahead, which saves a system call for each record, and doubles a buffer that it never gives back.
type recordConn struct {
	*net.TCPConn
	records recordReader
}

func newRecordConn(conn *net.TCPConn) *recordConn {
	return &recordConn{TCPConn: conn, records: recordReader{src: conn}}
}

func (c *recordConn) Read(p []byte) (int, error) { return c.records.Read(p) }

type recordReader struct {
	src    io.Reader
	header [5]byte // which ends with the record's length
	have   int     // of the header
	left   int     // of the record
}

func (r *recordReader) Read(p []byte) (int, error) {
	if r.left > 0 {
		n, err := r.src.Read(p[:min(len(p), r.left)])
		r.left -= n
		return n, err
	}
	n, err := r.src.Read(p[:min(len(p), len(r.header)-r.have)])
	r.have += copy(r.header[r.have:], p[:n])
	if r.have == len(r.header) {
		r.have, r.left = 0, int(binary.BigEndian.Uint16(r.header[3:]))
	}
	return n, err
}
