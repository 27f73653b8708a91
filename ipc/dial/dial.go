// Package dial connects a client to a manager, wherever that is.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/bargemq/barge/internal/bulk"
	"github.com/bargemq/barge/internal/succession"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// A Target is a manager, and what to tell it of the caller.
type Target struct {
	// Where is a directory, or barge[s]://[USER@]HOST[:PORT][?pin=sha256:…].
	// The machines of a replicated manager are HOST[:PORT],HOST[:PORT]…
	Where    string
	Password string
	TLS      *tls.Config
	Features uint64 // to offer
	// Via, if set, takes the place of the rest.
	Via Connector
}

// A Connector makes a connection that has been welcomed.
type Connector func(context.Context) (net.Conn, wire.Welcome, error)

type connectorKey struct{}

// WithConnector has a client that is dialled with the context make all its connections by connect.
// It is how a listener acts for callers in other protocols, and is no part of the client's API.
func WithConnector(ctx context.Context, connect Connector) context.Context {
	return context.WithValue(ctx, connectorKey{}, connect)
}

// ConnectorIn returns what WithConnector was given, or nil.
func ConnectorIn(ctx context.Context) Connector {
	connect, _ := ctx.Value(connectorKey{}).(Connector)
	return connect
}

type server struct {
	address, host, user string
	secure              bool
	pin                 secure.Peer
}

// parse never repeats the URL, which may have been given a password.
func (t Target) parse(where string) (s server, err error) {
	u, err := url.Parse(where)
	if err != nil || u.Scheme != "barge" && u.Scheme != "barges" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.Fragment != "" {
		return s, wire.Errorf(wire.BadName, "that is not a server's address: use barge://HOST:PORT or, for TLS, barges://USER@HOST:PORT")
	}
	query := u.Query()
	s = server{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "1414")), u.Hostname(), u.User.Username(), u.Scheme == "barges", secure.Peer(query.Get("pin"))}
	_, hasPassword := u.User.Password()
	switch query.Del("pin"); {
	case hasPassword:
		err = errors.New("a password in an address would show in logs and process lists: give it apart")
	case len(query) > 0 || u.RawQuery != "" && !s.pin.IsPin():
		err = errors.New("all that may follow a server's address is ?pin=sha256:…")
	case !s.secure && (s.pin != "" || t.TLS != nil):
		err = errors.New("certificates need TLS: use barges://")
	case t.Password != "" && s.user == "":
		err = errors.New("a password needs a user: put USER@ before the host")
	case s.pin != "":
		err = s.pin.Check()
	}
	if err != nil {
		return s, wire.Errorf(wire.BadName, "%v", err)
	}
	return s, nil
}

// User returns the user that the address names, if it names one and is valid.
func (t Target) User() string {
	s, err := t.parse(t.addresses()[0])
	if err != nil {
		return ""
	}
	return s.user
}

// Connect connects and introduces the caller. If nobody answers, the error's reason is Unavailable.
func (t Target) Connect(ctx context.Context) (net.Conn, wire.Welcome, error) {
	if t.Via != nil {
		return t.Via(ctx)
	}
	if t.Where != "" && !strings.Contains(t.Where, "://") {
		if t.Password != "" || t.TLS != nil {
			return nil, wire.Welcome{}, wire.Errorf(wire.BadName, "in a manager's directory the caller is its own system user: leave out the password and certificates")
		}
		return home.Dir(t.Where).Connect(ctx, home.ClientSocket, wire.Hello{Features: t.Features})
	}
	var servers []server
	for _, address := range t.addresses() {
		s, err := t.parse(address)
		if err != nil {
			return nil, wire.Welcome{}, err
		}
		servers = append(servers, s)
	}
	if len(servers) > 1 {
		return t.connectToAny(ctx, servers)
	}
	return t.connectTo(ctx, servers[0])
}

func (t Target) connectTo(ctx context.Context, s server) (net.Conn, wire.Welcome, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	var conn net.Conn
	var welcome wire.Welcome
	if err == nil {
		if conn, err = t.protect(ctx, s, raw); err == nil {
			welcome, err = wire.Greet(ctx, conn, wire.Hello{Features: t.Features, User: s.user, Secret: t.Password})
		}
		if err != nil {
			_ = raw.Close()
		}
	}
	if wire.ReasonOf(err) == wire.Failed {
		err = wire.Errorf(wire.Unavailable, "cannot reach a manager at %s: %v", s.address, err)
	}
	return conn, welcome, err
}

func (t Target) protect(ctx context.Context, s server, raw net.Conn) (net.Conn, error) {
	if !s.secure {
		if t.Password != "" && !raw.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
			return nil, wire.Errorf(wire.NotAuthorised, "the password has not been sent, since others could read it on the way to %s: use barges://", s.address)
		}
		return raw, nil
	}
	settings := cmp.Or(t.TLS.Clone(), new(tls.Config))
	if settings.ServerName = cmp.Or(settings.ServerName, s.host); s.pin != "" {
		settings.InsecureSkipVerify = true // the pin stands in for an authority and a name
		settings.VerifyConnection = func(state tls.ConnectionState) error {
			line := state.PeerCertificates
			if shown := line[0]; !s.pin.Pins(shown) && succession.Ancestor(line, s.pin.Pins) == "" {
				return wire.Errorf(wire.BadCertificate, "the manager at %s has the key %s, not the pinned one: check the address and the pin", s.address, secure.Pin(shown))
			}
			return nil
		}
	}
	conn := bulk.New(tls.Client, raw, settings)
	err := conn.HandshakeContext(ctx)
	if distrust, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = wire.Errorf(wire.BadCertificate, "the manager at %s is not trusted: %v: give its authority, or add ?pin= and what `barge key` prints there", s.address, distrust.Err)
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		err = wire.Errorf(wire.ProtocolError, "the listener at %s does not speak TLS: set tls = true on it, or use barge://", s.address)
	}
	return conn, err
}
