package qmgr

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/home"
)

// applied is what became of barge.toml. It is kept in a file, because a qmgr that
// restarts does not read the definitions again.
type applied struct {
	Digests map[string]string `json:"digests"` // of the files last applied, by path
	Refusal string            `json:"refusal"` // of a reload since
	// Edited says that the refused files were not those applied, so that putting them back mends it.
	Edited bool `json:"edited"`
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// edited returns a file that is not as it was applied, if there is one.
func (a applied) edited(main string) string {
	for _, path := range append([]string{main}, slices.Sorted(maps.Keys(a.Digests))...) {
		if content, err := config.ReadText(path); err != nil || digestOf(content) != a.Digests[path] {
			return path
		}
	}
	return ""
}

// noteApplied takes nil for a file that is not there.
func (s *server) noteApplied(file *config.File) {
	a := applied{Digests: map[string]string{}}
	if file != nil {
		for _, text := range file.Texts {
			a.Digests[text.Path] = digestOf(text.Content)
		}
	}
	s.saveApplied(a)
}

func (s *server) noteRefused(cause error) {
	a, _ := s.loadApplied()
	first, _, _ := strings.Cut(cause.Error(), "\n")
	a.Refusal, a.Edited = fmt.Sprintf("%.500s", first), a.edited(s.child.Dir.Config()) != ""
	s.saveApplied(a)
}

// An appliedFile is the copy in memory, which outlasts the file's removal and a disk too full for it.
type appliedFile struct {
	mu    sync.Mutex
	known *applied
	saved bool
}

func (s *server) saveApplied(a applied) {
	f := &s.files.applied
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known = &a
	if err := f.save(s.child.Dir); err != nil {
		s.child.Log.Warn().Err(err).Msg("if qmgr restarts, status will not know whether barge.toml has been applied")
	}
}

// keepApplied writes the file again if it has gone, or could not be written before.
func (s *server) keepApplied() {
	if _, err := s.loadApplied(); err != nil {
		return
	}
	f := &s.files.applied
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := os.Stat(s.child.Dir.Applied()); err != nil || !f.saved {
		_ = f.save(s.child.Dir) // it is tried again at the next check
	}
}

// save overwrites in place, which even a full disk allows.
func (f *appliedFile) save(dir home.Dir) error {
	file, err := os.OpenFile(dir.Applied(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(f.known), file.Close())
	}
	f.saved = err == nil
	return err
}

// loadApplied reads the file's first value, after which the end of a longer one may be left.
func (s *server) loadApplied() (a applied, err error) {
	f := &s.files.applied
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known != nil {
		return *f.known, nil
	}
	file, err := os.Open(s.child.Dir.Applied())
	if err != nil {
		return a, err
	}
	if err := errors.Join(json.NewDecoder(file).Decode(&a), file.Close()); err != nil {
		return a, err
	}
	f.known = &a
	f.saved = true
	return a, nil
}

// fileTroubles says if the definitions that are running are not those in barge.toml.
func (s *server) fileTroubles() []string {
	a, err := s.loadApplied()
	if _, absent := os.Stat(s.child.Dir.Config()); err != nil || errors.Is(absent, fs.ErrNotExist) {
		return nil // a manager needs no file
	}
	switch path := a.edited(s.child.Dir.Config()); {
	case a.Refusal != "" && (path != "" || !a.Edited):
		return []string{fmt.Sprintf("the last reload failed, so the old definitions are running: %s; mend that, and run `barge reload`", a.Refusal)}
	case path != "":
		return []string{path + " has changed since it was applied: run `barge reload`"}
	}
	return nil
}
