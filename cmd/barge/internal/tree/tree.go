// Package tree moves files about in a folder that other programs use too. It goes down one folder
// at a time and follows no link, so no name leads out of the folder, or into another part of it.
package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// A Dir is an open folder.
type Dir struct {
	*os.Root
	self *os.File // for what a Root cannot do: sync, and rename into another
}

// Open opens the folder that the user has named, which may be a link.
func Open(name string) (*Dir, error) { return fromRoot(os.OpenRoot(name)) }

func fromRoot(root *os.Root, err error) (*Dir, error) {
	if err != nil {
		return nil, err
	}
	self, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &Dir{root, self}, nil
}

// Close closes the folder, which has nothing to write.
func (d *Dir) Close() {
	_ = d.self.Close()
	_ = d.Root.Close()
}

// Sync makes the names in the folder durable.
func (d *Dir) Sync() error { return d.self.Sync() }

// Info describes the folder itself.
func (d *Dir) Info() (fs.FileInfo, error) { return d.self.Stat() }

// Has reports whether anything has that name, even a broken link.
func (d *Dir) Has(name string) (bool, error) {
	_, err := d.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

var errNotFolder = errors.New("is a file or a link, and not a folder")

// Enter opens a folder that is directly in d.
func (d *Dir) Enter(name string) (*Dir, error) {
	named, err := d.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !named.IsDir() {
		return nil, fmt.Errorf("%s %w", path.Join(d.Name(), name), errNotFolder)
	}
	inner, err := fromRoot(d.OpenRoot(name))
	if err != nil {
		return nil, err
	}
	opened, err := inner.Info()
	if err != nil || !os.SameFile(named, opened) {
		inner.Close()
		return nil, fmt.Errorf("%s was replaced while it was being opened", inner.Name())
	}
	return inner, nil
}

// Make is Enter for a folder that may have to be made first.
func (d *Dir) Make(name string, mode fs.FileMode) (*Dir, error) {
	inner, err := d.Enter(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return inner, err
	}
	if err := d.Mkdir(name, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := d.Sync(); err != nil {
		return nil, err
	}
	return d.Enter(name)
}

// EnterAll opens the folder at a relative path, which may be ".".
func (d *Dir) EnterAll(folder string) (*Dir, error) { return d.descend(folder, (*Dir).Enter) }

// maxObstacles is how many files and links may stand where one folder is wanted.
const maxObstacles = 1000

// MakeAll is EnterAll for folders that may have to be made first. Where a file or a link has a folder's name,
// the folder takes a numbered one. It returns the path that it took.
func (d *Dir) MakeAll(folder string) (inner *Dir, taken string, err error) {
	inner, err = d.descend(folder, func(outer *Dir, name string) (*Dir, error) {
		for n := 1; ; n++ {
			made, err := outer.Make(Numbered(name, n), 0o777)
			if !errors.Is(err, errNotFolder) || n == maxObstacles {
				taken = path.Join(taken, Numbered(name, n))
				return made, err
			}
		}
	})
	return inner, taken, err
}

func (d *Dir) descend(folder string, step func(*Dir, string) (*Dir, error)) (*Dir, error) {
	at := d
	for name := range strings.SplitSeq(folder, "/") {
		inner, err := step(at, name)
		if at != d {
			at.Close()
		}
		if err != nil {
			return nil, err
		}
		at = inner
	}
	return at, nil
}

// Move renames a file into another folder, or fails with fs.ErrExist. The caller syncs.
func (d *Dir) Move(name string, to *Dir, newName string) error {
	err := d.rename(name, to, newName, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) {
		return err
	}
	// A file system that lacks the flag, such as NFS. A link and an unlink would not be one step.
	taken, err := to.Has(newName)
	if err != nil {
		return err
	}
	if taken {
		return fs.ErrExist
	}
	return d.Replace(name, to, newName)
}

// Replace is Move for a file that may take the place of another.
func (d *Dir) Replace(name string, to *Dir, newName string) error {
	return d.rename(name, to, newName, 0)
}

// ErrOtherMount says that a file cannot be moved there in one step.
var ErrOtherMount = errors.New("the two folders are not on the same mount: put them on one")

// CanMoveTo reports whether files can be renamed from d into another folder.
func (d *Dir) CanMoveTo(to *Dir) bool {
	// The kernel compares the mounts before it refuses these names.
	return !errors.Is(d.Replace(".", to, "."), ErrOtherMount)
}

func (d *Dir) rename(name string, to *Dir, newName string, flags uint) error {
	if strings.ContainsRune(name+newName, '/') { // the kernel would follow that anywhere
		return fmt.Errorf("%q or %q is a path, and not a name", name, newName)
	}
	err := unix.Renameat2(int(d.self.Fd()), name, int(to.self.Fd()), newName, flags)
	if errors.Is(err, unix.EXDEV) {
		err = ErrOtherMount
	}
	if err != nil {
		return fmt.Errorf("cannot move %s to %s: %w", path.Join(d.Name(), name), to.Name(), err)
	}
	return nil
}

// ErrLocked says that someone else has a folder's lock.
var ErrLocked = errors.New("the folder is locked")

// Lock takes the lock of a folder of Barge's own, or fails with ErrLocked. Closing the file gives it up.
func (d *Dir) Lock() (*os.File, error) {
	file, err := d.OpenFile("lock", os.O_RDWR|os.O_CREATE, 0o666) // NFS locks only a file that is open to write
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, ErrLocked
	}
	return nil, fmt.Errorf("cannot lock %s: %w", file.Name(), err)
}
