package store

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const (
	segmentSuffix = ".log"
	// newSegmentName is a segment's name until its space is allocated.
	newSegmentName = "segment.new"
	maxOpenFiles   = 64
)

func segmentName(number int64) string { return fmt.Sprintf("%012d%s", number, segmentSuffix) }

func segmentNumber(name string) (int64, bool) {
	number, err := strconv.ParseInt(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return number, err == nil && number >= 0 && name == segmentName(number)
}

// errNoRoom marks the one failure that leaves the log sound.
var errNoRoom = errors.New("no room for a segment")

func isNoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// createSegment makes a segment that is either absent or whole after a power cut.
func createSegment(fs FS, number, size int64) error {
	f, err := fs.Create(newSegmentName, size)
	if isNoRoom(err) {
		return fmt.Errorf("%w: %w", errNoRoom, err)
	} else if err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return nameSegment(fs, newSegmentName, number)
}

// nameSegment syncs each new name by itself, so a power cut leaves no gap in
// the numbers, and a gap always means a lost file.
func nameSegment(fs FS, name string, number int64) error {
	if err := fs.Rename(name, segmentName(number)); err != nil {
		return err
	}
	return fs.SyncDir()
}

// A segmentReader reads the log as one run of bytes.
type segmentReader struct {
	format
	fs FS

	mu   sync.Mutex
	open map[int64]File
}

func newSegmentReader(f format, fs FS) *segmentReader {
	return &segmentReader{format: f, fs: fs, open: map[int64]File{}}
}

func (r *segmentReader) readAt(p []byte, pos int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(p) > 0 {
		f, err := r.file(r.segmentOf(pos))
		if err != nil {
			return err
		}
		n := min(int64(len(p)), r.leftIn(pos))
		if _, err := f.ReadAt(p[:n], pos%r.segmentSize); err != nil {
			return fmt.Errorf("reading %s: %w", r.fs.Path(segmentName(r.segmentOf(pos))), err)
		}
		p, pos = p[n:], pos+n
	}
	return nil
}

func (r *segmentReader) file(number int64) (File, error) {
	if f, ok := r.open[number]; ok {
		return f, nil
	}
	if len(r.open) == maxOpenFiles {
		for other := range r.open {
			r.closeFile(other)
			break
		}
	}
	f, err := r.fs.Open(segmentName(number))
	if err == nil {
		r.open[number] = f
	}
	return f, err
}

func (r *segmentReader) closeFile(number int64) {
	if f, ok := r.open[number]; ok {
		_ = f.Close() // it was only read
		delete(r.open, number)
	}
}

// forget lets go of a segment that is about to be renamed or removed.
func (r *segmentReader) forget(number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeFile(number)
}

func (r *segmentReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for number := range r.open {
		r.closeFile(number)
	}
}

func (r *segmentReader) damage(pos int64, problem string) *DamageError {
	return &DamageError{r.fs.Path(segmentName(r.segmentOf(pos))), pos % r.segmentSize, problem}
}

// A window holds a stretch of the log, so that neighbours share one read.
type window struct {
	pos int64
	buf []byte
}

func (w *window) slice(pos, size int64) ([]byte, bool) {
	if pos < w.pos || pos+size > w.pos+int64(len(w.buf)) {
		return nil, false
	}
	return w.buf[pos-w.pos:][:size], true
}

func (w *window) load(r *segmentReader, pos, size int64) error {
	if int64(cap(w.buf)) < size || int64(cap(w.buf)) > max(size, maxKeptBuffer) {
		w.buf = make([]byte, size)
	}
	w.pos, w.buf = pos, w.buf[:size]
	err := r.readAt(w.buf, pos)
	if err != nil {
		w.buf = nil
	}
	return err
}

// A segmentWriter writes the log as one run of bytes.
type segmentWriter struct {
	format
	fs     FS
	file   File
	number int64
	zeroed int64 // the position up to which zeros have been written ahead
}

const (
	blockSize = minSegmentSize
	// The first write to a block makes a sync twice as slow, since the file system must
	// note it. So a small group writes zeros where this many more like it will go.
	groupsAhead = 64
	largeGroup  = 96 << 10
)

var zeros [1 << 20]byte

func wholeBlocks(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

// writeGroup is writeSynced for the log's tail, beyond which nothing matters.
func (w *segmentWriter) writeGroup(p []byte, pos int64, recycled bool) error {
	size := int64(len(p))
	// Given only the start of a block that is not cached, the kernel would first read the rest.
	end := wholeBlocks(pos + size)
	p = append(p, zeros[:end-pos-size]...)
	var ahead int64
	if !recycled && end > w.zeroed && size < largeGroup {
		ahead = min(wholeBlocks(groupsAhead*size), int64(len(zeros)), w.leftIn(end)%w.segmentSize)
		w.zeroed = end + ahead
	}
	return w.writeSynced(pos, p, zeros[:ahead])
}

// writeSynced has the padding follow p within its last segment.
func (w *segmentWriter) writeSynced(pos int64, p, padding []byte) error {
	for len(p) > 0 {
		n := w.leftIn(pos) + w.segmentSize
		if int64(len(p)) <= n {
			return w.writePair(pos, p, padding)
		}
		if err := w.writePair(pos, p[:n], nil); err != nil {
			return err
		}
		pos += n
		p = p[n:]
	}
	return nil
}

// writePair is for one segment or two. It syncs two at once, or each group that crosses from one to the next would
// wait twice as long. Recovery expects holes anywhere in an unsynced write, so their order does not matter.
func (w *segmentWriter) writePair(pos int64, p, padding []byte) error {
	n := w.leftIn(pos)
	if int64(len(p)) <= n {
		if err := w.writeWithin(pos, p, padding); err != nil {
			return err
		}
		return w.file.Sync()
	}
	if err := w.writeWithin(pos, p[:n], nil); err != nil {
		return err
	}
	first := w.file
	w.file = nil
	err := w.writeWithin(pos+n, p[n:], padding)
	if err == nil {
		err = syncBoth(w.fs, first, w.file)
	}
	return errors.Join(err, first.Close())
}

// writeWithin is for one segment, and leaves w.file as that.
func (w *segmentWriter) writeWithin(pos int64, p, padding []byte) error {
	if number := w.segmentOf(pos); w.file == nil || number != w.number {
		if err := w.close(); err != nil {
			return err
		}
		f, err := w.fs.Open(segmentName(number))
		if err != nil {
			return err
		}
		w.file = f
		w.number = number
	}
	offset := pos % w.segmentSize
	_, err := w.file.WriteAt(p, offset)
	if err == nil && len(padding) > 0 {
		_, err = w.file.WriteAt(padding, offset+int64(len(p)))
	}
	return err
}

func (w *segmentWriter) close() error {
	f := w.file
	if f == nil {
		return nil
	}
	w.file = nil
	return f.Close()
}
