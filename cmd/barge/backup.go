package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bargemq/barge/cmd/barge/archive"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

// A storeReport is what backup, salvage, verify and restore have found.
type storeReport struct {
	admin.Contents
	Losses   []admin.Loss `json:"losses"`
	Warnings []string     `json:"warnings"`
}

func newStoreReport() *storeReport { return &storeReport{Losses: []admin.Loss{}, Warnings: []string{}} }

func (r *storeReport) add(item admin.Copied) {
	if item.Loss != nil {
		r.Losses = append(r.Losses, *item.Loss)
	} else if item.Contents != nil {
		r.Contents = *item.Contents
	}
}

// printStoreReport lists the losses as data, unless the archive has taken standard output.
func (a *app) printStoreReport(r *storeReport, outputTaken bool, summary string) (err error) {
	if a.json {
		err = printJSON(r)
	} else {
		for _, loss := range r.Losses {
			if outputTaken {
				note("%s", loss)
			} else if _, err = fmt.Println(inert(loss.String())); err != nil {
				return err
			}
		}
		for _, warning := range r.Warnings {
			note("warning: %s", warning)
		}
		note("%s", summary)
	}
	if err == nil && len(r.Losses) > 0 {
		return exitError{status: exitAttention}
	}
	return err
}

func (a *app) backupCommand() *cobra.Command {
	command := a.command("backup FILE", "Copy a manager's messages, definitions and keys as they are at one moment", func(args []string) error {
		report, err := a.archive(admin.Backup, args[0])
		if err != nil {
			return err
		}
		return a.printStoreReport(report, args[0] == "-", fmt.Sprintf("backed up %s, with %s", report.Manager, admin.Messages(report.Messages)))
	})
	command.Long = command.Short + `.
The manager may be running or stopped. FILE is replaced only by a whole backup; - is standard output.`
	return command
}

func (a *app) salvageCommand() *cobra.Command {
	command := a.command("salvage FILE", "Make a backup of what can be read in a damaged store, and list what cannot", func(args []string) error {
		report, err := a.archive(admin.Salvage, args[0])
		if err != nil {
			return err
		}
		if report.Unplaced > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the queues named SALVAGED.* hold %s whose own queue is not known: "+
				"some may have been delivered already, or never committed", admin.Messages(report.Unplaced)))
		}
		return a.printStoreReport(report, args[0] == "-", fmt.Sprintf("salvaged %s: put them to use with `barge restore --replace %s`", admin.Messages(report.Messages), args[0]))
	})
	command.Long = command.Short + `.
The manager must be stopped, and its files are not changed. It exits 6 if anything was lost.`
	return command
}

func (a *app) verifyCommand() *cobra.Command {
	command := a.command("verify", "Check the data files of a stopped manager", func([]string) error {
		dir, err := a.dir()
		if err != nil {
			return err
		}
		report := newStoreReport()
		if err := runOffline(context.Background(), dir, admin.Request{Verb: admin.Verify}, nil, report.add); err != nil {
			return err
		}
		summary := fmt.Sprintf("the store of %s is sound, and holds %s", report.Manager, admin.Messages(report.Messages))
		if len(report.Losses) > 0 {
			summary = "the store is damaged: copy what can be read with `barge salvage FILE`, or use `barge restore`"
		}
		return a.printStoreReport(report, false, summary)
	})
	command.Long = command.Short + `.
It reads every message, and changes nothing. It exits 6 if it finds damage.`
	return command
}

