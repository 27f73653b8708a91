package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// app holds the flags that every command takes, and finds the manager.
type app struct {
	dirFlag, managerFlag string
	timeout              time.Duration
	json                 bool
	running              bool // the command line has been accepted
}

// dir returns the chosen manager's directory, which need not exist.
func (a *app) dir() (home.Dir, error) {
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
	return cmp.Or(dir, home.Named(config.DefaultManagerName)), nil
}

// patience returns a context for one exchange with the manager.
func (a *app) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), a.timeout, a.errTimeout())
}

func (a *app) errTimeout() error {
	return wire.Errorf(wire.Unavailable, "the manager has not answered in %s: see `barge status`, or allow longer with --timeout", a.timeout)
}

func (a *app) dial() (*client.Conn, error) {
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	ctx, cancel := a.patience()
	defer cancel()
	return client.Dial(ctx, string(dir))
}

func (a *app) connect(ctx context.Context, socket home.Socket) (*admin.Conn, error) {
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	conn, welcome, err := dir.Connect(ctx, socket, wire.Hello{})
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

// change sends a command that changes something, waits for the processes to
// follow, and reports.
func (a *app) change(request admin.Request) error {
	result, err := askOne[admin.Changed](a, home.ClientSocket, request)
	if err != nil {
		return err
	}
	if result.Revision != 0 {
		supervision, err := askOne[admin.Supervision](a, home.SupervisorSocket, admin.Request{Verb: admin.Processes, Revision: result.Revision})
		if err != nil {
			result.Warnings = append(result.Warnings, fmt.Sprintf("the change is made, but its processes may not have started: %v", err))
		}
		result.Warnings = append(result.Warnings, processTroubles(supervision.Processes)...)
	}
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
