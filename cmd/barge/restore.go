package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/cmd/barge/archive"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

func (a *app) restoreCommand() *cobra.Command {
	var replace bool
	command := a.command("restore FILE", "Make a stopped or new manager from a backup", func(args []string) error {
		report, dir, err := a.restore(args[0], replace)
		if err != nil {
			return fmt.Errorf("cannot restore %s: %w", args[0], err)
		}
		report.Warnings = append(report.Warnings, "users, grants and sites are as they were then: revoke again any that have been revoked since")
		if report.Replaced != "" {
			report.Warnings = append(report.Warnings, fmt.Sprintf("the earlier store is in %s: remove it when you no longer need it", report.Replaced))
		}
		return a.printStoreReport(report, false, fmt.Sprintf("restored %s in %s as it was at %s, with %s", report.Manager, dir,
			report.Time.Format(time.RFC3339), admin.Messages(report.Messages)))
	})
	command.Long = command.Short + `.
It deletes and overwrites nothing, and the store takes its place last, and whole. - is standard input.`
	command.Flags().BoolVar(&replace, "replace", false, "set aside the store that is there")
	return command
}

func (a *app) restore(path string, replace bool) (report *storeReport, dir home.Dir, err error) {
	in := os.Stdin
	if path != "-" {
		if in, err = os.Open(path); err != nil {
			return nil, "", errors.Unwrap(err)
		}
		defer func() { _ = in.Close() }()
	}
	backup, err := archive.NewReader(in)
	if err != nil {
		return nil, "", err
	}
	if dir, err = a.dirOr(backup.Manager); err != nil {
		return nil, "", err
	}
	_, absent := os.Stat(string(dir))
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, "", err
	}
	report = newStoreReport()
	var unpacking errgroup.Group
	begin := sync.OnceFunc(func() {
		unpacking.Go(func() error {
			defer func() { _ = ours.Close() }()
			return backup.Unpack(ours, func(files []archive.File) (err error) {
				report.Warnings, err = placeFiles(dir, files)
				return err
			})
		})
	})
	request := admin.Request{Verb: admin.Restore, Name: backup.Manager, Replace: replace, BackupTime: backup.Time}
	err = runOffline(context.Background(), dir, request, theirs, func(item admin.Copied) { begin(); report.add(item) })
	_ = theirs.Close()
	if cause := unpacking.Wait(); cause != nil && !errors.Is(cause, syscall.EPIPE) {
		err = cause
	}
	if err != nil && absent != nil {
		dir.Unprepare()
	}
	return report, dir, err
}

// gatherFiles reads the files that make the manager what it is, besides its store:
// barge.toml, those that it or the definitions name, and all in keys/.
func gatherFiles(dir home.Dir, named []string) (files []archive.File, warnings []string, err error) {
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return nil, nil, fmt.Errorf("%w: run this as root or as the directory's owner", err)
	}
	defer func() { _ = root.Close() }()
	paths, warnings := append([]string{dir.Config()}, named...), []string{}
	if file, err := config.ReadFile(dir.Config(), config.TOML); err == nil {
		paths = append(paths, file.Paths(dir)...)
	} else if !errors.Is(err, fs.ErrNotExist) {
		warnings = append(warnings, "barge.toml has mistakes, so the files that it names are left out: see `barge check`")
	}
	keys, _ := os.ReadDir(filepath.Dir(dir.OwnKey())) // it may have none
	for _, key := range keys {
		paths = append(paths, filepath.Join(filepath.Dir(dir.OwnKey()), key.Name()))
	}
	slices.Sort(paths)
	room := int64(archive.MaxFiles / 2)
	for _, path := range slices.Compact(paths) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		name, _ := filepath.Rel(string(dir), path)
		info, err := root.Stat(name)
		if err != nil || !info.Mode().IsRegular() || info.Size() > room {
			warnings = append(warnings, path+" is not an ordinary file within the manager's directory, and is left out: keep a copy of it yourself")
			continue
		}
		content, err := root.ReadFile(name)
		if err != nil {
			return nil, nil, err
		}
		files, room = append(files, archive.File{Path: name, Content: content}), room-info.Size()
	}
	return files, warnings, nil
}

// placeFiles gives them to the directory's owner. One that is there already stays, with ours beside it.
func placeFiles(dir home.Dir, files []archive.File) (warnings []string, err error) {
	root, err := os.OpenRoot(string(dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	warnings = []string{}
	for _, file := range files {
		name := file.Path
		if there, err := root.ReadFile(name); err == nil && bytes.Equal(there, file.Content) {
			continue
		} else if _, err := root.Lstat(name); err == nil {
			name += ".restored"
			warnings = append(warnings, fmt.Sprintf("%s differs from the backup's, and stays: the backup's is in %s", filepath.Join(string(dir), file.Path), name))
		}
		if err := placeFile(root, name, file.Content); err != nil {
			return nil, fmt.Errorf("cannot put %s in place: %w: move what is in its way", file.Path, err)
		}
	}
	return warnings, nil
}

func placeFile(root *os.Root, name string, content []byte) error {
	info, err := root.Stat(".")
	if err == nil {
		err = root.MkdirAll(filepath.Dir(name), 0o700)
	}
	if err != nil {
		return err
	}
	_ = root.Remove(name) // an earlier .restored, if anything
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Close())
	for owner := info.Sys().(*syscall.Stat_t); name != "." && err == nil; name = filepath.Dir(name) {
		if os.Geteuid() == 0 {
			err = root.Lchown(name, int(owner.Uid), int(owner.Gid))
		}
		err = errors.Join(err, home.SyncDir(filepath.Join(root.Name(), filepath.Dir(name))))
	}
	return err
}
