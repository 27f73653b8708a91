package logs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
)

// readSize is more than any line takes, however it was escaped.
const readSize = 8 * maxLine

// A Reader reads the log in order, across its files, while it is being written.
type Reader struct {
	path   string
	files  []*os.File // oldest first; the first is being read
	offset int64      // in that, always at the start of a line
	latest time.Time  // of the entries read
	buf    []byte
	// overtaken says that the first file was removed before the next was found.
	overtaken bool
}

// NewReader starts at the oldest line of the log at path, which need not exist yet.
func NewReader(path string) (*Reader, error) {
	files, err := openAll(path)
	return &Reader{path: path, files: files, buf: make([]byte, readSize)}, err
}

// Close lets go of the files.
func (r *Reader) Close() { closeAll(r.files) }

// Absent reports whether there is no file to read.
func (r *Reader) Absent() bool { return len(r.files) == 0 }

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// openAll opens the files as they were between two rotations, oldest first.
func openAll(path string) ([]*os.File, error) {
	for {
		numbers, err := olderNumbers(path)
		var names []string
		for _, number := range numbers {
			names = append(names, olderName(path, number))
		}
		var files []*os.File
		for _, name := range append(names, path) {
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				break
			}
			var f *os.File
			if f, err = os.Open(name); err == nil {
				files = append(files, f)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			closeAll(files)
			return nil, err
		}
		if after, _ := olderNumbers(path); slices.Equal(numbers, after) {
			return files, nil
		}
		closeAll(files)
	}
}

// KeepLast skips all but the last n of the entries that are wanted.
func (r *Reader) KeepLast(n int, wanted func(Entry) bool) error {
	for i, f := range slices.Backward(r.files) {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		for end := info.Size(); end > 0; {
			start := max(0, end-readSize)
			size, err := f.ReadAt(r.buf[:end-start], start)
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			text := wholeLines(r.buf[:size])
			if partial := bytes.IndexByte(text, '\n') + 1; start > 0 && partial < len(text) {
				text, start = text[partial:], start+int64(partial)
			}
			for len(text) > 0 {
				if n == 0 {
					closeAll(r.files[:i])
					r.files, r.offset = r.files[i:], start+int64(len(text))
					return nil
				}
				before := wholeLines(text[:len(text)-1])
				if wanted(parse(text[len(before):], info.ModTime())) {
					n--
				}
				text = before
			}
			end = start
		}
	}
	return nil
}

// Next returns the next few entries, or none if it has caught up with the writer.
// They are valid until the next call.
func (r *Reader) Next() ([]Entry, error) {
	for {
		// Looking for newer files first means that the one that they follow is complete.
		if len(r.files) == 0 || len(r.files) == 1 && !isAt(r.files[0], r.path) {
			if err := r.findNewer(); err != nil || len(r.files) == 0 {
				return nil, err
			}
		}
		entries, err := r.read()
		if len(entries) > 0 || err != nil || len(r.files) == 1 {
			return entries, err
		}
		_ = r.files[0].Close()
		if r.files, r.offset = r.files[1:], 0; r.overtaken {
			r.overtaken = false
			return []Entry{remark(r.latest, zerolog.WarnLevel, "lines may be missing here: their file was removed before it was read")}, nil
		}
	}
}

func (r *Reader) findNewer() error {
	files, err := openAll(r.path)
	if err != nil || len(r.files) == 0 {
		r.files = append(r.files, files...)
		return err
	}
	current, err := r.files[0].Stat()
	if err != nil {
		closeAll(files)
		return err
	}
	older := slices.IndexFunc(files, func(f *os.File) bool { return is(f, current) }) + 1
	if r.overtaken = older == 0 && len(files) > 0; r.overtaken { // it has been removed, so only the times can tell
		for older < len(files) && writtenBefore(files[older], current) {
			older++
		}
	}
	closeAll(files[:older])
	r.files = append(r.files, files[older:]...)
	return nil
}

func writtenBefore(f *os.File, other fs.FileInfo) bool {
	info, err := f.Stat()
	return err == nil && info.ModTime().Before(other.ModTime())
}

func (r *Reader) read() (entries []Entry, err error) {
	info, err := r.files[0].Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < r.offset { // someone has emptied it
		r.offset = 0
	}
	size, err := r.files[0].ReadAt(r.buf, r.offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	text := wholeLines(r.buf[:size])
	if len(text) == 0 && size == readSize {
		text = r.buf
	}
	if r.offset += int64(len(text)); r.latest.IsZero() {
		r.latest = info.ModTime()
	}
	for line := range bytes.Lines(text) {
		entry := parse(line, r.latest)
		entries, r.latest = append(entries, entry), entry.Time
	}
	return entries, nil
}
