package configfile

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
)

// A record is what became of barge.toml. It is kept in a file, because a qmgr that
// restarts does not read the definitions again.
type record struct {
	Digests map[string]string `json:"digests"` // of the files last applied, by path
	Refusal string            `json:"refusal"` // of a reload since
	// Edited says that the refused files were not those applied, so that putting them back mends it.
	Edited bool `json:"edited"`
}

func digestOf(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// editedFile returns a file that is not as it was applied, if there is one.
func (r record) editedFile(main string) string {
	for _, path := range append([]string{main}, slices.Sorted(maps.Keys(r.Digests))...) {
		content, err := config.ReadText(path)
		if err != nil || digestOf(content) != r.Digests[path] {
			return path
		}
	}
	return ""
}

// A Drift is how the running definitions differ from barge.toml. It is zero if they do not.
type Drift struct {
	// Refusal is why the last reload failed, unless the files have since been put back.
	Refusal string
	// Edited is a file that has changed since it was applied.
	Edited string
}

// Drift compares the files with those last applied.
func (a *Applier) Drift() Drift {
	r, err := a.record.load()
	if err != nil {
		return Drift{}
	}
	_, err = os.Stat(a.dir.Config())
	if errors.Is(err, fs.ErrNotExist) {
		return Drift{} // a manager needs no file
	}
	drift := Drift{Edited: r.editedFile(a.dir.Config())}
	if drift.Edited != "" || !r.Edited {
		drift.Refusal = r.Refusal
	}
	return drift
}

// RenewRecord writes the record of what was applied again, if it has gone or could not be written before.
func (a *Applier) RenewRecord() { a.record.renew() }

// noteApplied takes nil for a file that is not there.
func (a *Applier) noteApplied(file *config.File) {
	r := record{Digests: map[string]string{}}
	if file != nil {
		for _, text := range file.Texts {
			r.Digests[text.Path] = digestOf(text.Content)
		}
	}
	a.saveRecord(r)
}

func (a *Applier) noteRefused(cause error) {
	r, _ := a.record.load()
	firstLine, _, _ := strings.Cut(cause.Error(), "\n")
	r.Refusal = fmt.Sprintf("%.500s", firstLine)
	r.Edited = r.editedFile(a.dir.Config()) != ""
	a.saveRecord(r)
}

func (a *Applier) saveRecord(r record) {
	if err := a.record.save(r); err != nil {
		a.log.Warn().Err(err).Msg("if qmgr restarts, status will not know whether barge.toml has been applied")
	}
}

// A recordFile also has a copy in memory, which outlasts the file's removal and a disk too full for it.
type recordFile struct {
	path string

	mu      sync.Mutex
	known   *record
	written bool
}

// load reads the file's first value, after which the end of a longer one may be left.
func (f *recordFile) load() (r record, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known != nil {
		return *f.known, nil
	}
	file, err := os.Open(f.path)
	if err != nil {
		return r, err
	}
	if err := errors.Join(json.NewDecoder(file).Decode(&r), file.Close()); err != nil {
		return r, err
	}
	f.known = &r
	f.written = true
	return r, nil
}

func (f *recordFile) save(r record) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known = &r
	return f.write()
}

func (f *recordFile) renew() {
	if _, err := f.load(); err != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := os.Stat(f.path)
	if err != nil || !f.written {
		_ = f.write() // it is tried again at the next check
	}
}

// write overwrites in place, which even a full disk allows.
func (f *recordFile) write() error {
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(f.known), file.Close())
	}
	f.written = err == nil
	return err
}
