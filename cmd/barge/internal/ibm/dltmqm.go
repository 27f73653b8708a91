package ibm

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/internal/roster"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

var dltmqmSyntax = syntax{usage: "dltmqm [-z] MANAGER", switches: "z", operands: 1}

// What a manager's directory holds, if it holds nothing of anyone else's.
const (
	ownFolders = "data keys logs run"
	ownFiles   = "barge.toml barge.sock store.id"
)

var errNotDeleted = failureWith(statusUnexpected, "Barge queue manager not deleted.")

// Dltmqm deletes a stopped manager, with its messages.
func Dltmqm(args []string) int { return finish(dltmqm(args)) }

func dltmqm(args []string) error {
	c, err := dltmqmSyntax.parse(args)
	if err != nil {
		return err
	}
	l, err := findNamed(c.operand(0))
	if err != nil {
		return err
	}
	if err := l.delete(); err != nil {
		return err
	}
	c.say("Barge queue manager '%s' deleted.", l.name)
	return nil
}

// delete removes all of the manager, or if it has any doubt, nothing.
func (l local) delete() error {
	path, err := filepath.EvalSymlinks(string(l.dir))
	if err != nil {
		return err
	}
	dir := home.Dir(path)
	if _, err := os.ReadDir(path); err != nil {
		return err
	}
	if dir.Running() {
		return errRunning.because("end it first, with `endmqm %s`", l.name)
	}
	if err := l.checkDeletable(dir); err != nil {
		return errNotDeleted.because("%v", err)
	}
	unlock, err := lockAll(dir)
	if home.IsLocked(err) {
		return errRunning.because("%v: wait for that to end", err)
	}
	if err != nil {
		return err
	}
	defer unlock()
	if key, err := control.KeyOf(dir); err == nil {
		control.RemoveLeftover(key) // of a manager that was killed
	}

	// The name goes first and in one step, so that a crash cannot leave half a manager to be started.
	doomed := filepath.Join(filepath.Dir(path), ".deleted-"+rand.Text())
	if err := os.Rename(path, doomed); err != nil {
		return err
	}
	err = errors.Join(home.SyncDir(filepath.Dir(path)), l.dropLink(), l.dropDefault())
	return errors.Join(err, os.RemoveAll(doomed))
}

// dropLink removes what led to a directory elsewhere.
func (l local) dropLink() error {
	info, _ := os.Lstat(string(l.dir)) // a directory has gone by now
	if info == nil || info.Mode().Type() != fs.ModeSymlink {
		return nil
	}
	return os.Remove(string(l.dir))
}

// lockAll keeps out a start, a restore, and a qmgr that has outlived its supervisor.
func lockAll(dir home.Dir) (unlock func(), err error) {
	if err := dir.Prepare(); err != nil {
		return nil, err
	}
	whole, err := dir.TryLockDir()
	if err != nil {
		return nil, err
	}
	data, err := home.TryLock(dir.DataLock())
	if err != nil {
		return nil, errors.Join(err, whole.Close())
	}
	return func() { _ = errors.Join(data.Close(), whole.Close()) }, nil
}

// checkDeletable is given where l.dir leads.
func (l local) checkDeletable(dir home.Dir) error {
	if _, installed := l.service(); installed {
		return fmt.Errorf("it is a service: run `barge service uninstall -m %s` first", l.name)
	}
	if roster.Present(dir) {
		return fmt.Errorf("%s is a replica: take it out of its group with `barge replica remove`, "+
			"and then remove the directory yourself", dir)
	}
	// A name, or a link, may lead to what is not this manager at all.
	switch recorded := dir.StoreRecord().Manager; {
	case recorded != "" && recorded != l.name:
		return fmt.Errorf("%s holds the manager %s: if you mean that one, remove the directory yourself", dir, recorded)
	case recorded == "" && !l.isUnused(dir):
		return fmt.Errorf("nothing says that %s is %s's: if you are sure, remove it yourself", dir, l.name)
	}
	return filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if filepath.Dir(path) == string(dir) && !isOwn(entry) {
			return fmt.Errorf("%s is not a file of Barge's own: move it away or remove it, and try again", path)
		}
		return checkNotMounted(path)
	})
}

// isUnused reports whether a directory has the manager's name, and has never had a store.
func (l local) isUnused(dir home.Dir) bool {
	stored, _ := os.ReadDir(dir.Data()) // the walk reports a folder that cannot be read
	holdsData := slices.ContainsFunc(stored, func(entry fs.DirEntry) bool { return entry.Name() != "lock" })
	return !holdsData && filepath.Base(string(dir)) == filepath.Base(string(l.dir))
}

// isOwn is false for a folder that has been replaced by a link, since deleting that would leave the messages.
func isOwn(entry fs.DirEntry) bool {
	if entry.IsDir() {
		return among(ownFolders, entry.Name())
	}
	return among(ownFiles, entry.Name())
}

func checkNotMounted(path string) error {
	var self, parent unix.Statx_t
	err := errors.Join(
		unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &self),
		unix.Statx(unix.AT_FDCWD, filepath.Dir(path), 0, unix.STATX_TYPE, &parent))
	if err != nil {
		return fmt.Errorf("cannot examine %s: %w", path, err)
	}
	// Only Linux 5.8 and later has the attribute. On an overlay, a file's device need not be its folder's.
	otherDisk := self.Dev_major != parent.Dev_major || self.Dev_minor != parent.Dev_minor
	if self.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || self.Mode&unix.S_IFMT == unix.S_IFDIR && otherDisk {
		return fmt.Errorf("something is mounted on %s: unmount it first", path)
	}
	return nil
}
