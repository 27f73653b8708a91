package store

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Room is segments that are allocated and not yet written. Reserve keeps enough
// of it to send and delete every live blob and to take two checkpoints, so a
// full disk refuses new messages while the old ones drain.
const (
	snapshotPerBlob = 28 // a blob's usual share of a checkpoint
	drainPerBlob    = 104 + 2*snapshotPerBlob

	// Counted in segments.
	drainSegments = 2  // enough for one to fill with commits alone, and so be freed
	readySegments = 2  // prepared ahead, so that Reserve seldom waits for the disk
	spareSegments = 12 // kept for reuse: overwriting syncs faster than first writing

	// A squeezed log copies a segment for a gain of one part in squeezeShare.
	squeezeShare = 16

	unlimited = math.MaxInt64
)

// ErrFull is wrapped by the error for a full disk or an exceeded limit.
var ErrFull = errors.New("no space for more messages")

// space is the log's account of its segments.
type space struct {
	live     map[int64]int64 // bytes of live blobs in each segment that exists
	overhang map[int64]overhang
	held     map[int64]int  // by how many Readers
	recycled map[int64]bool // of those that exist, the ones that this run has given a new number
	end      int64          // the number after the last segment's
	start    int64          // the position of the last checkpoint
	blobs    int64
	standing int64 // what a checkpoint takes besides its blobs' share
	limit    int64
	full     error // why the last attempt to make room failed, if it did

	liveBytes int64
	reach     int64 // what the segments could take if they had all that is free on the disk
	headroom  int64
	squeezed  bool

	// For compaction.
	round    round
	turnover int64 // blobs that have come or gone, other than by being copied
	copied   int64 // bytes, since there was last a reason to try afresh

	perBlob  int64 // drainPerBlob, and more if the log is replicated
	promised int64 // on a follower, what the leader has reserved beyond its tail

	// On a leader.
	followers Extent // that of a majority
	awaited   int64  // the furthest that Prepare has asked them to allocate
}

// SetLimits sets the most that the segments may take (0 for no limit), and how
// much of a checkpoint does not depend on the number of blobs.
func (l *Log) SetLimits(maxDisk, standing int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if maxDisk == 0 {
		maxDisk = unlimited
	}
	if maxDisk > l.space.limit {
		l.space.full = nil
	}
	if l.space.limit != maxDisk || l.space.standing != standing { // or each tidying could lead to another
		l.askToTidy()
	}
	l.space.limit, l.space.standing = maxDisk, standing
}

// Usage returns the bytes that the segments take and, if the log is refusing
// blobs or soon will, why.
func (l *Log) Usage() (bytes int64, full error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int64(len(l.space.live)) * l.segmentSize, l.space.full
}

// Reserve makes sure of the room for size more bytes, or fails with ErrFull.
// Once it has failed, only Tidy tries the disk again.
func (l *Log) Reserve(size int) error { return l.reserve(int64(size), true) }

func (l *Log) reserve(size int64, leaveHeadroom bool) error {
	l.mu.Lock()
	need := l.reservedEnd() + size + l.space.perBlob
	if leaveHeadroom {
		need += l.space.headroom
	}
	return l.extendAndUnlock(need)
}

// extendAndUnlock makes the log writable up to need, unless the disk is known to be full.
func (l *Log) extendAndUnlock(need int64) error {
	enough, full, limit := need <= l.usableEnd(), l.space.full, l.space.limit
	l.mu.Unlock()
	switch {
	case enough:
		return nil
	case full != nil:
		return full
	}
	err := l.makeRoom(need, limit)
	if errors.Is(err, ErrFull) {
		l.mu.Lock()
		l.space.full = err
		l.mu.Unlock()
		l.askToTidy()
	}
	return err
}

func (l *Log) reservedEnd() int64 { return l.tail() + l.owed() + l.drainSize() }

// drainSize is the part of the reserve that every log keeps.
func (l *Log) drainSize() int64 { return drainSegments*l.segmentSize + l.segmentSize/8 }

