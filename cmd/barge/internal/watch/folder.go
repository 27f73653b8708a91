package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

const (
	claimsFolder = ".barge-watch"
	sentFolder   = ".sent"
	// private keeps a file from a closed subfolder as hidden as it was.
	private = 0o700
)

// A folder is the watched one, locked, with those that its files move to.
type folder struct {
	top      *tree.Dir
	claims   *tree.Dir
	lock     *os.File
	sent     *tree.Dir // or nil, to delete them
	sentInfo fs.FileInfo
}

func openFolder(o Options) (*folder, error) {
	top, err := tree.Open(o.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot watch %s: %w: name a folder that you may read", o.Dir, cause(err))
	}
	f := &folder{top: top}
	err = f.lockClaims()
	if err == nil && !o.Delete {
		err = f.openSent(o.MoveTo)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// cause leaves out the path, for a message that has it already.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func (f *folder) lockClaims() (err error) {
	f.claims, err = f.top.Make(claimsFolder, private)
	if err != nil {
		return fmt.Errorf("cannot use %s: %w: let this user write there", f.show(claimsFolder), cause(err))
	}
	f.lock, err = f.claims.Lock()
	if errors.Is(err, tree.ErrLocked) {
		return fmt.Errorf("another barge put is watching %s: stop it, or watch another folder", f.top.Name())
	}
	return err
}

func (f *folder) openSent(moveTo string) (err error) {
	if moveTo == "" {
		f.sent, err = f.top.Make(sentFolder, private)
	} else {
		f.sent, err = f.openMoveTo(moveTo)
	}
	if err != nil {
		return err
	}
	if !f.claims.CanMoveTo(f.sent) {
		return exit.Usagef("cannot move files from %s to %s: %v", f.top.Name(), f.sent.Name(), tree.ErrOtherMount)
	}
	f.sentInfo, err = f.sent.Info()
	return err
}

func (f *folder) openMoveTo(name string) (*tree.Dir, error) {
	if err := os.MkdirAll(name, 0o777); err != nil {
		return nil, fmt.Errorf("cannot make the folder for --move-to: %w", err)
	}
	outer, outerErr := realPath(name)
	inner, innerErr := realPath(f.top.Name())
	if err := errors.Join(outerErr, innerErr); err != nil {
		return nil, err
	}
	way, err := filepath.Rel(outer, inner)
	if err == nil && filepath.IsLocal(way) {
		return nil, exit.Usagef("--move-to %s is or holds the watched folder, so files could be sent again: "+
			"name another", name)
	}
	return tree.Open(name)
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// checkInPlace fails if the folders that are open no longer have their names. We would watch in vain, and unlocked.
func (f *folder) checkInPlace() error {
	for _, dir := range []*tree.Dir{f.top, f.claims, f.sent} {
		if dir == nil {
			continue
		}
		open, openErr := dir.Info()
		named, namedErr := os.Stat(dir.Name())
		if openErr != nil || namedErr != nil || !os.SameFile(open, named) {
			return fmt.Errorf("%s has been removed or replaced: start the command again", dir.Name())
		}
	}
	return nil
}

// show returns the name by which the user knows a path within the folder.
func (f *folder) show(name string) string { return filepath.Join(f.top.Name(), name) }

func (f *folder) close() {
	if f.lock != nil {
		_ = f.lock.Close()
	}
	for _, dir := range []*tree.Dir{f.top, f.claims, f.sent} {
		if dir != nil {
			dir.Close()
		}
	}
}