// archive writes what a Backup or a Salvage sends.
func (a *app) archive(verb admin.Verb, path string) (*storeReport, error) {
	dir, err := a.dir()
	if err != nil {
		return nil, err
	}
	if path == "-" && (a.json || term.IsTerminal(int(os.Stdout.Fd()))) {
		return nil, usageErrorf("a backup needs standard output to itself, and not on a terminal: name a file")
	}
	if err := checkReplaceable(dir, verb, path); err != nil {
		return nil, err
	}
	report := newStoreReport()
	interrupted, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(interrupted, stop) // a second signal ends even a write that is stuck
	return report, writeWhole(path, func(out io.Writer) error {
		ctx, fail := context.WithCancelCause(interrupted)
		defer fail(nil)
		var w *archive.Writer
		err := a.readStore(ctx, dir, verb, func(item admin.Copied) {
			var err error
			if report.add(item); item.Contents != nil && w == nil {
				var files []archive.File
				if files, report.Warnings, err = gatherFiles(dir, item.Paths); err == nil {
					w, err = archive.NewWriter(out, report.Manager, report.Time, files)
				}
			} else if item.Piece != nil && ctx.Err() == nil {
				_, err = w.Write(item.Piece)
			}
			if err != nil {
				fail(err)
			}
		})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
		return w.Close()
	})
}

// checkReplaceable lets only a backup replace a file, and only an earlier backup.
func checkReplaceable(dir home.Dir, verb admin.Verb, path string) error {
	if path == "-" {
		return nil
	}
	place, _ := os.Stat(filepath.Dir(path))
	if data, _ := os.Stat(dir.Data()); place != nil && data != nil && os.SameFile(place, data) {
		return usageErrorf("%s is for the store alone: name a file elsewhere", dir.Data())
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // writeWhole deals with the rest
	}
	if verb == admin.Salvage {
		return usageErrorf("%s exists, and salvage makes a new file: choose another name", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if _, err := archive.NewReader(f); err != nil {
		return usageErrorf("%s exists, and is not a backup: choose another name, or remove it", path)
	}
	return nil
}

func (a *app) readStore(ctx context.Context, dir home.Dir, verb admin.Verb, each func(admin.Copied)) error {
	request := admin.Request{Verb: verb}
	if verb != admin.Backup || !dir.Running() {
		return runOffline(ctx, dir, request, nil, each)
	}
	patience, cancel := a.patience()
	defer cancel()
	conn, err := a.connect(patience, home.ClientSocket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	dog := a.watchdog(0)
	err = dog.during(func(ctx context.Context) error {
		return admin.CallEach(ctx, conn, request, func(item admin.Copied) {
			dog.timer.Stop() // our own output may be slow
			each(item)
			dog.feed()
		})
	})
	if wire.ReasonOf(err) == wire.OutcomeUnknown {
		return wire.Errorf(wire.ConnectionBroken, "%v: no backup was made", err)
	}
	return err
}

// runOffline has barge-qmgr, which alone opens the data files, do one job on them.
func runOffline(ctx context.Context, dir home.Dir, request admin.Request, input *os.File, each func(admin.Copied)) error {
	program, err := besideUs(admin.RoleQmgr)
	if err != nil {
		return err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "qmgr"), os.NewFile(uintptr(pair[1]), "caller")
	conn, err := net.FileConn(ours)
	if err := errors.Join(err, ours.Close()); err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	qmgr := exec.CommandContext(ctx, program, admin.OfflineFlag, string(dir))
	if qmgr.Stderr, qmgr.ExtraFiles = os.Stderr, []*os.File{theirs}; input != nil {
		qmgr.Stdin = input
	}
	if err := errors.Join(qmgr.Start(), theirs.Close()); err != nil {
		return err
	}
	err = admin.CallEach(ctx, admin.NewConn(conn, wire.Welcome{}), request, each)
	_, _ = conn.Close(), qmgr.Wait() // it has said how it went
	return err
}

// writeWhole has path hold all that write writes, synced, or else stay as it was.
func writeWhole(path string, write func(io.Writer) error) (err error) {
	if path == "-" {
		return write(os.Stdout)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); path == "" || err == nil && !info.Mode().IsRegular() {
		return usageErrorf("%q is not an ordinary file: name one, or write to standard output with -", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".barge-backup-")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w: name a file elsewhere", filepath.Dir(path), pathErr.Err)
	}
	defer func() { _, _ = f.Close(), os.Remove(f.Name()) }()
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return err
	}
	return home.SyncDir(filepath.Dir(path))
}
