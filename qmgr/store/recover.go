package store

import (
	"bytes"
	"encoding/binary"

	"github.com/bargemq/barge/ipc/codec"
)

const scanChunk = 1 << 20

// recover replays the log and makes what it found durable. It writes nothing
// until it knows that the log is sound.
func (l *Log) recover(a anchor, apply func(ops []byte) error) error {
	s := &scanner{segmentReader: l.reader, limit: l.space.end * l.segmentSize}
	if err := s.replaySnapshot(a, apply); err != nil {
		return err
	}
	last, err := s.replayCommits(a, apply)
	if err != nil {
		return err
	}
	if s.pos > l.writableEnd() {
		return s.damage(s.limit, "the file is missing")
	}
	if err := s.checkTorn(); err != nil {
		return err
	}

	// After a crash or a failed sync, what was just read may be only in the
	// page cache, and marked clean there. Writing it again makes it real.
	if err := l.fs.SyncDir(); err != nil {
		return err
	}
	if err := a.save(l.fs); err != nil {
		return err
	}
	for pos := max(last.synced, a.start); pos < s.pos; pos += scanChunk {
		chunk, err := s.bytes(pos, min(scanChunk, s.pos-pos))
		if err == nil {
			err = l.writer.writeSynced(chunk, pos)
		}
		if err != nil {
			return err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.term, l.next, l.synced, l.filling.pos = s.term+1, last.index+1, s.pos, s.pos
	l.flush(kindOpen)
	return l.err
}

// A scanner reads records in order.
type scanner struct {
	*segmentReader
	limit  int64 // the end of the last segment
	window window
	pos    int64
	term   uint32
}

func (s *scanner) bytes(pos, size int64) ([]byte, error) {
	if found, ok := s.window.slice(pos, size); ok {
		return found, nil
	}
	if err := s.window.load(s.segmentReader, pos, min(max(size, scanChunk), s.limit-pos)); err != nil {
		return nil, err
	}
	return s.window.buf[:size], nil
}

// recordAt returns the valid record at pos, if there is one.
func (s *scanner) recordAt(pos int64) (rec record, ok bool, err error) {
	if pos+headerSize > s.limit {
		return rec, false, nil
	}
	raw, err := s.bytes(pos, headerSize)
	if err != nil {
		return rec, false, err
	}
	size := s.claimedSize(raw, pos)
	if size == 0 || pos+size > s.limit {
		return rec, false, nil
	}
	if raw, err = s.bytes(pos, size); err != nil {
		return rec, false, err
	}
	rec, ok = s.parse(raw, pos)
	return rec, ok, nil
}

// next returns the record at s.pos and moves on, unless the log ends there.
func (s *scanner) next() (rec record, ok bool, err error) {
	rec, ok, err = s.recordAt(s.pos)
	term := s.term
	if rec.kind == kindOpen {
		term++
	}
	if !ok || rec.term != term {
		return rec, false, err
	}
	s.pos, s.term = s.pos+headerSize+int64(len(rec.payload)), term
	return rec, true, nil
}

func (s *scanner) replaySnapshot(a anchor, apply func(ops []byte) error) error {
	for s.pos, s.term = a.start, a.term; s.pos < a.snapshotEnd; {
		pos := s.pos
		rec, ok, err := s.next()
		switch {
		case err != nil:
			return err
		case !ok:
			return s.damage(pos, "a record of the last checkpoint is damaged")
		case rec.kind == kindSnapshot:
			if err := apply(rec.payload); err != nil {
				return s.damage(pos, err.Error())
			}
		}
	}
	return nil
}

// replayCommits leaves s at the first invalid record, and returns the last commit.
func (s *scanner) replayCommits(a anchor, apply func(ops []byte) error) (commit, error) {
	var c codec.Codec
	last := commit{index: a.index}
	for s.pos, s.term = a.start, a.term; ; {
		pos, want := s.pos, last.index+1
		rec, ok, err := s.next()
		if !ok {
			return last, err
		}
		switch rec.kind {
		case kindBlob, kindSnapshot:
		case kindOpen, kindCommit:
			if c.Decode(rec.payload, &last) != nil || last.index != want {
				return last, s.damage(pos, "a commit is out of sequence")
			}
			if err := apply(last.ops); err != nil {
				return last, s.damage(pos, err.Error())
			}
		default:
			return last, s.damage(pos, "a record is of an unknown kind: run a newer Barge")
		}
	}
}

// checkTorn makes sure that the invalid record at s.pos had never been synced:
// no commit beyond it may say so. It searches past the longest record that
// could be damaged, and as far again from each valid one that it meets.
func (s *scanner) checkTorn() error {
	reach := func(pos int64) int64 { return min(pos+headerSize+MaxPayload+s.segmentSize, s.limit) }
	var c codec.Codec
	for pos, end := s.pos, reach(s.pos); pos < end; {
		rec, ok, err := s.recordAt(pos)
		if err != nil {
			return err
		}
		if !ok || rec.term < s.term {
			if pos, err = s.findMarker(pos+1, end); err != nil {
				return err
			}
			continue
		}
		var later commit
		if (rec.kind == kindCommit || rec.kind == kindOpen) && c.Decode(rec.payload, &later) == nil && later.synced > s.pos {
			return s.damage(s.pos, "a record that had been synced is damaged")
		}
		pos += headerSize + int64(len(rec.payload))
		end = reach(pos)
	}
	return nil
}

// findMarker returns the first position from pos on where a record may start, or end.
func (s *scanner) findMarker(pos, end int64) (int64, error) {
	const markerSize = 4
	for pos+markerSize <= end {
		starts := min(scanChunk/2, s.leftIn(pos), end-pos-markerSize+1)
		chunk, err := s.bytes(pos, starts+markerSize-1)
		if err != nil {
			return 0, err
		}
		if i := bytes.Index(chunk, binary.LittleEndian.AppendUint32(nil, s.marker(pos))); i >= 0 {
			return pos + int64(i), nil
		}
		pos += starts
	}
	return end, nil
}
