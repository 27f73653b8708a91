package store

import "github.com/bargemq/barge/ipc/codec"

const (
	// checkpointSegments is how far the log grows between small checkpoints.
	checkpointSegments = 8
	// checkpointRatio keeps large ones to a fraction of what is written.
	checkpointRatio = 4
	// standingRatio does so for a large part that is not blobs', such as keys, where the disk has room to spare.
	standingRatio = 16
	largeStanding = 1 << 20
)

func (l *Log) snapshotSize() int64 { return l.space.standing + l.space.blobs*snapshotPerBlob }

// standingInterval is how far the log grows between checkpoints, for the sake of a large part that is not blobs'.
func (l *Log) standingInterval() int64 {
	if l.space.standing < largeStanding {
		return 0
	}
	return min(standingRatio*l.space.standing, l.space.limit/4, l.space.reach/4)
}

// CheckpointDue reports whether a checkpoint would pay: by shortening replay
// or, when space is short, by freeing more than it takes.
func (l *Log) CheckpointDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loanable() < 0 {
		return false // draining needs what room is left, and will make more
	}
	if l.space.full == nil {
		interval := min(checkpointSegments*l.segmentSize, l.space.limit/4)
		return l.tail()-l.space.start >= max(interval, l.standingInterval(), checkpointRatio*l.snapshotSize())
	}
	var gain int64
	for number := l.segmentOf(l.space.start); number < l.segmentOf(l.tail()); number++ {
		if live := l.space.live[number]; l.sparse(live) {
			gain += l.segmentSize - live
		}
	}
	// The last snapshot lies in those segments too, and will only be replaced.
	return gain > l.snapshotSize()+l.segmentSize/4
}

// A Checkpoint records the state at one position, while the log goes on.
type Checkpoint struct {
	log  *Log
	mark checkpointMark
}

// A checkpointMark has the fields of the anchor that say where a checkpoint is.
type checkpointMark struct {
	start, snapshotEnd int64
	term               uint32
	index              Index
}

func (m *checkpointMark) Fields(c *codec.Codec) {
	codec.Int(c, &m.start)
	codec.Int(c, &m.snapshotEnd)
	codec.Int(c, &m.term)
	codec.Int(c, &m.index)
}

// moveAnchor makes a checkpoint the one that recovery starts from. base is zero unless the log is a replica's.
func (l *Log) moveAnchor(to checkpointMark, base boundary) error {
	err := l.editAnchor(func(a *anchor) {
		a.checkpointMark = to
		a.replica.base = base
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.space.start = to.start
	return nil
}

// BeginCheckpoint marks the position. The caller copies its state in the same
// breath, with no Commit between.
func (l *Log) BeginCheckpoint() *Checkpoint {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealOps(kindCommit)
	if l.lead != nil {
		l.endEntry(false)
	}
	return &Checkpoint{l, checkpointMark{start: l.tail(), term: l.term, index: l.next - 1}}
}

// Write adds operations that rebuild a part of the state.
func (c *Checkpoint) Write(ops []byte) error {
	c.log.mu.Lock()
	c.log.appendRecord(kindSnapshot, ops)
	c.mark.snapshotEnd = c.log.tail()
	c.log.mu.Unlock()
	return c.log.Flush()
}

// Finish makes this the checkpoint that recovery starts from.
func (c *Checkpoint) Finish() error {
	if c.log.lead != nil {
		return c.log.announceCheckpoint(c.mark)
	}
	if err := c.log.Flush(); err != nil {
		return err
	}
	return c.log.moveAnchor(c.mark, boundary{})
}
