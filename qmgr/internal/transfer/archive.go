package transfer

import (
	"cmp"
	"slices"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/journal"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A sender with keep_sent archives what is confirmed. All archives together take at most a share of the room
// that is free, so they shrink to nothing as new messages fill the store.
const (
	archiveShare       = 4
	maxArchiveBytes    = 1 << 30
	maxArchiveMessages = 1_000_000
	// archiveOverhead is the room that the store keeps for each message, besides its bytes.
	archiveOverhead = 256
	// archiveMargin counts the segments that are left out of the share, since room is freed in those.
	archiveMargin = 4
	// trimSlice is how many messages go under one hold of the lock.
	trimSlice = 512
	// trimPause is the least time between looks for messages that have had their time.
	trimPause = time.Second
)

// archiving is a Table's part in that.
type archiving struct {
	trimming queues.Timer
	budget   int64
}

// confirm ends the doubt about the messages up to a position.
func (t *Table) confirm(seq *sequence, last wire.Position, partner string) {
	now := t.queues.Now()
	if t.queues.Journal != nil {
		for _, p := range seq.Doubt[:last.Number-seq.DoubtFrom.Number+1] {
			t.queues.Note(journal.Crossed, p, partner)
		}
	}
	keep := time.Duration(t.state.Catalog.Channels[seq.Key.Channel].KeepSent)
	if a := t.state.ArchiveOf(seq.ID); keep == 0 && (a == nil || len(a.Order) == 0) {
		t.state.Confirm(seq.ID, last)
		return
	}
	t.state.ConfirmAndArchive(seq.ID, last, uint32(now.Unix()))
	if t.overArchived() {
		keep = 0
	}
	t.trimAt(now.Add(keep))
}

func (t *Table) archivedWeight() int64 {
	return t.state.Archived.Bytes + t.state.Archived.Messages*archiveOverhead
}

func (t *Table) overArchived() bool {
	return t.archivedWeight() > t.budget || t.state.Archived.Messages > maxArchiveMessages
}

func (t *Table) trimAt(at time.Time) {
	if t.trimming.Ring == nil {
		t.trimming.Ring = t.trimArchives
	}
	t.queues.Timers.Set(&t.trimming, at)
}

// ReviewArchives is for when the disk or the definitions may have changed.
func (t *Table) ReviewArchives() {
	if t.state.Archived.Messages > 0 {
		t.trimAt(t.queues.Now())
	}
}

func (t *Table) measureBudget() {
	free, _ := t.queues.DiskRoom()
	free += t.archivedWeight() - archiveMargin*t.log.SegmentSize() - t.queues.Room.Headroom - t.queues.Room.Promised
	t.budget = min(max(free, 0)/archiveShare, maxArchiveBytes)
	if _, full := t.log.Usage(); full != nil {
		t.budget = 0
	}
}

// trimArchives deletes a slice of what has had its time or, failing that, of the largest archive if there is too much.
func (t *Table) trimArchives() {
	defer t.queues.Commit()
	defer t.queues.UpdateLimits()
	t.measureBudget()
	now := t.queues.Now()
	archives := slices.DeleteFunc(t.state.Archives(), func(a *state.Archive) bool { return len(a.Order) == 0 })
	left := trimSlice
	for _, a := range archives {
		count, next := t.outlived(a, now, left)
		if count > 0 {
			t.state.TrimArchive(a, count)
			left -= count
		}
		if len(a.Order) > 0 {
			t.trimAt(next)
		}
	}
	if !t.overArchived() {
		return
	}
	largest := slices.MaxFunc(archives, func(a, b *state.Archive) int { return cmp.Compare(weightOf(a), weightOf(b)) })
	t.state.TrimArchive(largest, t.surplusOf(largest))
	t.trimAt(now)
}

func weightOf(a *state.Archive) int64 { return a.Bytes + int64(len(a.Order))*archiveOverhead }

// outlived counts, up to a limit, the messages that have had their time. It also says when to look again.
func (t *Table) outlived(a *state.Archive, now time.Time, limit int) (count int, next time.Time) {
	keep := time.Duration(t.state.Catalog.Channels[t.sequences[a.Sequence].Key.Channel].KeepSent)
	for _, p := range a.Order[:min(len(a.Order), limit)] {
		due := time.Unix(int64(t.state.Entry(p).Arrived), 0).Add(keep)
		if keep > 0 && due.Add(time.Second).After(now) { // since Arrived is rounded down
			return count, due.Add(max(trimPause, keep/100) + time.Second)
		}
		count++
	}
	return count, now
}

// surplusOf returns how many of an archive's should go, at most a slice, for all to fit with a little to spare.
func (t *Table) surplusOf(a *state.Archive) (count int) {
	const spareShare = 64
	bytes := t.archivedWeight() - t.budget + t.budget/spareShare
	messages := t.state.Archived.Messages - maxArchiveMessages + maxArchiveMessages/spareShare
	for count < min(len(a.Order), trimSlice) && (bytes > 0 || messages > 0) {
		bytes -= t.queues.Weight(t.state.Entry(a.Order[count])) + archiveOverhead
		messages--
		count++
	}
	return count
}
