package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// tlsRecord is the first byte of a handshake.
const tlsRecord = 0x16

// serveTLS shakes hands, and then tells the protocols apart as for plain text.
func (l *listener) serveTLS(ctx context.Context, a *arrival) error {
	keys, err := l.keyring.Current()
	if err != nil {
		return err
	}
	var socket net.Conn = a.socket
	select {
	case l.readingAhead <- struct{}{}:
		defer func() { <-l.readingAhead }()
	default:
		socket = newRecordConn(a.socket)
	}
	conn := tls.Server(socket, keys.TLS())
	handshake, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	stream, first, err := peek(conn)
	if err != nil {
		return err
	}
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

// A peeked connection gives again the byte that was read from it.
type peeked struct {
	*tls.Conn
	all io.Reader
}

func (p peeked) Read(into []byte) (int, error) { return p.all.Read(into) }

func peek(conn *tls.Conn) (peeked, byte, error) {
	first := make([]byte, 1)
	_ = conn.SetReadDeadline(time.Now().Add(wire.GreetingTimeout)) // if it fails, so does the read
	_, err := io.ReadFull(conn, first)
	return peeked{conn, io.MultiReader(bytes.NewReader(first), conn)}, first[0], err
}
