package listener

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

const (
	// tlsRecord is the first byte of a handshake.
	tlsRecord = 0x16
	// tlsRecordSize is the most that one read of TLS gives.
	tlsRecordSize = 16 << 10
	// relayGrace lets the answer to a stop get through.
	relayGrace = 500 * time.Millisecond
)

// serveTLS shakes hands, and then tells the protocols apart as for plain text.
func (l *listener) serveTLS(ctx context.Context, raw *net.TCPConn, introduced func()) error {
	keys, err := l.keyring.Current()
	if err != nil {
		return err
	}
	var socket net.Conn = raw
	if l.readingAhead.enter() {
		defer l.readingAhead.leave()
	} else {
		socket = newRecordConn(raw)
	}
	conn := tls.Server(socket, keys.TLS())
	handshake, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	who := l.callerOn(raw)
	who.Keyring, who.Chain = l.keyring, conn.ConnectionState().PeerCertificates
	stream, first, err := peek(conn)
	if err != nil {
		return err
	}
	how := l.mannerOf(first)
	if how != httpRequests && how != stompFrames {
		return l.serveNativeTLS(ctx, stream, who, introduced)
	}
	if err := l.admits(how); err != nil {
		how.refuse(stream, err)
		return err
	}
	introduced()
	l.translate(how, stream, who)
	return nil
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

// A session's keys cannot be handed to another process, so a TLS client is
// relayed. qmgr gets one end of a socket pair, as if that were the caller.
func (l *listener) serveNativeTLS(ctx context.Context, conn peeked, who caller.Caller, introduced func()) error {
	standing := who.Standing()
	note, err := who.Note(), l.admits(native)
	if err == nil {
		note.Hello, err = wire.ReadHello(conn)
	}
	if err == nil && note.Hello.Role != wire.RoleClient {
		err = wire.Errorf(wire.NotAuthorised, "only clients may connect to a listener in that way")
	}
	var qmgr *net.UnixConn
	if err == nil {
		if qmgr, err = handoff.StandIn(ctx, l.child.Dir, home.QmgrHandoff, note); err != nil {
			err = caller.Unreachable(l.manager, err)
		}
	}
	if err != nil {
		wire.Refuse(conn, err)
		return err
	}
	introduced()
	return relay(ctx, conn.Conn, qmgr, standing)
}

// copyUpTo is io.Copy with a buffer that starts small, and that load grows to at most size.
func copyUpTo(size int, dst io.Writer, src io.Reader) error {
	buf := make([]byte, 1<<10)
	for {
		n, err := src.Read(buf)
		if n > 0 {
			if _, err := dst.Write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if n == len(buf) && n < size {
			buf = make([]byte, min(4*n, size))
		}
	}
}

// relay copies both ways until qmgr has had its last word.
func relay(ctx context.Context, client *tls.Conn, qmgr *net.UnixConn, standing func() error) error {
	defer func() { _ = qmgr.Close() }()
	told, heard := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(heard)
		if err := copyUpTo(tlsRecordSize, qmgr, client); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			_, _ = io.Copy(io.Discard, client) // qmgr has gone, and its reason must not be lost to a reset
		}
		_, _ = qmgr.CloseWrite(), client.SetWriteDeadline(time.Now().Add(wire.GreetingTimeout))
	}()
	go func() {
		defer close(told)
		if copyUpTo(2*tlsRecordSize, client, qmgr) != nil {
			// If we closed first, qmgr would not take it that the client has failed.
			_, _ = io.Copy(io.Discard, qmgr)
		}
		_ = client.CloseWrite()
	}()
	for ticks, last := time.Tick(caller.RecheckEvery), heard; ; {
		select {
		case <-ticks:
			if err := standing(); err != nil {
				return err
			}
			continue
		case <-ctx.Done():
			last = told
		case <-told:
		}
		select {
		case <-last:
		case <-time.After(relayGrace):
		}
		return nil
	}
}
