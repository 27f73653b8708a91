package inbox

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/filelabel"
	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

// partialName is that of every file from a site while it is written, so crashes leave at most one.
const partialName = "partial"

// A saver has one site's records locked.
type saver struct {
	Inbox
	top     *tree.Dir
	records *tree.Dir
}

// save does whichever steps an earlier try has left, and returns the file's path.
func (s saver) save(file arrival) (string, error) {
	book, err := readLedger(s.records)
	if err != nil {
		return "", err
	}
	staged, err := s.records.Has(file.id)
	if err != nil {
		return "", err
	}
	earlier, entered := book.find(file.id)
	if entered && !staged && (!s.Refill || s.holds(earlier, file)) {
		display.Notef("%s was saved before", earlier)
		return earlier, s.syncEarlier(earlier)
	}
	if !staged {
		if err := s.stage(file); err != nil {
			return "", err
		}
	}
	if err := s.records.Sync(); err != nil { // or a power cut could leave the entry, and no file
		return "", err
	}
	saved, err := s.publish(file, book)
	if err != nil {
		return "", err
	}
	if path.Base(saved) == path.Base(file.path) {
		display.Notef("saved %s", saved)
	} else {
		display.Notef("saved %s, since %s was taken", saved, path.Base(file.path))
	}
	return saved, nil
}

// holds reports whether the file is at a path, unchanged.
func (s saver) holds(name string, file arrival) bool {
	content, err := s.top.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0) // a FIFO may have its name by now
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	info, err := content.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() != file.Size {
		return false
	}
	sum := sha256.New()
	_, err = io.Copy(sum, content)
	return err == nil && bytes.Equal(sum.Sum(nil), file.SHA256[:])
}

// syncEarlier covers a try that was killed between its rename and its sync.
func (s saver) syncEarlier(name string) error {
	folder, err := s.top.EnterAll(path.Dir(name))
	if err != nil { // it has been taken away, folder and all
		return s.records.Sync()
	}
	defer folder.Close()
	return errors.Join(folder.Sync(), s.records.Sync())
}

func (s saver) stage(file arrival) error {
	if err := s.records.Remove(partialName); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	mode := fs.FileMode(0o666)
	if file.label != nil {
		mode = 0o600 // until it has its own
	}
	partial, err := s.records.OpenFile(partialName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	err = s.Fetch(file.Attachment, partial)
	if err == nil && file.label != nil {
		s.keepModeAndTime(partial, file.label)
	}
	if err == nil {
		err = partial.Sync()
	}
	if err := errors.Join(err, partial.Close()); err != nil {
		_ = s.records.Remove(partialName) // the next try would, but the disk may be full meanwhile
		return err
	}
	return s.records.Rename(partialName, file.id)
}

// keepModeAndTime only warns, since some file systems have no such things.
func (s saver) keepModeAndTime(partial *os.File, label *filelabel.Label) {
	err := errors.Join(s.records.Chtimes(partialName, time.Time{}, label.Time), partial.Chmod(label.Mode))
	if err != nil {
		display.Warnf("cannot give %s its mode and time: %v", label.Path, err)
	}
}

// publish moves a staged file to its place.
func (s saver) publish(file arrival, book *ledger) (string, error) {
	folder, taken, err := s.top.MakeAll(path.Dir(file.path))
	if err != nil {
		return "", err
	}
	defer folder.Close()
	enter := func(name string) error { return book.add(file.id, path.Join(taken, name)) }
	name := path.Base(file.path)
	if s.Overwrite && !isFolder(folder, name) {
		if err := enter(name); err != nil {
			return "", err
		}
		err = s.records.Replace(file.id, folder, name)
	} else {
		name, err = s.records.MoveToFreeName(file.id, folder, name, enter)
	}
	if err != nil {
		return "", err
	}
	return path.Join(taken, name), errors.Join(folder.Sync(), s.records.Sync())
}

func isFolder(in *tree.Dir, name string) bool {
	info, err := in.Lstat(name)
	return err == nil && info.IsDir()
}
