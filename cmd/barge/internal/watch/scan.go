package watch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

const (
	// maxEntries bounds memory. Further files are found once some of these have gone.
	maxEntries  = 100_000
	namesAtOnce = 1024
)

// An entry is a file that has been seen, or a folder that cannot be read.
type entry struct {
	path    string
	stamp   stamp
	since   time.Time // when it was first seen with that stamp
	scan    int       // the last to see it
	trouble trouble
}

// A scanner reads the folder, since inotify misses what other machines write to a share.
// It times files by its own clock, since a file's time may be old, or from another machine's.
type scanner struct {
	folder  *folder
	settle  time.Duration
	entries map[string]*entry
	scans   int
	ready   []*entry
	wasFull bool
}

func newScanner(f *folder, settle time.Duration) *scanner {
	return &scanner{folder: f, settle: settle, entries: map[string]*entry{}}
}

// scan returns the files that have settled, oldest first.
func (s *scanner) scan() ([]*entry, error) {
	if err := s.folder.checkInPlace(); err != nil {
		return nil, err
	}
	s.scans++
	s.ready = nil
	if err := s.read(s.folder.top, "."); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", s.folder.top.Name(), err)
	}
	for name, e := range s.entries {
		if e.scan != s.scans {
			s.forget(name)
		}
	}
	slices.SortFunc(s.ready, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.stamp.changed.Nano(), b.stamp.changed.Nano()), cmp.Compare(a.path, b.path))
	})
	return s.ready, nil
}

func (s *scanner) read(dir *tree.Dir, at string) error {
	listing, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer func() { _ = listing.Close() }()
	for {
		names, err := listing.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if !isTemporary(name) && name != "lost+found" {
				s.look(dir, path.Join(at, name))
			}
		}
	}
}

func (s *scanner) look(dir *tree.Dir, name string) {
	info, err := dir.Lstat(path.Base(name))
	if err != nil {
		s.refuse(name, err)
		return
	}
	if err := filelabel.CheckPath(name); err != nil {
		s.refuse(name, fmt.Errorf("%w: rename it", err))
		return
	}
	switch {
	case info.IsDir():
		s.lookInto(dir, name, info)
	case info.Mode().IsRegular():
		e := s.see(name, stampOf(info))
		if e != nil && time.Since(e.since) >= s.settle && e.trouble.due() {
			s.ready = append(s.ready, e)
		}
	default:
		s.refuse(name, errNotRegular)
	}
}

func (s *scanner) lookInto(dir *tree.Dir, name string, info fs.FileInfo) {
	if os.SameFile(info, s.folder.sentInfo) {
		return
	}
	inner, err := dir.Enter(path.Base(name))
	if err == nil {
		err = s.read(inner, name)
		inner.Close()
	}
	if err != nil {
		s.refuse(name, err)
	}
}

func (s *scanner) refuse(name string, why error) {
	e := s.see(name, stamp{})
	if e != nil {
		e.trouble.note(s.folder.show(name), cause(why))
	}
}

// see returns a file's entry, or nil if there is no room for it.
func (s *scanner) see(name string, now stamp) *entry {
	e := s.entries[name]
	if e == nil && len(s.entries) >= maxEntries {
		if !s.wasFull {
			display.Warnf("%s has over %d files: the rest wait until some have gone", s.folder.top.Name(), maxEntries)
		}
		s.wasFull = true
		return nil
	}
	if e == nil || e.stamp != now {
		e = &entry{path: name, stamp: now, since: time.Now()}
		s.entries[name] = e
	}
	e.scan = s.scans
	return e
}

// forget has the next file of that name settle afresh, however like the last it is.
func (s *scanner) forget(name string) { delete(s.entries, name) }

// failures counts the entries that could not be sent.
func (s *scanner) failures() int {
	count := 0
	for _, e := range s.entries {
		if e.trouble.failed {
			count++
		}
	}
	return count
}
