package listener

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

const (
	// tlsRecord is the first byte of a handshake.
	tlsRecord = 0x16
	// recheckEvery is how soon a connection ends once its certificate has expired or been revoked.
	recheckEvery = 10 * time.Second
	// relayGrace lets the answer to a stop get through.
	relayGrace = 500 * time.Millisecond
)

// A session's keys cannot be handed to another process, so a TLS client is
// relayed. qmgr gets one end of a socket pair, as if that were the caller.
func (l *listener) serveTLS(ctx context.Context, raw *net.TCPConn, introduced func()) error {
	keys, err := l.keyring.Current()
	if err != nil {
		return err
	}
	conn := tls.Server(raw, keys.TLS())
	handshake, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	if err := conn.HandshakeContext(handshake); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	note := handoff.Note{Listener: l.def.Name, From: raw.RemoteAddr().String(), TLS: true}
	if note.Hello, err = wire.ReadHello(conn); err == nil && note.Hello.Role != wire.RoleClient {
		err = wire.Errorf(wire.NotAuthorised, "only clients may connect to a listener in that way")
	}
	chain := conn.ConnectionState().PeerCertificates
	if len(chain) > 0 {
		note.Certificate = chain[0].Raw
		if distrust := keys.Verify(chain, time.Now()); distrust != nil {
			note.Distrust, chain = distrust.Error(), nil
		}
	}
	var qmgr *net.UnixConn
	if err == nil {
		if qmgr, err = handoff.StandIn(ctx, l.child.Dir, home.QmgrHandoff, note); err != nil {
			err = l.errHandingOver(err)
		}
	}
	if err != nil {
		wire.Refuse(conn, err)
		return err
	}
	introduced()
	return l.relay(ctx, conn, qmgr, chain)
}

// relay copies both ways until qmgr has had its last word. If chain is not empty, it must stay valid.
func (l *listener) relay(ctx context.Context, caller *tls.Conn, qmgr *net.UnixConn, chain []*x509.Certificate) error {
	defer func() { _ = qmgr.Close() }()
	told, heard := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(heard)
		if _, err := io.Copy(qmgr, caller); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			_, _ = io.Copy(io.Discard, caller) // qmgr has gone, and its reason must not be lost to a reset
		}
		_, _ = qmgr.CloseWrite(), caller.SetWriteDeadline(time.Now().Add(wire.GreetingTimeout))
	}()
	go func() {
		defer close(told)
		_, _ = io.Copy(caller, qmgr)
		_ = caller.CloseWrite()
	}()
	for ticks, last := time.Tick(recheckEvery), heard; ; {
		select {
		case <-ticks:
			if keys, _ := l.keyring.Current(); len(chain) > 0 { // it has loaded once, so it does not fail
				if err := keys.Verify(chain, time.Now()); err != nil {
					return err
				}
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
