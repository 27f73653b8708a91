// Package caller connects to qmgr on behalf of someone who speaks another
// protocol. It only passes on what they have shown: qmgr decides who they are,
// and checks each thing that they do, as for any client.
package caller

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/dial"
	"github.com/bargemq/barge/ipc/handoff"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/wire"
)

// patience is longer than qmgr lets a password wait for its turn.
const patience = wire.GreetingTimeout + 2*time.Second

// A Caller is what a listener knows of the other end of a connection. One that
// has shown nothing is the listener's user.
type Caller struct {
	Dir      home.Dir
	Listener string
	From     string // HOST:PORT

	Keyring *secure.Keyring     // the listener's, if the caller came over TLS
	Chain   []*x509.Certificate // the caller's own

	User, Password string
	Session        string // the token of a console session

	// Forgoes are features that its connection to qmgr is to be without.
	Forgoes uint64
}

// TLS reports whether the caller came over TLS.
func (c Caller) TLS() bool { return c.Keyring != nil }

// Anonymous reports whether the caller has shown nothing.
func (c Caller) Anonymous() bool { return c.User+c.Password+c.Session == "" && len(c.Chain) == 0 }

// Note introduces the caller to qmgr. Its certificate is judged afresh each time.
func (c Caller) Note() handoff.Note {
	note := handoff.Note{
		Listener: c.Listener, From: c.From, TLS: c.TLS(), Session: c.Session,
		Hello: wire.Hello{
			Version: wire.Version, Features: wire.ClientFeatures &^ c.Forgoes, User: c.User, Secret: c.Password,
		},
	}
	if len(c.Chain) > 0 {
		note.Certificate = c.Chain[0].Raw
		if distrust := c.verify(); distrust != nil {
			note.Distrust = distrust.Error()
		}
	}
	return note
}

func (c Caller) verify() error {
	keys, _ := c.Keyring.Current() // it loaded for the handshake, so it does not fail
	return keys.Verify(c.Chain, time.Now())
}

// RecheckEvery is how soon a connection ends once its certificate has expired or been revoked.
const RecheckEvery = 10 * time.Second

// Standing returns a check that a certificate that is valid now has stayed so.
// One that is not can be let in only by a pin. Call it before connecting.
func (c Caller) Standing() func() error {
	if len(c.Chain) == 0 || c.verify() != nil {
		return func() error { return nil }
	}
	return c.verify
}

// Connect returns a connection in Barge's own protocol. If qmgr does not accept
// who the caller is, the error's reason is NotAuthorised or BadCertificate.
func (c Caller) Connect(ctx context.Context) (net.Conn, wire.Welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := handoff.StandIn(ctx, c.Dir, home.QmgrHandoff, c.Note())
	if err != nil {
		return nil, wire.Welcome{}, Unreachable("the manager", err)
	}
	welcome, err := wire.AwaitWelcome(ctx, conn)
	if err == nil {
		return conn, welcome, nil
	}
	if _ = conn.Close(); wire.ReasonOf(err) == wire.Failed {
		err = Unreachable("the manager", err)
	}
	return nil, welcome, err
}

// Admin returns a connection for commands.
func (c Caller) Admin(ctx context.Context) (*admin.Conn, error) {
	conn, welcome, err := c.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return admin.NewConn(conn, welcome), nil
}

// Client returns a connection for messages, which mends itself like any other.
func (c Caller) Client(ctx context.Context) (*client.Conn, error) {
	return client.Dial(dial.WithConnector(ctx, c.Connect), "")
}

// Unreachable is the error for a caller that could not be passed on. It leaves
// out paths, which are no business of a caller's.
func Unreachable(manager string, cause error) error {
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		cause = errno
	}
	return wire.Errorf(wire.Unavailable, "%s cannot take the connection just now: %v: try again", manager, cause)
}
