package store

import (
	"cmp"
	"maps"
	"slices"
)

// On a full disk compaction borrows from the reserve, and repays it only when a segment is empty. A round that
// stopped halfway could leave no room for another. So a round borrows only if it was planned to fit.

// compactSegments bounds what one round of compaction copies.
const compactSegments = 16

// A Sparse is a set of segments that a few live blobs keep from being freed.
type Sparse struct {
	format
	segments map[int64]bool
}

// Holds reports whether any part of ref lies in the set.
func (s Sparse) Holds(ref Ref) bool {
	return s.segments[s.segmentOf(ref.Pos)] || s.segments[s.segmentOf(ref.Pos+ref.recordSize()-1)]
}

// CompactionDue returns segments whose blobs are worth appending again, if the
// gain outweighs the caller's search for them.
func (l *Log) CompactionDue() (Sparse, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers := slices.Sorted(maps.Keys(l.space.live))
	worthwhile := max(2*l.segmentSize, l.snapshotSize())
	budget := max(compactSegments*l.segmentSize, worthwhile)
	room := int64(unlimited)
	l.space.roomyRound = l.space.full == nil
	if !l.space.roomyRound {
		worthwhile = 1
		budget = l.segmentSize
		room = l.loanable()
		slices.SortStableFunc(numbers, func(a, b int64) int { return cmp.Compare(l.toEmpty(a), l.toEmpty(b)) })
	}
	set := Sparse{l.format, map[int64]bool{}}
	var gain int64
	for _, number := range numbers {
		live := l.space.live[number]
		worth := number < l.segmentOf(l.space.start) && live > 0 && l.sparse(live)
		if worth && live <= budget && l.toEmpty(number) <= room {
			set.segments[number] = true
			budget -= live
			room -= l.toEmpty(number)
			gain += l.segmentSize - live
		}
	}
	return set, gain >= worthwhile
}

// toEmpty returns how much must be copied to empty a segment.
func (l *Log) toEmpty(number int64) int64 { return l.space.live[number] + l.space.overhang[number] }

// loanable returns how much can be written before there is barely room for a checkpoint.
func (l *Log) loanable() int64 { return l.usableEnd() - l.tail() - l.snapshotSize() - l.segmentSize/2 }

// Copy appends a blob again, unless that would take the last of the room. The
// caller commits the new place and releases the old.
func (l *Log) Copy(ref Ref) (moved Ref, ok bool, err error) {
	if l.Reserve(int(ref.Size)) != nil && !l.mayBorrow(ref.recordSize()) {
		return ref, false, l.Err()
	}
	data, err := l.ReadBlob(ref)
	if err != nil {
		return ref, false, err
	}
	return l.AppendBlob(data), true, nil
}

func (l *Log) mayBorrow(size int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.space.roomyRound && size <= l.loanable()
}
