package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bargemq/barge/internal/bulk"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/native"
)

// tlsRecord is the first byte of a handshake.
const tlsRecord = 0x16

// serveTLS shakes hands, and then tells the protocols apart as for plain text.
func (l *listener) serveTLS(ctx context.Context, a *arrival) error {
	keys, err := l.keyring.Current()
	if err != nil {
		return err
	}
	var conn secured
	stride := bulk.Record
	select {
	case l.readingAhead <- struct{}{}:
		defer func() { <-l.readingAhead }()
		conn = bulk.New(tls.Server, a.socket, keys.TLS())
		stride = bulk.Size
	default:
		conn = tls.Server(newRecordConn(a.socket), keys.TLS())
	}
	handshake, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	stream, first, err := peek(conn)
	if err != nil {
		return err
	}
	stream.stride = stride
	a.conn = stream
	a.who.Keyring = l.keyring
	a.who.Chain = conn.ConnectionState().PeerCertificates

	p := l.recognise(first)
	if p.plainOnly {
		p = nativeProtocol
	}
	if !l.speaks(p) {
		if p.refuse != nil {
			p.refuse(stream, p.notSpoken)
		}
		return p.notSpoken
	}
	return l.servers[p.name](ctx, a)
}

// A secured connection is a bulk.Conn, or a tls.Conn, which takes less memory.
type secured interface {
	native.TLSConn
	NetConn() net.Conn
	HandshakeContext(ctx context.Context) error
	ConnectionState() tls.ConnectionState
}

// A peeked connection gives again the byte that was read from it.
type peeked struct {
	secured
	all    io.Reader
	stride int // the most that is worth reading at once
}

func (p peeked) Read(into []byte) (int, error) { return p.all.Read(into) }

func peek(conn secured) (peeked, byte, error) {
	first := make([]byte, 1)
	_ = conn.SetReadDeadline(time.Now().Add(wire.GreetingTimeout)) // if it fails, so does the read
	_, err := io.ReadFull(conn, first)
	return peeked{secured: conn, all: io.MultiReader(bytes.NewReader(first), conn)}, first[0], err
}
