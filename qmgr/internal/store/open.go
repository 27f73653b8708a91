package store

import (
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
)

// Segments are smaller on a small disk, so that the reserve is a small part of it.
const (
	minSegmentSize     = 4 << 10
	maxSegmentSize     = 4 << 20
	segmentsOnTinyDisk = 64
)

// Exists reports whether fs holds a store, or what is left of one.
func Exists(fs FS) (bool, error) {
	files, err := fs.List()
	_, whole := files[anchorName]
	_, unfinished := files[newAnchorName]
	for name := range files {
		if _, isSegment := segmentNumber(name); isSegment && !unfinished {
			return true, nil
		}
	}
	return whole, err
}

// Open recovers the log in fs, or makes one there with an identity drawn from
// random. It passes apply the last checkpoint's operations and then those of
// every later commit. The caller then retains each live blob.
func Open(fs FS, random io.Reader, apply func(ops []byte) error) (*Log, error) {
	exists, err := Exists(fs)
	if err == nil && !exists {
		var id [16]byte
		if _, err = io.ReadFull(random, id[:]); err == nil {
			err = Create(fs, id, random)
		}
	}
	if err != nil {
		return nil, err
	}
	s, last, err := replay(fs, apply)
	if err != nil {
		return nil, err
	}
	if s.anchor.replicated() {
		s.close()
		return nil, ErrReplicated
	}
	l := newLog(s.segmentReader, s.anchor)
	l.countSegments(s)
	if err := l.resume(s, last); err != nil {
		l.reader.close()
		return nil, errors.Join(err, l.writer.close())
	}
	return l, nil
}

// ErrReplicated is Open's error for a replica's store.
var ErrReplicated = errors.New("the store is a replica's, and cannot be changed by itself")

func newLog(reader *segmentReader, a anchor) *Log {
	l := &Log{
		format: a.format, fs: reader.fs, id: a.id, anchor: a, reader: reader,
		writer: segmentWriter{format: a.format, fs: reader.fs},
		failed: make(chan struct{}), untidy: make(chan struct{}, 1),
		space: space{
			live: map[int64]int64{}, overhang: map[int64]overhang{},
			held: map[int64]int{}, recycled: map[int64]bool{},
			limit: unlimited, reach: unlimited, followers: Unbounded, perBlob: drainPerBlob,
		},
	}
	l.flushed.L = &l.mu
	return l
}

// countSegments starts the log's account of its space from what a scanner has found.
func (l *Log) countSegments(s *scanner) {
	clear(l.space.live)
	clear(l.space.overhang)
	clear(l.space.recycled)
	for number := range s.sizes {
		l.space.live[number] = 0
	}
	l.space.start = s.anchor.start
	l.space.end = s.segmentOf(s.limit)
}

// Create makes an empty store. The anchor takes its name last, so a store cut
// short here is told from one that has lost its anchor.
func Create(fs FS, id [16]byte, random io.Reader) error {
	capacity, err := fs.Capacity()
	if err != nil {
		return err
	}
	var a anchor
	a.segmentSize = maxSegmentSize
	if capacity > 0 {
		a.segmentSize = 1 << (bits.Len64(uint64(min(max(capacity/segmentsOnTinyDisk, minSegmentSize), maxSegmentSize))) - 1)
	}
	a.id = id
	if err := binary.Read(random, binary.LittleEndian, &a.salt); err != nil {
		return err
	}

	f, err := fs.Create(newAnchorName, anchorFileSize)
	if err != nil {
		return err
	}
	if err := errors.Join(a.write(f), f.Close(), fs.SyncDir()); err != nil {
		return err
	}
	// With fewer, a disk that filled at once could never have one freed, and commits would use up the rest.
	for number := range int64(1 + drainSegments + 1) {
		if err := createSegment(fs, number, a.segmentSize); err != nil {
			return err
		}
	}
	return fs.Rename(newAnchorName, anchorName) // recovery syncs the directory
}
