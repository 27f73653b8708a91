package lifecycle

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// socketWait is long enough for a supervisor to make its socket, or to make it again.
const socketWait = 5 * time.Second

// Stop stops a manager, and returns once it has stopped. With now, it does not wait for clients to finish.
func Stop(mgr *manager.Handle, now bool) error {
	whole, err := StopQuietly(mgr, now)
	switch {
	case err != nil:
		return err
	case whole:
		display.Notef("the manager has stopped")
	default:
		display.Notef("the manager is stopping")
	}
	return nil
}

// StopQuietly is Stop, and prints nothing. whole is false if it was qmgr that answered, which ends a little
// before the rest.
func StopQuietly(mgr *manager.Handle, now bool) (whole bool, err error) {
	ctx, cancel := mgr.Context()
	defer cancel()
	conn, err := connectToStop(ctx, mgr)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	if _, err := admin.Call[struct{}](ctx, conn, admin.Request{Verb: admin.Stop, Now: now}); err != nil {
		return false, err
	}
	deadline, _ := ctx.Deadline()
	_ = conn.SetReadDeadline(deadline)
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		return false, wire.Errorf(wire.OutcomeUnknown,
			"the manager is still stopping after %s: watch `barge status`, or use `barge stop --now`", mgr.Timeout)
	}
	return conn.Manager == "", nil
}

// connectToStop does not take a missing socket for a manager that has stopped.
func connectToStop(ctx context.Context, mgr *manager.Handle) (*admin.Conn, error) {
	deadline := time.Now().Add(socketWait)
	for {
		conn, err := mgr.Connect(ctx, home.SupervisorSocket)
		if err == nil {
			return conn, nil
		}
		dir, dirErr := mgr.Dir()
		if dirErr != nil || ctx.Err() != nil {
			return nil, err
		}
		lockErr := clearLeftovers(dir)
		if !home.IsLocked(lockErr) {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, wire.Errorf(wire.Unavailable, "the manager in %s cannot be reached, yet %v: "+
				"see `barge logs`, or send SIGTERM to its supervisor", dir, lockErr)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// clearLeftovers removes the control queue of a manager that was killed outright. It fails if it cannot lock dir.
func clearLeftovers(dir home.Dir) error {
	lock, err := dir.TryLockDir()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	key, err := control.KeyOf(dir)
	if err == nil {
		control.RemoveLeftover(key)
	}
	return nil
}
