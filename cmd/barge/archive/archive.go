// Package archive is the file that a backup or a salvage makes: a tar archive,
// compressed and checksummed with zstd, of these entries in this order:
//
//	barge-backup.json   the Manifest
//	files/…             definitions and keys, by their paths in the manager's directory
//	store/…             qmgr's copy of the store, in pieces, since tar wants each size first
package archive

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	version      = 1
	manifestName = "barge-backup.json"
	filesPrefix  = "files/"
	storePrefix  = "store/"

	// MaxFiles bounds the files together, and any one entry.
	MaxFiles = 256 << 20
)

// A Manifest says what a backup is of.
type Manifest struct {
	Version int       `json:"version"`
	Manager string    `json:"manager"`
	Time    time.Time `json:"time"`
}

// A File is one from the manager's directory.
type File struct {
	Path    string // relative, and within it
	Content []byte
}

// A Writer writes an archive. Its Write takes the store.
type Writer struct {
	compressed *zstd.Encoder
	tar        *tar.Writer
	time       time.Time
	pieces     int
}

// NewWriter begins an archive.
func NewWriter(out io.Writer, manager string, taken time.Time, files []File) (*Writer, error) {
	compressed, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w := &Writer{compressed: compressed, tar: tar.NewWriter(compressed), time: taken}
	manifest, err := json.Marshal(Manifest{version, manager, taken})
	err = errors.Join(err, w.add(manifestName, manifest))
	for i := 0; i < len(files) && err == nil; i++ {
		err = w.add(filesPrefix+files[i].Path, files[i].Content)
	}
	return w, err
}

func (w *Writer) add(name string, content []byte) error {
	if err := w.tar.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: w.time}); err != nil {
		return err
	}
	_, err := w.tar.Write(content)
	return err
}

func (w *Writer) Write(piece []byte) (int, error) {
	w.pieces++
	return len(piece), w.add(fmt.Sprintf("%s%08d", storePrefix, w.pieces), piece)
}

// Close ends the archive. Without that it is never taken for a whole one.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.compressed.Close()
}

// A Reader reads an archive.
type Reader struct {
	Manifest
	plain *zstd.Decoder
	tar   *tar.Reader
}

// NewReader reads as far as the Manifest.
func NewReader(in io.Reader) (*Reader, error) {
	plain, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxFiles))
	if err != nil {
		return nil, err
	}
	r := &Reader{plain: plain, tar: tar.NewReader(plain)}
	name, content, err := r.next()
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, zstd.ErrMagicMismatch) && !errors.Is(err, tar.ErrHeader):
		return nil, damaged(err)
	case name != manifestName || json.Unmarshal(content, &r.Manifest) != nil:
		return nil, errors.New("it is not a backup: name a file that `barge backup` or `barge salvage` made")
	case r.Version != version:
		return nil, fmt.Errorf("it has format version %d and this Barge reads version %d: run a newer Barge", r.Version, version)
	}
	return r, nil
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged or cut short (%w): copy it again, or use another backup", cause)
}

func (r *Reader) next() (name string, content []byte, err error) {
	header, err := r.tar.Next()
	if err != nil {
		return "", nil, err
	}
	if header.Size > MaxFiles {
		return "", nil, errors.New("an entry is too large")
	}
	content, err = io.ReadAll(r.tar)
	return header.Name, content, err
}

// Unpack writes the store to w. It keeps the last piece back until the checksum has passed
// and place has taken the files, so that the store is never whole without them.
func (r *Reader) Unpack(w io.Writer, place func([]File) error) error {
	var files []File
	var kept []byte
	for size := 0; ; {
		name, content, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return damaged(err)
		}
		if path, isFile := strings.CutPrefix(name, filesPrefix); isFile {
			if size += len(content) + len(path); size > MaxFiles || !filepath.IsLocal(path) {
				return damaged(fmt.Errorf("it holds %.256q", name))
			}
			files = append(files, File{path, content})
		} else if strings.HasPrefix(name, storePrefix) && len(content) > 0 {
			if _, err := w.Write(kept); err != nil {
				return err
			}
			kept = content
		}
	}
	if _, err := io.Copy(io.Discard, r.plain); err != nil {
		return damaged(err)
	}
	if err := place(files); err != nil {
		return err
	}
	_, err := w.Write(kept)
	return err
}
