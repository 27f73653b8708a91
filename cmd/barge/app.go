package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/dial"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// app holds the flags that every command takes, and finds the manager.
type app struct {
	dirFlag, managerFlag string
	remote               serverOptions
	reached              func() (dial.Target, error)
	timeout              time.Duration
	json                 bool
	running              bool // the command line has been accepted
}

// dir returns the chosen manager's directory, which need not exist.
func (a *app) dir() (home.Dir, error) { return a.dirOr(config.DefaultManagerName) }

// dirOr is dir, given the name for a first manager.
func (a *app) dirOr(name string) (home.Dir, error) {
	if a.server() != "" {
		return "", usageErrorf("this command works only at the manager's own host: leave out --server, or unset BARGE_SERVER")
	}
	if a.managerFlag != "" {
		if err := config.CheckName(a.managerFlag); err != nil {
			return "", usageErrorf("-m: %v", err)
		}
		return home.Named(a.managerFlag), nil
	}
	if path := cmp.Or(a.dirFlag, os.Getenv("BARGE_DIR")); path != "" {
		absolute, err := filepath.Abs(path)
		return home.Dir(absolute), err
	}
	dir, err := home.Only()
	if err != nil {
		return "", usageErrorf("%v", err)
	}
	return cmp.Or(dir, home.Named(cmp.Or(name, config.DefaultManagerName))), nil
}

// patience returns a context for one exchange with the manager.
func (a *app) patience() (context.Context, context.CancelFunc) {
	_, _ = a.target() // typing a password takes none of it; connecting meets any error again
	return context.WithTimeoutCause(context.Background(), a.timeout, a.errTimeout())
}

func (a *app) errTimeout() error {
	return wire.Errorf(wire.Unavailable, "the manager has not answered in %s: see `barge status`, or allow longer with --timeout", a.timeout)
}

func (a *app) dial() (*client.Conn, error) {
	t, err := a.target()
	if err != nil {
		return nil, err
	}
	ctx, cancel := a.patience()
	defer cancel()
	return client.Dial(ctx, t.Where, client.WithPassword(t.Password), client.WithTLS(t.TLS))
}

// connect goes through qmgr to a supervisor whose own socket is out of reach.
func (a *app) connect(ctx context.Context, socket home.Socket) (*admin.Conn, error) {
	t, err := a.target()
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	var welcome wire.Welcome
	direct := socket == home.SupervisorSocket && a.server() == ""
	if direct {
		conn, welcome, err = home.Dir(t.Where).Connect(ctx, socket, wire.Hello{})
	}
	if !direct || wire.ReasonOf(err) == wire.NotAuthorised {
		conn, welcome, err = t.Connect(ctx)
	}
	if err != nil {
		return nil, err
	}
	return admin.NewConn(conn, welcome), nil
}

// ask sends one command to qmgr or to the supervisor.
func ask[T any](a *app, socket home.Socket, request admin.Request) ([]T, error) {
	return exchange(a, socket, request, admin.Call[T])
}

func askOne[T any](a *app, socket home.Socket, request admin.Request) (T, error) {
	return exchange(a, socket, request, admin.CallOne[T])
}

func exchange[T any](a *app, socket home.Socket, request admin.Request, call func(context.Context, *admin.Conn, admin.Request) (T, error)) (result T, err error) {
	ctx, cancel := a.patience()
	defer cancel()
	conn, err := a.connect(ctx, socket)
	if err != nil {
		return result, err
	}
	defer func() { _ = conn.Close() }()
	return call(ctx, conn, request)
}

// change sends a command that changes something, and reports.
func (a *app) change(request admin.Request) error {
	result, err := a.makeChange(request)
	if err != nil {
		return err
	}
	return a.report(result)
}

func (a *app) makeChange(request admin.Request) (admin.Changed, error) {
	result, err := askOne[admin.Changed](a, home.ClientSocket, request)
	if err != nil {
		return result, err
	}
	return a.awaitProcesses(result), nil
}

// awaitProcesses waits for them to follow a change. A caller who may not see them has changed none.
func (a *app) awaitProcesses(result admin.Changed) admin.Changed {
	if result.Revision == 0 {
		return result
	}
	supervision, err := askOne[admin.Supervision](a, home.SupervisorSocket, admin.Request{Verb: admin.Processes, Revision: result.Revision})
	if err != nil && wire.ReasonOf(err) != wire.NotAuthorised {
		result.Warnings = append(result.Warnings, fmt.Sprintf("the change is made, but its processes may not have started: %v", err))
	}
	result.Warnings = append(result.Warnings, admin.ProcessTroubles(supervision.Processes)...)
	return result
}

func (a *app) report(result admin.Changed) error {
	if a.json {
		return printJSON(result)
	}
	for _, line := range result.Changes {
		note("%s", line)
	}
	if len(result.Changes) == 0 {
		note("nothing changed")
	}
	for _, warning := range result.Warnings {
		note("warning: %s", warning)
	}
	return nil
}
