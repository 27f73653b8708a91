// Package store is qmgr's append-only log.
//
// The log is one run of records, cut into segment files of equal size without
// regard to where records end. Blobs hold messages. Commits hold the caller's
// operations, which refer to blobs by position; the store does not look inside
// either. A checkpoint is written into the log too, and the anchor file points
// at the latest.
//
// Invariants:
//   - A commit is replayed whole or not at all, and only with all before it.
//   - The segment after the one being written exists, so a lost last segment shows.
//   - A segment is given up only when it lies before the last checkpoint, holds no
//     live blob, and the commits that say so are synced.
//   - After any failed write or sync the log refuses all work. What the kernel did
//     with those pages is unknown, so only recovery may carry on.
//
// A replicated manager has the same records at the same positions on each machine: see Replica.
//
// The store leaves no goroutine running: callers of Sync take turns to write for everyone.
package store

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/bargemq/barge/ipc/codec"
)

const (
	// MaxOps is the most that one Commit may add.
	MaxOps = 12 << 20

	sealAt        = 256 << 10 // gathered operations that get a record before the next sync
	backlogAt     = 4 << 20   // unwritten bytes at which appenders should wait
	maxKeptBuffer = 1 << 20
	readAhead     = 128 << 10
)

// An Index numbers a commit record.
type Index uint64

// A Ref locates a blob.
type Ref struct {
	Pos  int64
	Size uint32
}

func (r Ref) recordSize() int64 { return headerSize + int64(r.Size) }

// A Log is safe for concurrent use, except that the caller serialises ReadBlob,
// and likewise the calls that reclaim space.
type Log struct {
	format
	fs      FS
	id      [16]byte
	term    uint32
	reader  *segmentReader
	durable atomic.Uint64 // the last synced Index
	failed  chan struct{}
	untidy  chan struct{}
	lead    *lead // nil unless the log is replicated, and this machine leads

	cache   window // ReadBlob's
	recent  []byte // likewise
	lastEnd int64  // where the blob that it last read ended

	writer    segmentWriter // belongs to whoever set flushing, or to the Replica
	extending sync.Mutex    // held, before mu, to add or remove a segment
	anchoring sync.Mutex    // held, before mu, to use anchor
	anchor    anchor

	mu       sync.Mutex
	flushed  sync.Cond
	flushing bool
	err      error
	codec    codec.Codec
	ops      []byte // operations that commit next will hold
	next     Index
	filling  window // records not yet handed to the disk
	written  window // those being written, or written last
	lately   int    // about the most that the last few flushes have written
	synced   int64  // the position up to which the log is durable
	space    space
}

// ID returns the store's identity.
func (l *Log) ID() [16]byte { return l.id }

// AppendBlob adds data, which stays readable until it is released. The caller
// has reserved the room.
func (l *Log) AppendBlob(data []byte) Ref {
	l.mu.Lock()
	defer l.mu.Unlock()
	ref := Ref{Pos: l.tail(), Size: uint32(len(data))}
	l.appendRecord(kindBlob, data)
	l.account(ref, +1)
	return ref
}

// Commit adds operations that take effect together, and returns the index to
// Sync. Operations from several calls may share a record.
func (l *Log) Commit(ops []byte) Index {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := l.next
	if l.ops = append(l.ops, ops...); len(l.ops) >= sealAt {
		l.sealOps(kindCommit)
	}
	return index
}

// Sync returns once the commit at index is durable.
func (l *Log) Sync(index Index) error {
	if l.Synced(index) {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.Synced(index) {
		switch {
		case l.err != nil:
			return l.err
		case l.flushing:
			l.flushed.Wait()
		default:
			l.flush(kindCommit)
		}
	}
	return nil
}

// Synced reports whether the commit at index is durable.
func (l *Log) Synced(index Index) bool { return Index(l.durable.Load()) >= index }

// Flush makes all that was appended durable.
func (l *Log) Flush() error {
	l.mu.Lock()
	index := l.next
	if len(l.ops)+len(l.filling.buf) == 0 {
		index--
	}
	l.mu.Unlock()
	return l.Sync(index)
}

// Unwritten returns how much is waiting to be written.
func (l *Log) Unwritten() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.filling.buf)
}

// Pace flushes if that is much, which bounds the log's memory.
func (l *Log) Pace() error {
	if !l.Backlogged() {
		return nil
	}
	return l.Flush()
}

func (l *Log) tail() int64 { return l.filling.pos + int64(len(l.filling.buf)) }

func (l *Log) appendRecord(kind recordKind, payload []byte) {
	start := l.beginRecord()
	l.filling.buf = append(l.filling.buf, payload...)
	l.endRecord(start, kind)
}

func (l *Log) sealOps(kind recordKind) {
	start := l.beginRecord()
	l.filling.buf = l.codec.Append(l.filling.buf, &commit{index: l.next, synced: l.synced, ops: l.ops})
	l.endRecord(start, kind)
	l.next++
	l.ops = reuse(l.ops)
}

