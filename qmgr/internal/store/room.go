package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// Headroom is room that Reserve leaves alone, and that ReserveHeadroom may take.
// A store that is full can thus still take in what will free it.

// headroomSegments is enough that a whole segment can fill and die within it, and so be freed.
const headroomSegments = 2

// A Gauge is an FS that knows how much of its disk is free. Any other is taken to have the disk to itself.
type Gauge interface {
	Free() (int64, error)
}

// Free implements Gauge.
func (d Dir) Free() (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(string(d), &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: string(d), Err: err}
	}
	return int64(stat.Bavail) * stat.Bsize, nil
}

// SegmentSize returns the unit in which room is freed.
func (l *Log) SegmentSize() int64 { return l.segmentSize }

// KeepHeadroom says whether there is to be any, and returns how much.
func (l *Log) KeepHeadroom(keep bool) int64 {
	var headroom int64
	if keep {
		headroom = headroomSegments * l.segmentSize
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if headroom != l.space.headroom {
		l.space.headroom = headroom
		l.askToTidy()
	}
	return headroom
}

// ReserveHeadroom is Reserve, but may take the headroom.
func (l *Log) ReserveHeadroom(size int) error { return l.reserve(int64(size), false) }

// Squeeze has compaction take even a small gain, until there is room again.
func (l *Log) Squeeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.space.squeezed {
		l.space.squeezed = true
		l.space.copied = 0
		l.askToTidy()
	}
}

// Survey looks at the disk again, for Room. Tidy does so too.
func (l *Log) Survey() {
	l.mu.Lock()
	used := int64(len(l.space.live)) * l.segmentSize
	l.mu.Unlock()
	reach, err := l.fs.Capacity()
	if gauge, ok := l.fs.(Gauge); ok {
		reach, err = gauge.Free()
		reach += used
	}
	if err != nil || reach == 0 {
		reach = unlimited // and so a write will tell
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.reach = reach
}

// Room returns how many more bytes the log could hold once it was compacted, headroom
// included, and how many if it were empty. It allocates nothing.
func (l *Log) Room() (free, capacity int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.space
	most := min(s.limit, s.reach, unlimited/2) / l.segmentSize
	kept := l.reservedEnd() - l.tail()
	whole := (most-1)*l.segmentSize - kept
	compacted := whole - s.liveBytes - s.liveBytes/(squeezeShare-1) - l.snapshotSize() - l.segmentSize
	growth := max(0, most-int64(len(s.live))) * l.segmentSize
	asItIs := growth + l.writableEnd() - l.reservedEnd()
	asItIs = min(asItIs, s.followers.Ceiling-l.reservedEnd())
	return max(compacted, asItIs), whole + s.blobs*s.perBlob
}

// SureRoom returns the least that Room would find free in an empty store, wherever in a segment its log ended.
func (l *Log) SureRoom() int64 {
	_, capacity := l.Room()
	l.mu.Lock()
	defer l.mu.Unlock()
	return capacity - l.segmentSize - l.space.standing
}