// owed is the part of the reserve that depends on what the log holds.
func (l *Log) owed() int64 {
	return l.space.blobs*l.space.perBlob + 2*l.space.standing + l.space.promised
}

// usableEnd is how far the log can be written here and, if it is replicated, on a majority.
func (l *Log) usableEnd() int64 { return min(l.writableEnd(), l.space.followers.Ceiling) }

// writableEnd leaves out the last segment, which only shows that none is lost.
func (l *Log) writableEnd() int64 { return (l.space.end - 1) * l.segmentSize }

// Retain counts a blob that recovery found to be live.
func (l *Log) Retain(ref Ref) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for pos := ref.Pos; pos < ref.Pos+ref.recordSize(); pos += l.leftIn(pos) {
		if _, ok := l.space.live[l.segmentOf(pos)]; !ok {
			return l.reader.damage(pos, "the file is missing, and it held messages")
		}
	}
	l.account(ref, +1)
	return nil
}

// Release gives up a blob. A commit that drops it must have been added first.
func (l *Log) Release(ref Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.account(ref, -1)
}

// Share counts one more reference to a live blob or, with a sign of -1, one less. Each needs room to be dropped.
func (l *Log) Share(sign int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.blobs += sign
}

func (l *Log) account(ref Ref, sign int64) {
	l.space.blobs += sign
	l.space.liveBytes += sign * ref.recordSize()
	l.space.turnover++
	for pos, end := ref.Pos, ref.Pos+ref.recordSize(); pos < end; pos += l.leftIn(pos) {
		number := l.segmentOf(pos)
		before := l.space.live[number]
		part := min(end-pos, l.leftIn(pos))
		after := before + sign*part
		l.space.live[number] = after
		if part < ref.recordSize() {
			over := l.space.overhang[number]
			over.before += sign * (pos - ref.Pos)
			over.after += sign * (end - pos - part)
			l.space.overhang[number] = over
		}
		if sign < 0 && number < l.segmentOf(l.tail()) && (after == 0 || l.sparse(after) != l.sparse(before)) {
			l.askToTidy()
		}
	}
}

// sparse reports whether so little is live in a segment that it is worth copying.
// When space is short, less gain is worth having.
func (l *Log) sparse(live int64) bool {
	switch {
	case l.space.full == nil:
		return live <= l.segmentSize/2
	case l.space.squeezed:
		return live <= l.segmentSize-l.segmentSize/squeezeShare
	}
	return live <= l.segmentSize*3/4
}

// Untidy receives a value when there may be space to reclaim or to prepare.
func (l *Log) Untidy() <-chan struct{} { return l.untidy }

func (l *Log) askToTidy() {
	select {
	case l.untidy <- struct{}{}:
	default:
	}
}

var errReplicasFull = fmt.Errorf("%w: the disks of too many replicas are full: "+
	"take messages off their queues, or free some space where `barge status` says", ErrFull)

// makeRoom is extendTo for room that is to be promised.
func (l *Log) makeRoom(pos, limit int64) error {
	l.mu.Lock()
	ceiling := l.space.followers.Ceiling
	l.mu.Unlock()
	if pos > ceiling {
		return errReplicasFull
	}
	return l.extendTo(pos, limit)
}

// extendTo creates segments until the log can be written up to pos.
func (l *Log) extendTo(pos, limit int64) error {
	for {
		if done, err := l.extendOnce(pos, limit); done || err != nil {
			return err
		}
	}
}

func (l *Log) extendOnce(pos, limit int64) (done bool, err error) {
	l.extending.Lock()
	defer l.extending.Unlock()
	l.mu.Lock()
	done, err = l.writableEnd() >= pos, l.err
	number, used := l.space.end, int64(len(l.space.live))*l.segmentSize
	l.mu.Unlock()
	if done || err != nil {
		return done, err
	}
	if used > limit-l.segmentSize {
		return false, fmt.Errorf("%w: the store has reached max_disk (%d MiB): take messages off their queues, or raise max_disk", ErrFull, limit>>20)
	}
	err = createSegment(l.fs, number, l.segmentSize)
	if errors.Is(err, errNoRoom) {
		return false, fmt.Errorf("%w: the disk under %s is full: take messages off their queues, or free some space", ErrFull, l.fs.Path(""))
	} else if err != nil {
		return false, l.fail(err)
	}
	l.addSegment(false)
	return false, nil
}