func (l *Log) beginRecord() (start int) {
	start = len(l.filling.buf)
	l.filling.buf = append(l.filling.buf, make([]byte, headerSize)...)
	return start
}

func (l *Log) endRecord(start int, kind recordKind) {
	l.seal(l.filling.buf[start:], l.filling.pos+int64(start), l.term, kind)
	if l.lead != nil && l.tail()-l.lead.entryStart >= min(entrySize, l.segmentSize) {
		l.endEntry(false)
	}
}

// reuse empties buf, dropping memory that its last use did not need.
func reuse(buf []byte) []byte { return reuseFor(len(buf), buf) }

func reuseFor(need int, buf []byte) []byte {
	if cap(buf) > max(maxKeptBuffer, 4*need) {
		return nil
	}
	return buf[:0]
}

// flush ends what has gathered with a commit record, and writes and syncs it.
// It gives up mu meanwhile, so that the next group can gather.
func (l *Log) flush(kind recordKind) {
	l.sealOps(kind)
	var entries []Entry
	if l.lead != nil {
		entries = l.takeEntries()
	}
	index, end := l.next-1, l.tail()
	l.lately = max(len(l.filling.buf), l.lately-l.lately/16)
	l.written, l.filling = l.filling, window{pos: end, buf: reuseFor(l.lately, l.written.buf)}
	batch, allocated, recycled := l.written, l.writableEnd() >= end, l.space.recycled[l.segmentOf(end)]
	l.flushing = true
	l.mu.Unlock()

	var err error
	if entries != nil {
		err = l.lead.group.Replicate(entries)
	} else {
		err = l.write(batch, allocated, recycled)
	}

	l.mu.Lock()
	l.flushing = false
	l.flushed.Broadcast()
	if err != nil {
		l.failLocked(err)
		return
	}
	l.synced = end
	l.durable.Store(uint64(index))
	if l.segmentOf(end) != l.segmentOf(batch.pos) {
		l.askToTidy()
	}
}

// write syncs a batch at the log's tail, given what was known of its last segment.
func (l *Log) write(batch window, allocated, recycled bool) error {
	if !allocated {
		if err := l.extendTo(batch.pos+int64(len(batch.buf)), unlimited); err != nil {
			return err
		}
	}
	return l.writer.writeGroup(batch.buf, batch.pos, recycled)
}

// ReadBlob returns a blob's data, which is valid until the next call. Any error
// fails the log.
func (l *Log) ReadBlob(ref Ref) ([]byte, error) {
	raw, ok := l.cache.slice(ref.Pos, ref.recordSize())
	if !ok {
		if data, recent := l.recentBlob(ref); recent {
			return data, nil
		}
		if err := l.loadBlob(ref); err != nil {
			return nil, l.fail(err)
		}
		raw = l.cache.buf[:ref.recordSize()]
	}
	l.lastEnd = ref.Pos + ref.recordSize()
	rec, ok := l.parse(raw, ref.Pos)
	if !ok || rec.kind != kindBlob {
		return nil, l.fail(l.reader.damage(ref.Pos, badBlob))
	}
	return rec.payload, nil
}

// recentBlob returns a copy of a blob that is still in memory. No disk has had a part in it, so it needs no check.
func (l *Log) recentBlob(ref Ref) (data []byte, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	raw, ok := l.filling.slice(ref.Pos, ref.recordSize())
	if !ok {
		raw, ok = l.written.slice(ref.Pos, ref.recordSize())
	}
	if !ok {
		return nil, false
	}
	l.lastEnd = ref.Pos + ref.recordSize()
	l.recent = append(reuse(l.recent), raw[headerSize:]...)
	return l.recent, true
}

// loadBlob makes the cache start with ref's record, which is on the disk.
func (l *Log) loadBlob(ref Ref) error {
	size := ref.recordSize()
	l.mu.Lock()
	synced := l.synced
	l.mu.Unlock()
	if gap := ref.Pos - l.lastEnd; gap >= 0 && gap < readAhead/8 {
		// The next segment may have been given up.
		size = max(size, min(readAhead, synced-ref.Pos, l.leftIn(ref.Pos)))
	}
	return l.cache.load(l.reader, ref.Pos, size)
}

// Failed is closed when the log fails.
func (l *Log) Failed() <-chan struct{} { return l.failed }

// Err returns what made the log fail, or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *Log) fail(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failLocked(err)
	return err
}

func (l *Log) failLocked(err error) {
	if l.err == nil {
		l.err = err
		close(l.failed)
	}
}

// Close flushes and closes the log, which nobody else may be using.
func (l *Log) Close() error {
	err := l.Flush()
	if err == nil {
		err = l.Vouch()
	}
	if l.lead != nil {
		return err // the files are the Replica's
	}
	l.reader.close()
	return errors.Join(err, l.writer.close())
}
