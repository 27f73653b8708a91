package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
)

// Segments are smaller on a small disk, so that the reserve is a small part of it.
const (
	minSegmentSize     = 4 << 10
	maxSegmentSize     = 4 << 20
	segmentsOnTinyDisk = 64
)

// Open recovers the log in fs, or makes one there with an identity drawn from
// random. It passes apply the last checkpoint's operations and then those of
// every later commit. The caller then retains each live blob.
func Open(fs FS, random io.Reader, apply func(ops []byte) error) (*Log, error) {
	files, err := fs.List()
	if err != nil {
		return nil, err
	}
	if _, ok := files[anchorName]; !ok {
		if err := create(fs, files, random); err != nil {
			return nil, err
		}
		if files, err = fs.List(); err != nil {
			return nil, err
		}
	}
	a, err := loadAnchor(fs)
	if err != nil {
		return nil, err
	}
	l := &Log{
		format: a.format, fs: fs, id: a.id,
		reader: &segmentReader{format: a.format, fs: fs, open: map[int64]File{}},
		writer: segmentWriter{format: a.format, fs: fs},
		failed: make(chan struct{}), untidy: make(chan struct{}, 1),
		space: space{live: map[int64]int64{}, start: a.start, limit: unlimited},
	}
	l.flushed.L = &l.mu
	if err = l.findSegments(files); err == nil {
		err = l.recover(a, apply)
	}
	if err != nil {
		l.reader.close()
		return nil, errors.Join(err, l.writer.close())
	}
	return l, nil
}

// create makes an empty store. The anchor takes its name last, so a store cut
// short here is told from one that has lost its anchor.
func create(fs FS, files map[string]int64, random io.Reader) error {
	if _, unfinished := files[newAnchorName]; !unfinished {
		for name := range files {
			if _, isSegment := segmentNumber(name); isSegment {
				return &DamageError{fs.Path(anchorName), 0, "the file is missing"}
			}
		}
	}
	capacity, err := fs.Capacity()
	if err != nil {
		return err
	}
	var a anchor
	a.segmentSize = maxSegmentSize
	if capacity > 0 {
		a.segmentSize = 1 << (bits.Len64(uint64(min(max(capacity/segmentsOnTinyDisk, minSegmentSize), maxSegmentSize))) - 1)
	}
	var seed [24]byte
	if _, err := io.ReadFull(random, seed[:]); err != nil {
		return err
	}
	a.id, a.salt = [16]byte(seed[:16]), binary.LittleEndian.Uint64(seed[16:])

	f, err := fs.Create(newAnchorName, anchorFileSize)
	if err != nil {
		return err
	}
	if err := errors.Join(a.write(f), f.Close(), fs.SyncDir()); err != nil {
		return err
	}
	for number := range int64(2) {
		if err := createSegment(fs, number, a.segmentSize); err != nil {
			return err
		}
	}
	return fs.Rename(newAnchorName, anchorName) // recovery syncs the directory
}

// findSegments checks that the segments from the checkpoint on are all there.
func (l *Log) findSegments(files map[string]int64) error {
	first := l.segmentOf(l.space.start)
	l.space.end = first + 2
	for name, size := range files {
		number, ok := segmentNumber(name)
		if !ok {
			continue
		}
		if size != l.segmentSize {
			return &DamageError{l.fs.Path(name), min(size, l.segmentSize), fmt.Sprintf("it has %d bytes and must have %d", size, l.segmentSize)}
		}
		l.space.live[number] = 0
		l.space.end = max(l.space.end, number+1)
	}
	for number := first; number < l.space.end; number++ {
		if _, ok := l.space.live[number]; !ok {
			return l.reader.damage(number*l.segmentSize, "the file is missing")
		}
	}
	return nil
}
