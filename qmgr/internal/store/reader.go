package store

import "errors"

// A Reader reads blobs beside a Log or without one. It never writes, and damage
// fails only the read that meets it.
type Reader struct {
	segments *segmentReader
	id       [16]byte
	cache    window
	release  func()
}

// Inspect is Open for a store that is to stay as it is.
func Inspect(fs FS, apply func(ops []byte) error) (*Reader, error) {
	s, _, err := replay(fs, apply)
	if err != nil {
		return nil, err
	}
	return &Reader{segments: s.segmentReader, id: s.anchor.id}, nil
}

// Hold returns a Reader of the blobs that are live now. Their segments are not
// given up until it is closed. The caller flushes before it reads.
func (l *Log) Hold() *Reader {
	l.mu.Lock()
	defer l.mu.Unlock()
	var numbers []int64
	for number, live := range l.space.live {
		if live > 0 {
			numbers = append(numbers, number)
			l.space.held[number]++
		}
	}
	return &Reader{segments: newSegmentReader(l.format, l.fs), id: l.id, release: func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, number := range numbers {
			if l.space.held[number]--; l.space.held[number] == 0 {
				delete(l.space.held, number)
			}
		}
		l.space.copied = 0
		l.askToTidy()
	}}
}

// ID returns the store's identity.
func (r *Reader) ID() [16]byte { return r.id }

// ReadBlob returns a blob's data, which is valid until the next call, or else why it cannot.
func (r *Reader) ReadBlob(ref Ref) ([]byte, *DamageError) {
	if err := r.cache.load(r.segments, ref.Pos, ref.recordSize()); err != nil {
		if missing, ok := errors.AsType[*DamageError](err); ok {
			err = errors.New(missing.Problem)
		}
		return nil, r.segments.damage(ref.Pos, "a message cannot be read: "+err.Error())
	}
	rec, ok := r.segments.parse(r.cache.buf, ref.Pos)
	if !ok || rec.kind != kindBlob {
		return nil, r.segments.damage(ref.Pos, badBlob)
	}
	return rec.payload, nil
}

const badBlob = "a message fails its checksum"

// Damage places a problem at a blob.
func (r *Reader) Damage(ref Ref, problem string) *DamageError {
	return r.segments.damage(ref.Pos, problem)
}

// Close lets go of the files.
func (r *Reader) Close() {
	if r.segments.close(); r.release != nil {
		r.release()
	}
}
