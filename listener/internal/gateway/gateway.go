// Package gateway is what every protocol needs of qmgr: credit, settlement, transactions,
// long bodies, reply queues and a budget of memory. It knows no protocol's frames.
//
// It has no rights and keeps no messages: qmgr checks all that a caller does. A protocol
// chooses its connection by what its callers must see when qmgr restarts.
//
//   - A [Session] pipelines the requests of a connected client, and ends with qmgr. The
//     protocol supplies a [Translator], which reads and writes the client's frames.
//   - A [Duplex] is the same for a protocol that has many conversations on a connection, and
//     answers each request apart. The protocol supplies a [Machine].
//   - A [Conn] serves a request that stands alone, and carries it through a restart.
//   - A [Serial] serves callers who cannot sign in. A restart fails only the request in hand.
package gateway

import (
	"context"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/caller"
)

// MaxCredentials is far above any user and password, and well within what qmgr takes.
const MaxCredentials = 2048

// A Gateway is one listener's way to qmgr. Its copies share everything.
type Gateway struct {
	// Life ends when the listener stops.
	Life     context.Context
	Child    *control.Child
	Refusals *control.Refusals
	// Uploads bounds the memory that bodies take on their way to qmgr.
	Uploads *wire.Budget
}

// New returns a Gateway with a budget of its own.
func New(life context.Context, child *control.Child, refusals *control.Refusals) Gateway {
	return Gateway{Life: life, Child: child, Refusals: refusals, Uploads: wire.NewBudget(string(child.Dir))}
}

// WithUploads returns a copy of g that draws on another budget.
func (g Gateway) WithUploads(budget *wire.Budget) Gateway {
	g.Uploads = budget
	return g
}

// Admin returns a connection for a caller's commands.
func (Gateway) Admin(ctx context.Context, who caller.Caller) (*admin.Conn, error) {
	return who.Admin(ctx)
}

// AwaitOwnAdmin returns a connection for the listener's own commands. It waits for a qmgr that is restarting.
func (g Gateway) AwaitOwnAdmin(ctx context.Context) (*admin.Conn, error) {
	conn, welcome, err := g.Child.ConnectToQmgr(ctx)
	if err != nil {
		return nil, err
	}
	return admin.NewConn(conn, welcome), nil
}

// OwnAdmin is AwaitOwnAdmin for the listener of that name, but tries only once.
func (g Gateway) OwnAdmin(ctx context.Context, listener string) (*admin.Conn, error) {
	hello := wire.Hello{Role: wire.RoleListener, Name: listener}
	conn, welcome, err := g.Child.Dir.Connect(ctx, home.ClientSocket, hello)
	if err != nil {
		return nil, caller.Unreachable("the manager", errNoQmgr)
	}
	return admin.NewConn(conn, welcome), nil
}

var errNoQmgr = wire.Errorf(wire.Unavailable, "qmgr is not answering")
