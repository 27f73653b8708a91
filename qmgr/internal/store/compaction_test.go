package store_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

var churns = flag.Uint64("churns", 60, "how many seeds churn a full log")

// A keeper holds blobs in a log, and maintains it as the engine does.
type keeper struct {
	*testing.T
	*rand.Rand
	disk  *memfs.FS
	log   *store.Log
	blobs []store.Ref // in the order of their queues, which is not that of the log
}

const (
	standing   = 2000
	commitSize = 40
)

func newKeeper(t *testing.T, seed uint64) *keeper {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	l.SetLimits(0, standing)
	return &keeper{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), disk: disk, log: l}
}

func (k *keeper) commit() { k.log.Commit(make([]byte, commitSize)) }

func (k *keeper) put(size int) store.Ref {
	require.NoError(k, k.log.Reserve(size))
	ref := k.log.AppendBlob(make([]byte, size))
	k.commit()
	return ref
}

// fill adds blobs until one is refused.
func (k *keeper) fill(largest int) {
	for size := 1 + k.IntN(largest); k.log.Reserve(size) == nil; size = 1 + k.IntN(largest) {
		k.blobs = slices.Insert(k.blobs, k.IntN(len(k.blobs)+1), k.put(size))
	}
}

func (k *keeper) drop(count int) {
	for _, ref := range k.blobs[:count] {
		k.commit()
		k.log.Release(ref)
	}
	k.blobs = k.blobs[count:]
}

func (k *keeper) checkpoint() {
	checkpoint := k.log.BeginCheckpoint()
	require.NoError(k, checkpoint.Write(make([]byte, standing+20*len(k.blobs))))
	require.NoError(k, checkpoint.Finish())
}

// maintain goes on for as long as the log calls for it.
func (k *keeper) maintain() {
	require.NoError(k, k.log.Flush())
	for rounds := 0; rounds == 0 || len(k.log.Untidy()) > 0; rounds++ {
		require.Less(k, rounds, 300, "the log is never tidy")
		select {
		case <-k.log.Untidy():
		default:
		}
		if k.log.CheckpointDue() {
			k.checkpoint()
		}
		require.NoError(k, k.log.Tidy())
		if sparse, due := k.log.CompactionDue(); due {
			k.compact(sparse)
			require.NoError(k, k.log.Tidy())
		}
	}
}

func (k *keeper) compact(sparse store.Sparse) {
	for i, ref := range k.blobs {
		if !sparse.Holds(ref) {
			continue
		}
		moved, room, err := k.log.Copy(ref)
		require.NoError(k, err)
		if !room {
			return
		}
		k.commit()
		k.log.Release(ref)
		k.blobs[i] = moved
	}
}

// The blobs are so large that many lie in two segments.
func TestFullLogWinsBackTheRoomThatIsFreed(t *testing.T) {
	for seed := range *churns {
		k := newKeeper(t, seed)
		k.disk.SetCapacity(96 << 10)
		for range 100 {
			k.fill(3000)
			k.log.Squeeze()
			k.drop(min(k.IntN(5), len(k.blobs)))
			k.maintain()
			free, _ := k.log.Room()
			if free >= 2*segmentSize {
				require.NoError(t, k.log.Reserve(100), "seed %d: %d bytes are free, but cannot be had", seed, free)
			}
		}
	}
}

// Each segment has blobs of two queues, so to copy the first queue empties none.
func TestDiskThatFillsDuringCompactionLeavesRoomToGoOn(t *testing.T) {
	const size = 950
	k := newKeeper(t, 0)
	var dead, first, second []store.Ref
	for range 35 {
		first = append(first, k.put(size))
		second = append(second, k.put(size))
		dead = append(dead, k.put(segmentSize-2*size))
	}
	k.blobs = slices.Concat(dead, first, second)
	k.drop(len(dead))
	k.checkpoint()
	require.NoError(t, k.log.Tidy())
	sparse, due := k.log.CompactionDue()
	require.True(t, due)
	k.disk.SetCapacity(k.disk.Used())
	k.compact(sparse)
	k.maintain()
	require.NoError(t, k.log.Reserve(10*segmentSize))
}

// Such a blob may be too large to copy while the disk does not yet count as full.
func TestCompactionOfBlobsOfSeveralSegmentsEnds(t *testing.T) {
	for seed := range *churns / 6 {
		k := newKeeper(t, seed)
		for range 60 {
			k.fill(4 * segmentSize)
			k.drop(min(k.IntN(8), len(k.blobs)))
			k.maintain()
		}
	}
}

// putLargeBlobs leaves less than room free. Each gap is a small blob between two large ones.
func (k *keeper) putLargeBlobs(room int) (live, gaps []store.Ref) {
	const large = 10_000
	live = append(live, k.put(3200))
	for k.log.Reserve(room) == nil {
		live = append(live, k.put(large))
		gaps = append(gaps, k.put(3*segmentSize-large-32))
	}
	return append(live, k.put(large)), gaps
}

// There is room to copy one of the blobs that reach into a sparse segment, but not both.
func TestFullLogEmptiesSegmentsBetweenLargeBlobs(t *testing.T) {
	k := newKeeper(t, 0)
	live, gaps := k.putLargeBlobs(6 * segmentSize)
	k.fill(200)
	k.blobs = slices.Concat(gaps, live, k.blobs)
	k.drop(len(gaps))
	k.maintain()
	require.NoError(t, k.log.Reserve(segmentSize))
}

// The segment that needs least copying has a blob for which there is no room.
func TestFullLogPassesOverABlobTooLargeToCopy(t *testing.T) {
	k := newKeeper(t, 0)
	live, gaps := k.putLargeBlobs(12 * segmentSize)
	live = append(live, k.put(4000), k.put(18_500))
	gaps = append(gaps, k.put(4200))
	require.NoError(t, k.log.Tidy())
	for k.log.Reserve(200) == nil {
		live = append(live, k.put(200))
	}
	k.blobs = slices.Concat(gaps, live)
	k.drop(len(gaps))
	k.maintain()
	require.NoError(t, k.log.Reserve(2*segmentSize))
}

// A backup holds its segments, so to empty them would repay no loan.
func TestFullLogDrainsWhileItIsHeld(t *testing.T) {
	k := newKeeper(t, 0)
	k.fill(1000)
	k.drop(len(k.blobs) / 3)
	reader := k.log.Hold()
	for len(k.blobs) > 10 {
		k.maintain()
		k.drop(1)
	}
	reader.Close()
	k.maintain()
	require.NoError(t, k.log.Reserve(diskSize*3/4))
}

// Blobs too large to move keep the log full, and the small ones gain nothing by moving.
func TestSqueezedLogComesToRest(t *testing.T) {
	for seed := range *churns {
		k := newKeeper(t, seed)
		var gaps []store.Ref
		for k.log.Reserve(8*segmentSize) == nil {
			k.blobs = append(k.blobs, k.put(2*segmentSize+k.IntN(4*segmentSize)))
			gaps = append(gaps, k.put(k.IntN(3000)))
		}
		require.NoError(t, k.log.Tidy())
		for k.log.Reserve(300) == nil {
			k.blobs = append(k.blobs, k.put(300))
		}
		k.blobs = slices.Concat(gaps, k.blobs)
		k.drop(len(gaps))
		k.log.Squeeze()
		k.maintain()
		rested := slices.Clone(k.blobs)
		k.maintain()
		require.Equal(t, rested, k.blobs, "seed %d", seed)
	}
}
