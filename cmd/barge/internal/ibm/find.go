package ibm

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/home"
)

const (
	// defaultLink, beside the managers' directories, leads to the default one.
	defaultLink = ".default"
	// patience is how long a manager may take to answer.
	patience = 30 * time.Second
)

// A local manager is one in a directory on this host.
type local struct {
	name   string
	dir    home.Dir
	byName bool // its directory is the one for its name
}

func (l local) handle() *manager.Handle {
	if l.byName {
		return &manager.Handle{Name: l.name, Timeout: patience}
	}
	return &manager.Handle{Path: string(l.dir), Timeout: patience}
}

func (l local) exists() bool {
	info, err := os.Stat(string(l.dir))
	return err == nil && info.IsDir()
}

// named returns the manager with a name, which need not exist.
func named(name string) (local, error) {
	if err := config.CheckName(name); err != nil {
		return local{}, errBadName.because("%v", err)
	}
	return local{name, home.Named(name), true}, nil
}

// findNamed is for the commands that must never fall back on a default.
func findNamed(name string) (local, error) {
	l, err := named(name)
	if err == nil && !l.exists() {
		err = errNoManager.because("there is no %s: `dspmq` lists the managers, and `crtmqm` makes one", l.dir)
	}
	return l, err
}

// find takes a blank name for BARGE_DIR, or else for the default manager, as the C library does.
func find(name string) (local, error) {
	name = strings.TrimSpace(name)
	path := os.Getenv("BARGE_DIR")
	if name != "" || path == "" {
		name = cmp.Or(name, defaultName())
		if name == "" {
			return local{}, errNoManager.because("there is no default manager: name one, or make one with `crtmqm -q`")
		}
		return findNamed(name)
	}
	dir := home.Dir(path)
	l := local{name: cmp.Or(dir.StoreRecord().Manager, filepath.Base(path)), dir: dir}
	if !l.exists() {
		return l, errNoManager.because("there is no directory %s: correct BARGE_DIR, or name a manager", path)
	}
	return l, nil
}

// nameOf returns the name of the manager that an entry in one of the usual places is for, or "".
func nameOf(entry string) string {
	name, err := url.PathUnescape(entry)
	if err != nil || config.CheckName(name) != nil || filepath.Base(string(home.Named(name))) != entry {
		return ""
	}
	return name
}

// allManagers lists those in the usual places, by name.
func allManagers() (all []local) {
	var names []string
	for _, root := range home.Roots() {
		entries, _ := os.ReadDir(root) // a place that is absent or closed to us holds none
		for _, entry := range entries {
			names = append(names, nameOf(entry.Name()))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if l, err := findNamed(name); err == nil {
			all = append(all, l)
		}
	}
	return all
}

// defaultName returns "" if there is no default manager.
func defaultName() string {
	for _, root := range home.Roots() {
		link := filepath.Join(root, defaultLink)
		target, err := os.Readlink(link)
		if _, gone := os.Stat(link); err == nil && gone == nil {
			return nameOf(filepath.Base(target))
		}
	}
	return ""
}

func (l local) defaultLink() string { return filepath.Join(filepath.Dir(string(l.dir)), defaultLink) }

// makeDefault replaces the link in one step, so that there is never none.
func (l local) makeDefault() error {
	draft := l.defaultLink() + "." + filepath.Base(string(l.dir))
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Symlink(filepath.Base(string(l.dir)), draft); err != nil {
		return err
	}
	if err := os.Rename(draft, l.defaultLink()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return home.SyncDir(filepath.Dir(draft))
}

// dropDefault removes the link if it leads to l, so that a later manager of that name is not the default.
func (l local) dropDefault() error {
	target, _ := os.Readlink(l.defaultLink()) // with no link there is nothing to do
	if filepath.Base(target) != filepath.Base(string(l.dir)) {
		return nil
	}
	return os.Remove(l.defaultLink())
}
