package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bargemq/barge/cmd/barge/archive"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/home"
)

// checkReplaceable lets only a backup replace a file, and only an earlier backup.
func checkReplaceable(dir home.Dir, verb admin.Verb, path string) error {
	if path == "-" {
		return nil
	}
	parent, _ := os.Stat(filepath.Dir(path))
	data, _ := os.Stat(dir.Data())
	if parent != nil && data != nil && os.SameFile(parent, data) {
		return exit.Usagef("%s is for the store alone: name a file elsewhere", dir.Data())
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // writeWhole deals with these
	}
	if verb == admin.Salvage {
		return exit.Usagef("%s exists, and salvage makes a new file: choose another name", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if _, err := archive.NewReader(f); err != nil {
		return exit.Usagef("%s exists, and is not a backup: choose another name, or remove it", path)
	}
	return nil
}

// writeWhole leaves at path all that write writes, synced, or else what was there before.
func writeWhole(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	target, err := filepath.EvalSymlinks(path)
	if err == nil {
		path = target
	}
	info, err := os.Stat(path)
	if path == "" || err == nil && !info.Mode().IsRegular() {
		return exit.Usagef("%q is not an ordinary file: name one, or write to standard output with -", path)
	}
	parent := filepath.Dir(path)
	f, err := os.CreateTemp(parent, ".barge-backup-")
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write in %s: %w: name a file elsewhere", parent, pathErr.Err)
	}
	defer func() {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}()
	if err := write(f); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return home.SyncDir(parent)
}
