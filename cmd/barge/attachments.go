package main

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
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

// A metered reader shows its progress on a terminal, and tells a watchdog of it.
type metered struct {
	io.ReadCloser
	dog *watchdog
	bar *progressbar.ProgressBar
}

// meter takes a size of -1 for one that is not known.
func meter(content io.ReadCloser, name string, size int64, dog *watchdog) io.ReadCloser {
	m := &metered{ReadCloser: content, dog: dog}
	if term.IsTerminal(int(os.Stderr.Fd())) && size != 0 {
		m.bar = progressbar.NewOptions64(size, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(inert(name)),
			progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionFullWidth())
	}
	return m
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if m.dog.feed(); m.bar != nil {
		_ = m.bar.Add(n) // a file may grow past its bar
	}
	return n, err
}

func (m *metered) Close() error {
	if m.bar != nil {
		_ = m.bar.Exit()
		note("")
	}
	return m.ReadCloser.Close()
}

// attach checks the files before anything is sent.
func attach(paths []string, dog *watchdog) (attachments []client.Attachment, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("cannot attach %s: %w", path, errors.Unwrap(err))
		} else if info.IsDir() {
			return nil, usageErrorf("cannot attach %s: it is a directory: attach its files, or an archive of it", path)
		}
		file, opened := client.AttachFile(path), false
		attachments = append(attachments, client.Attachment{Name: file.Name, Size: file.Size, Open: func(ctx context.Context) (io.ReadCloser, error) {
			if opened && !info.Mode().IsRegular() {
				return nil, errors.New("the connection broke, and a pipe cannot be read twice: run the command again")
			}
			content, err := file.Open(ctx)
			if opened = true; err != nil {
				return nil, err
			}
			if !info.Mode().IsRegular() {
				return meter(unhurried{content, dog}, file.Name, -1, dog), nil
			}
			return meter(content, file.Name, info.Size(), dog), nil
		}})
	}
	return attachments, nil
}

// An unhurried reader's waits are not the manager's fault.
type unhurried struct {
	io.ReadCloser
	dog *watchdog
}

func (u unhurried) Read(p []byte) (int, error) {
	u.dog.timer.Stop()
	return u.ReadCloser.Read(p)
}

// A saver is the flags that say what becomes of attachments.
type saver struct {
	dir             string
	only            []string
	overwrite, skip bool
}

func (s *saver) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&s.dir, "save-to", "", "save attachments in this `directory`")
	flags.StringArrayVar(&s.only, "attachment", nil, "save only the attachment with this `name`; may be repeated")
	flags.BoolVar(&s.overwrite, "overwrite", false, "let an attachment replace a file")
}

func (s *saver) check() error {
	switch {
	case s.dir == "" && (len(s.only) > 0 || s.overwrite):
		return usageErrorf("--attachment and --overwrite need --save-to DIR")
	case s.dir != "" && s.skip:
		return usageErrorf("give --save-to or --skip-attachments, not both")
	case s.dir != "":
		return os.MkdirAll(s.dir, 0o777)
	}
	return nil
}

func (s *saver) unprepared() bool { return s.dir == "" && !s.skip }

// save returns once the wanted attachments are synced under their names.
func (s *saver) save(m *client.Message, dog *watchdog) error {
	wanted := m.Attachments
	if len(s.only) > 0 {
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(a client.Attachment) bool { return !slices.Contains(s.only, a.Name) })
	}
	switch {
	case s.dir == "" || len(m.Attachments) == 0:
		return nil
	case len(wanted) == 0:
		return fmt.Errorf("none of its attachments has a name that --attachment gives, and one is %q: use --skip-attachments to drop them all", m.Attachments[0].Name)
	}
	dir, err := os.OpenRoot(s.dir) // which no name can escape
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	var missing []client.Attachment
	for _, a := range wanted {
		if err := wire.CheckAttachments([]wire.Attachment{{Name: a.Name}}); err != nil {
			return err
		}
		switch info, err := dir.Lstat(a.Name); {
		case err == nil && info.Mode().IsRegular() && info.Size() == a.Size && holds(dir, a): // from a try that was cut short
		case err == nil && !s.overwrite:
			return s.errExists(a.Name)
		default:
			missing = append(missing, a)
		}
	}
	for _, a := range missing {
		if err := s.saveOne(dir, a, dog); err != nil {
			return fmt.Errorf("cannot save %s in %s: %w", a.Name, s.dir, err)
		}
	}
	return syncFile(dir.Open("."))
}

func (s *saver) errExists(name string) error {
	return fmt.Errorf("%s has another %s already: move that, choose another directory, or add --overwrite", s.dir, name)
}

// holds reports whether a's file is there already, and synced.
func holds(dir *os.Root, a client.Attachment) bool {
	file, err := dir.Open(a.Name)
	if err != nil {
		return false
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return errors.Join(err, syncFile(file, nil)) == nil && bytes.Equal(sum.Sum(nil), a.SHA256[:])
}

func syncFile(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// saveOne gives the file its name only when it is whole.
func (s *saver) saveOne(dir *os.Root, a client.Attachment, dog *watchdog) error {
	partial := ".barge-" + rand.Text()
	file, err := dir.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer func() { _, _ = file.Close(), dir.Remove(partial) }()
	err = dog.during(func(ctx context.Context) error {
		content, err := a.Open(ctx)
		if err != nil {
			return err
		}
		content = meter(content, a.Name, a.Size, dog)
		_, err = io.Copy(file, content)
		return errors.Join(err, content.Close())
	})
	if err = syncFile(file, err); err != nil {
		return err
	}
	if !s.overwrite {
		return renameUnlessTaken(dir, partial, a.Name, s.errExists(a.Name))
	}
	return dir.Rename(partial, a.Name)
}

func renameUnlessTaken(dir *os.Root, from, to string, taken error) error {
	err := dir.Link(from, to)
	if err != nil && !errors.Is(err, fs.ErrExist) { // a file system with no links, such as FAT
		var placeholder *os.File
		if placeholder, err = dir.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			err = errors.Join(placeholder.Close(), dir.Rename(from, to))
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return taken
	}
	return err
}