func (l *Log) addSegment(recycled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.live[l.space.end] += 0 // a blob may have been counted in it already
	l.space.recycled[l.space.end] = recycled
	l.space.end++
}

func (s *space) forget(number int64) {
	delete(s.live, number)
	delete(s.overhang, number)
	delete(s.recycled, number)
}

// Tidy recycles or removes the segments that nothing needs, and prepares those
// that will be needed soon.
func (l *Log) Tidy() error {
	retireDead := l.retireDead
	if l.lead != nil {
		retireDead = l.announceDead
	}
	if err := retireDead(); err != nil {
		return err
	}
	return l.trimAndPrepare()
}

// dead lists the segments before the checkpoint that nothing here needs.
func (l *Log) dead() (dead []int64) {
	for _, number := range slices.Sorted(maps.Keys(l.space.live)) {
		if number < l.segmentOf(l.space.start) && l.space.live[number] == 0 && l.space.held[number] == 0 {
			dead = append(dead, number)
		}
	}
	return dead
}

func (l *Log) retireDead() error {
	l.mu.Lock()
	dead := l.dead()
	l.mu.Unlock()
	if len(dead) > 0 {
		// The commits that dropped their blobs must outlive a power cut.
		if err := l.Flush(); err != nil {
			return err
		}
	}
	for _, number := range dead {
		if err := l.retire(number); err != nil {
			return l.fail(err)
		}
	}
	return nil
}

func (l *Log) trimAndPrepare() error {
	for trimmed := true; trimmed; {
		var err error
		if trimmed, err = l.trimSpare(); err != nil {
			return l.fail(err)
		}
	}
	return l.prepare()
}

// surplus returns how many segments the log has beyond those worth keeping.
func (l *Log) surplus() int64 {
	ahead := l.segmentOf(l.writableEnd()) - l.segmentOf(l.reservedEnd()+l.space.headroom)
	overLimit := int64(len(l.space.live)) - l.space.limit/l.segmentSize
	spare := spareSegments + l.segmentOf(l.standingInterval()) // which will all be needed again
	return max(ahead-spare, min(overLimit, ahead-readySegments-1))
}

func (l *Log) retire(number int64) error {
	l.extending.Lock()
	defer l.extending.Unlock()
	l.reader.forget(number)
	l.mu.Lock()
	l.space.forget(number)
	wanted, end := l.surplus() < 0, l.space.end
	l.mu.Unlock()
	if !wanted {
		return l.fs.Remove(segmentName(number))
	}
	if err := nameSegment(l.fs, segmentName(number), end); err != nil {
		return err
	}
	l.addSegment(true)
	return nil
}

// trimSpare removes the last segment if a drained backlog has left it spare.
func (l *Log) trimSpare() (trimmed bool, err error) {
	l.extending.Lock()
	defer l.extending.Unlock()
	l.mu.Lock()
	if trimmed = l.surplus() > 0; trimmed {
		l.space.end--
		l.space.forget(l.space.end)
	}
	last := l.space.end
	l.mu.Unlock()
	if !trimmed {
		return false, nil
	}
	l.reader.forget(last)
	if err := l.fs.Remove(segmentName(last)); err != nil {
		return false, err
	}
	return true, l.fs.SyncDir()
}

func (l *Log) prepare() error {
	l.Survey()
	l.mu.Lock()
	want, limit := l.reservedEnd()+l.space.headroom+readySegments*l.segmentSize, l.space.limit
	l.mu.Unlock()
	err := l.makeRoom(want, limit)
	if err != nil && !errors.Is(err, ErrFull) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.full = err
	if l.reservedEnd()+l.space.headroom+l.segmentSize <= l.usableEnd() {
		l.space.squeezed = false
	}
	return nil
}
