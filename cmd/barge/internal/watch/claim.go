package watch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

const (
	// maxClaims bounds those that are kept. Each takes a crash or a lost manager, and then a refusal.
	maxClaims = 1000
	// storedSuffix marks a claim whose file could not be moved away, so that it needs its key no more.
	storedSuffix = ".stored"
)

// A claim is a file that has been taken out of sight to be sent.
type claim struct {
	id      string // which names its folder, and sorts by age
	path    string // that it had
	stamp   stamp
	inDoubt bool // some earlier put may have been stored
	stored  bool
	trouble trouble
}

// folder returns the path of the one that has the file, within claimsFolder.
func (c *claim) folder() string { return path.Join(c.id, path.Dir(c.path)) }

func (c *claim) name() string { return path.Base(c.path) }

func (f *folder) showClaimed(c *claim) string { return f.show(path.Join(claimsFolder, c.id, c.path)) }

// claim takes a file, if it is complete. It returns no claim if the file has stayed where it was.
func (f *folder) claim(name string, settled stamp) (*claim, error) {
	c := &claim{id: time.Now().UTC().Format("20060102T150405.000Z-") + rand.Text(), path: name, stamp: settled}
	from, err := f.top.EnterAll(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer from.Close()
	file, err := openComplete(from, c.name(), settled)
	if err != nil {
		return nil, cause(err)
	}
	// Its writer may not have synced it, and after a power cut what is left of it would pass for the whole.
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	to, _, err := f.claims.MakeAll(c.folder())
	if err == nil {
		defer to.Close()
		err = from.Move(c.name(), to, c.name())
	}
	if err != nil {
		f.removeFolders(c)
		return nil, fmt.Errorf("it cannot be moved out of its folder: %w", innermost(err))
	}
	// If a power cut undid the rename after the put, the file would be claimed again under another key.
	return c, errors.Join(to.Sync(), from.Sync())
}

// innermost leaves out the claim's id, so that each try at a file fails in the same words.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// earlierClaims returns those that an earlier run has left, and removes the empty ones.
func (f *folder) earlierClaims() ([]*claim, error) {
	var claims []*claim
	var folders []string
	err := fs.WalkDir(f.claims.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		id, within, isInClaim := strings.Cut(name, "/")
		switch {
		case entry.IsDir():
			folders = append(folders, name)
			return f.syncClaimFolder(name) // that run may have been killed before it did
		case isInClaim:
			stored := strings.HasSuffix(id, storedSuffix)
			claims = append(claims, &claim{id: id, path: within, inDoubt: true, stored: stored})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", f.claims.Name(), err)
	}
	for i := len(folders) - 1; i > 0; i-- {
		_ = f.claims.Remove(folders[i]) // which fails for one that is not empty
	}
	return claims, nil
}

func (f *folder) syncClaimFolder(name string) error {
	dir, err := f.claims.EnterAll(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// open opens a claim's file, if it is complete.
func (f *folder) open(c *claim) (*os.File, error) {
	dir, err := f.claims.EnterAll(c.folder())
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if c.inDoubt { // it must go as it now is, and its key will tell if that is not as it was
		info, err := dir.Lstat(c.name())
		if err != nil {
			return nil, err
		}
		c.stamp = stampOf(info)
	}
	return openComplete(dir, c.name(), c.stamp)
}

// finish moves away or deletes a file that has been stored.
func (f *folder) finish(c *claim) error {
	err := f.release(c, func(from *tree.Dir) error {
		if f.sent == nil {
			return from.Remove(c.name())
		}
		return moveUnder(f.sent, from, c)
	})
	if err == nil {
		return nil
	}
	if !strings.HasSuffix(c.id, storedSuffix) && f.claims.Rename(c.id, c.id+storedSuffix) == nil {
		err = errors.Join(err, f.claims.Sync())
	}
	return fmt.Errorf("%s has been sent, but cannot be put away: %w: mend that, and start the command again",
		f.show(c.path), err)
}

// giveBack returns a file that has not been stored to its place. It fails if another is there now.
func (f *folder) giveBack(c *claim) error {
	return f.release(c, func(from *tree.Dir) error {
		to, err := f.top.EnterAll(path.Dir(c.path))
		if err != nil {
			return err
		}
		defer to.Close()
		if err := from.Move(c.name(), to, c.name()); err != nil {
			return err
		}
		return to.Sync()
	})
}

// giveBackAsNew returns a file that has changed since it was stored, under a numbered name if need be.
func (f *folder) giveBackAsNew(c *claim) error {
	return f.release(c, func(from *tree.Dir) error { return moveUnder(f.top, from, c) })
}

// moveUnder moves a claim's file to its own path under top, or to a numbered name beside that.
func moveUnder(top, from *tree.Dir, c *claim) error {
	to, _, err := top.MakeAll(path.Dir(c.path))
	if err != nil {
		return err
	}
	defer to.Close()
	if _, err := from.MoveToFreeName(c.name(), to, c.name(), nil); err != nil {
		return err
	}
	return to.Sync()
}

// release ends a claim, once takeOut has taken the file out of its folder.
func (f *folder) release(c *claim, takeOut func(from *tree.Dir) error) error {
	from, err := f.claims.EnterAll(c.folder())
	if err != nil {
		return err
	}
	defer from.Close()
	if err := takeOut(from); err != nil {
		return err
	}
	if err := from.Sync(); err != nil { // or a power cut could bring the claim back, when its key has expired
		return err
	}
	f.removeFolders(c)
	return nil
}

// removeFolders ignores errors, since the next run removes empty folders too.
func (f *folder) removeFolders(c *claim) {
	for name := c.folder(); name != "."; name = path.Dir(name) {
		_ = f.claims.Remove(name)
	}
}
