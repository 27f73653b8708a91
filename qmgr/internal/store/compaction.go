package store

import (
	"cmp"
	"slices"
)

// On a full disk compaction borrows from the reserve, and repays it only when a segment is empty. A round that
// stopped halfway could leave no room for another. So only a sparing round may borrow.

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

// A round is what Copy and the next plan need to know of the last one.
type round uint8

const (
	sparing  round = iota // it fits the reserve or has one segment, and may borrow
	roomy                 // it was planned before the disk was full, and may not
	cutShort              // it was roomy, and ran out of room
)

// An overhang is the bytes of a segment's live blobs that lie in other segments.
// Only one blob can cross each of its ends.
type overhang struct{ before, after int64 }

// CompactionDue plans a round. It returns segments whose blobs are worth appending
// again, if the gain outweighs the caller's search for them.
func (l *Log) CompactionDue() (Sparse, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.space.full != nil || l.space.round == cutShort {
		l.space.round = sparing
		if l.copiesInVain() {
			return Sparse{}, false
		}
		return l.planSparing()
	}
	l.space.round = roomy
	return l.planRoomy()
}

// copiesInVain reports whether the same blobs are being copied over and over. On a full
// disk, the commits that move them can leave their new segments as sparse as the old.
func (l *Log) copiesInVain() bool {
	if l.space.turnover != 0 {
		l.space.turnover = 0
		l.space.copied = 0
	}
	return l.space.full != nil && l.space.copied > 2*l.space.liveBytes+compactSegments*l.segmentSize
}

func (l *Log) planRoomy() (Sparse, bool) {
	set := Sparse{l.format, map[int64]bool{}}
	worthwhile := max(2*l.segmentSize, l.snapshotSize())
	budget := max(compactSegments*l.segmentSize, worthwhile)
	var gain int64
	for _, number := range l.sparseSegments() {
		if live := l.space.live[number]; live <= budget {
			set.segments[number] = true
			budget -= live
			gain += l.segmentSize - live
		}
	}
	return set, gain >= worthwhile
}

// planSparing takes the segments that need least copying, up to one segment's worth of live bytes.
func (l *Log) planSparing() (Sparse, bool) {
	set := Sparse{l.format, map[int64]bool{}}
	numbers := l.sparseSegments()
	slices.SortStableFunc(numbers, func(a, b int64) int { return cmp.Compare(l.toEmpty(a), l.toEmpty(b)) })
	var live, copied int64
	for _, number := range numbers {
		live += l.space.live[number]
		copied += l.toEmpty(number)
		if live > l.segmentSize || copied > l.loanable() {
			break
		}
		set.segments[number] = true
	}
	// A segment between two large blobs may be emptied in two rounds, since each blob frees others as it moves.
	if len(set.segments) == 0 && len(numbers) > 0 && l.space.full != nil {
		first := slices.IndexFunc(numbers, func(number int64) bool { return l.toBegin(number) <= l.loanable() })
		set.segments[numbers[max(first, 0)]] = true
	}
	return set, len(set.segments) > 0
}

// sparseSegments returns those that compaction could free, oldest first.
func (l *Log) sparseSegments() (numbers []int64) {
	for number, live := range l.space.live {
		if number < l.segmentOf(l.space.start) && live > 0 && l.sparse(live) && l.space.held[number] == 0 {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// toEmpty returns how much must be copied to empty a segment.
func (l *Log) toEmpty(number int64) int64 {
	over := l.space.overhang[number]
	return l.space.live[number] + over.before + over.after
}

// toBegin returns the most that must be copied at once, if a segment is emptied in two rounds.
func (l *Log) toBegin(number int64) int64 {
	over := l.space.overhang[number]
	return l.space.live[number] + max(over.before, over.after)
}

// loanable returns how much can be written before there is barely room for a checkpoint.
func (l *Log) loanable() int64 { return l.usableEnd() - l.tail() - l.snapshotSize() - l.segmentSize/2 }

// Copy appends a blob again, unless the round has no room for it. The
// caller commits the new place and releases the old.
func (l *Log) Copy(ref Ref) (moved Ref, ok bool, err error) {
	if l.Reserve(int(ref.Size)) != nil && !l.borrow(ref.recordSize()) {
		return ref, false, l.Err()
	}
	data, err := l.ReadBlob(ref)
	if err != nil {
		return ref, false, err
	}
	l.countCopy(ref)
	return l.AppendBlob(data), true, nil
}

func (l *Log) countCopy(ref Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.copied += ref.recordSize()
	l.space.turnover -= 2 // for the copy that comes, and the original that goes
}

// borrow reports whether this round may take so much of the reserve.
func (l *Log) borrow(size int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.space.round != sparing {
		l.space.round = cutShort
		return false
	}
	return size <= l.loanable()
}
