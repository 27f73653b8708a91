package backup

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// readStore has qmgr send its store: the running qmgr for a backup, if there is one, and otherwise one run for the job.
func readStore(ctx context.Context, mgr *manager.Handle, dir home.Dir, verb admin.Verb, each func(admin.Copied)) error {
	request := admin.Request{Verb: verb}
	if verb != admin.Backup || !dir.Running() {
		return runOffline(ctx, dir, request, nil, each)
	}
	connecting, cancel := mgr.Context()
	defer cancel()
	conn, err := mgr.Connect(connecting, home.ClientSocket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	dog := mgr.Watchdog(0)
	err = dog.During(func(ctx context.Context) error {
		return admin.CallEach(ctx, conn, request, func(item admin.Copied) {
			dog.Pause() // our own output may be slow
			each(item)
			dog.Feed()
		})
	})
	if wire.ReasonOf(err) == wire.OutcomeUnknown {
		return wire.Errorf(wire.ConnectionBroken, "%v: no backup was made", err)
	}
	return err
}

// runOffline runs barge-qmgr to do one job on the data files. Its input may be nil.
func runOffline(ctx context.Context, dir home.Dir, job admin.Request, input *os.File, each func(admin.Copied)) error {
	program, err := manager.Program(admin.RoleQmgr)
	if err != nil {
		return err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(pair[0]), "qmgr")
	theirs := os.NewFile(uintptr(pair[1]), "caller")
	conn, err := net.FileConn(ours)
	if err := errors.Join(err, ours.Close()); err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	qmgr := exec.CommandContext(ctx, program, admin.OfflineFlag, string(dir))
	qmgr.Stderr = os.Stderr
	qmgr.ExtraFiles = []*os.File{theirs}
	if input != nil {
		qmgr.Stdin = input
	}
	if err := errors.Join(qmgr.Start(), theirs.Close()); err != nil {
		return err
	}
	err = admin.CallEach(ctx, admin.NewConn(conn, wire.Welcome{}), job, each)
	_ = conn.Close()
	_ = qmgr.Wait() // it has said how it went
	return err
}
