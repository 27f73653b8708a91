package attachment

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/inbox"
	"github.com/bargemq/barge/cmd/barge/internal/watchdog"
	"github.com/bargemq/barge/ipc/wire"
)

// A Saver says what becomes of the attachments of the messages that are read.
type Saver struct {
	Dir       string   // where to save them, or "" to save none
	Only      []string // the names to save, if not all
	Overwrite bool     // one may replace a file
	Skip      bool     // a message may be taken though they are dropped

	// These are for package inbox, which saves with ByOrigin, and saves the files that a get takes from put --watch.
	ByOrigin   bool
	Taking     bool // the messages are not just browsed
	ForCommand bool // which needs the files to be there
}

// Prepare checks the fields, and makes the directory.
func (s *Saver) Prepare() error {
	switch {
	case s.Dir == "" && (len(s.Only) > 0 || s.Overwrite):
		return exit.Usagef("--attachment and --overwrite need --save-to DIR")
	case s.Dir == "" && s.ByOrigin:
		return exit.Usagef("--by-origin needs --save-to DIR")
	case s.Dir != "" && s.Skip:
		return exit.Usagef("give --save-to or --skip-attachments, not both")
	case s.Dir != "":
		return os.MkdirAll(s.Dir, 0o777)
	}
	return nil
}

// Accepts reports whether a message that has attachments may be taken off its queue.
func (s *Saver) Accepts() bool { return s.Dir != "" || s.Skip }

// Save returns once the wanted attachments are synced under their names.
// It returns their paths within Dir, or nil if those are sure to be their names.
func (s *Saver) Save(m *client.Message, dog *watchdog.Watchdog) ([]string, error) {
	if s.Dir == "" || len(m.Attachments) == 0 {
		return nil, nil
	}
	wanted := slices.DeleteFunc(slices.Clone(m.Attachments), func(a client.Attachment) bool {
		return len(s.Only) > 0 && !slices.Contains(s.Only, a.Name)
	})
	if len(wanted) == 0 {
		return nil, fmt.Errorf("none of its attachments has a name that --attachment gives, and one is %q: "+
			"use --skip-attachments to drop them all", m.Attachments[0].Name)
	}
	if s.ByOrigin || s.Taking && filelabel.IsOn(m) {
		in := inbox.Inbox{Dir: s.Dir, ByOrigin: s.ByOrigin, Overwrite: s.Overwrite, Refill: s.ForCommand}
		in.Fetch = func(a client.Attachment, to io.Writer) error { return fetch(a, to, dog) }
		return in.Save(m, wanted)
	}
	return nil, s.saveByName(wanted, dog)
}

func (s *Saver) saveByName(wanted []client.Attachment, dog *watchdog.Watchdog) error {
	dir, err := os.OpenRoot(s.Dir) // which no name can escape
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	missing, err := s.missing(dir, wanted)
	if err != nil {
		return err
	}
	for _, a := range missing {
		if err := s.saveOne(dir, a, dog); err != nil {
			return fmt.Errorf("cannot save %s in %s: %w", a.Name, s.Dir, err)
		}
	}
	self, err := dir.Open(".")
	if err != nil {
		return err
	}
	return syncAndClose(self)
}

// missing checks every name before any file is written, and returns the attachments that have yet to be saved.
func (s *Saver) missing(dir *os.Root, wanted []client.Attachment) ([]client.Attachment, error) {
	var missing []client.Attachment
	for _, a := range wanted {
		if err := wire.CheckAttachments([]wire.Attachment{{Name: a.Name}}); err != nil {
			return nil, err
		}
		info, err := dir.Lstat(a.Name)
		exists := err == nil
		if exists && info.Mode().IsRegular() && info.Size() == a.Size && isSaved(dir, a) {
			continue // by a try that was cut short
		}
		if exists && !s.Overwrite {
			return nil, s.errExists(a.Name)
		}
		missing = append(missing, a)
	}
	return missing, nil
}

func (s *Saver) errExists(name string) error {
	return fmt.Errorf("%s has another %s already: move that, choose another directory, or add --overwrite", s.Dir, name)
}

// isSaved reports whether a's file is there already, and synced.
func isSaved(dir *os.Root, a client.Attachment) bool {
	file, err := dir.Open(a.Name)
	if err != nil {
		return false
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	err = errors.Join(err, syncAndClose(file))
	return err == nil && bytes.Equal(sum.Sum(nil), a.SHA256[:])
}

func syncAndClose(file *os.File) error { return errors.Join(file.Sync(), file.Close()) }

// saveOne gives the file its name only when it is whole.
func (s *Saver) saveOne(dir *os.Root, a client.Attachment, dog *watchdog.Watchdog) error {
	partial := ".barge-" + rand.Text()
	file, err := dir.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() {
		_ = file.Close()
		_ = dir.Remove(partial)
	}()
	if err := fetch(a, file, dog); err != nil {
		return err
	}
	if err := syncAndClose(file); err != nil {
		return err
	}
	if s.Overwrite {
		return dir.Rename(partial, a.Name)
	}
	err = nameUnlessTaken(dir, partial, a.Name)
	if errors.Is(err, fs.ErrExist) {
		return s.errExists(a.Name)
	}
	return err
}

func fetch(a client.Attachment, to io.Writer, dog *watchdog.Watchdog) error {
	return dog.During(func(ctx context.Context) error {
		content, err := a.Open(ctx)
		if err != nil {
			return err
		}
		content = withProgress(content, a.Name, a.Size, dog)
		_, err = io.Copy(to, content)
		return errors.Join(err, content.Close())
	})
}

// nameUnlessTaken gives a file a new name, or fails with fs.ErrExist. The old name may remain.
func nameUnlessTaken(dir *os.Root, from, to string) error {
	err := dir.Link(from, to)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// A file system with no links, such as FAT.
	placeholder, err := dir.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(placeholder.Close(), dir.Rename(from, to))
}
