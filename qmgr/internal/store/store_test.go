package store_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	mathrand "math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/qmgr/internal/store"
	"github.com/bargemq/barge/qmgr/store/memfs"
)

const (
	diskSize    = 256 << 10
	segmentSize = 4 << 10
)

func segment(n int) string { return fmt.Sprintf("%012d.log", n) }

// open returns the log and all the operations that it replayed.
func open(fs store.FS) (*store.Log, string, error) {
	var replayed strings.Builder
	l, err := store.Open(fs, rand.Reader, func(ops []byte) error {
		replayed.Write(ops)
		return nil
	})
	return l, replayed.String(), err
}

func mustOpen(t *testing.T, fs store.FS) (*store.Log, string) {
	t.Helper()
	l, replayed, err := open(fs)
	require.NoError(t, err)
	return l, replayed
}

func commit(t *testing.T, l *store.Log, ops ...string) {
	t.Helper()
	for _, op := range ops {
		require.NoError(t, l.Sync(l.Commit([]byte(op))))
	}
}

// flip damages the first byte of text, wherever in the log it is.
func flip(t *testing.T, disk *memfs.FS, text string) {
	t.Helper()
	files, err := disk.List()
	require.NoError(t, err)
	found := false
	for name := range files {
		disk.Damage(name, func(data []byte) []byte {
			if at := bytes.Index(data, []byte(text)); at >= 0 {
				data[at] ^= 1
				found = true
			}
			return data
		})
	}
	require.True(t, found)
}

func TestRecovery(t *testing.T) {
	filler := strings.Repeat(".", 3000)
	ops := []string{"<one>" + filler, "<two>" + filler, "<three>" + filler, "<last>"}
	all := strings.Join(ops, "")
	flipping := func(text string) func(*testing.T, *memfs.FS) {
		return func(t *testing.T, disk *memfs.FS) { flip(t, disk, text) }
	}
	removing := func(names ...string) func(*testing.T, *memfs.FS) {
		return func(t *testing.T, disk *memfs.FS) {
			for _, name := range names {
				require.NoError(t, disk.Remove(name))
			}
		}
	}
	editing := func(name string, edit func([]byte) []byte) func(*testing.T, *memfs.FS) {
		return func(_ *testing.T, disk *memfs.FS) { disk.Damage(name, edit) }
	}
	newerVersion := func(data []byte) []byte {
		data[8] = 3
		binary.LittleEndian.PutUint32(data[508:], crc32.Checksum(data[:508], crc32.MakeTable(crc32.Castagnoli)))
		return data
	}
	for _, c := range []struct {
		name    string
		closed  bool
		harm    func(*testing.T, *memfs.FS)
		want    string // replayed
		file    string // or else the damage
		problem string
	}{
		{name: "nothing wrong", harm: removing(), want: all},
		{name: "last write torn", harm: flipping("<last>"), want: strings.Join(ops[:3], "")},
		{name: "last write damaged after a clean stop", closed: true, harm: flipping("<last>"), file: segment(2), problem: "had been synced"},
		{name: "last write but one damaged", harm: flipping("<three>"), file: segment(1), problem: "had been synced"},
		{name: "first write damaged", harm: flipping("<one>"), file: segment(0), problem: "had been synced"},
		{name: "segment zeroed", harm: editing(segment(1), func(d []byte) []byte { clear(d); return d }), file: segment(0), problem: "had been synced"},
		{name: "segment cut short", harm: editing(segment(2), func(d []byte) []byte { return d[:100] }), file: segment(2), problem: "has 100 bytes"},
		{name: "first segment missing", harm: removing(segment(0)), file: segment(0), problem: "missing"},
		{name: "middle segment missing", harm: removing(segment(1)), file: segment(1), problem: "missing"},
		{name: "last written segment missing", harm: removing(segment(2)), file: segment(2), problem: "missing"},
		{name: "last two segments missing", harm: removing(segment(2), segment(3)), file: segment(2), problem: "missing"},
		{name: "anchor missing", harm: removing("anchor"), file: "anchor", problem: "missing"},
		{name: "one copy of the anchor damaged", harm: editing("anchor", func(d []byte) []byte { d[20]++; return d }), want: all},
		{name: "both copies damaged", harm: editing("anchor", func(d []byte) []byte { d[20]++; d[4116]++; return d }), file: "anchor", problem: "both"},
		{name: "anchor emptied", harm: editing("anchor", func([]byte) []byte { return nil }), file: "anchor", problem: "both"},
		{name: "newer version", harm: editing("anchor", newerVersion), file: "anchor", problem: "format version 3"},
	} {
		t.Run(c.name, func(t *testing.T) {
			disk := memfs.New(diskSize)
			l, _ := mustOpen(t, disk)
			if commit(t, l, ops...); c.closed {
				require.NoError(t, l.Close())
			}
			c.harm(t, disk)
			if c.file == "" {
				_, replayed := mustOpen(t, disk)
				require.Equal(t, c.want, replayed)
				return
			}
			disk.Before = func(op memfs.Op, name string) error {
				t.Errorf("a damaged store was changed: %s %s", op, name)
				return nil
			}
			_, _, err := open(disk)
			var damage *store.DamageError
			require.ErrorAs(t, err, &damage)
			require.Equal(t, disk.Path(c.file), damage.Path)
			require.Contains(t, damage.Problem, c.problem)
		})
	}
}

func TestPowerCutWhileTheStoreIsMade(t *testing.T) {
	random := mathrand.New(mathrand.NewPCG(1, 1))
	disk := memfs.New(diskSize)
	disk.Before = func(memfs.Op, string) error {
		for range 20 {
			l, replayed := mustOpen(t, disk.AfterPowerCut(random))
			require.Empty(t, replayed)
			commit(t, l, "works")
		}
		return nil
	}
	mustOpen(t, disk)
}

// What a torn write left further on must not come back to life when later
// records happen to end just where it begins.
func TestRecordsBeyondATornTailStayDead(t *testing.T) {
	for size := range 100 {
		disk := memfs.New(diskSize)
		l, _ := mustOpen(t, disk)
		l.AppendBlob([]byte("<torn>" + strings.Repeat(".", 100)))
		commit(t, l, "<never confirmed>")
		flip(t, disk, "<torn>")

		l, _ = mustOpen(t, disk)
		confirmed := strings.Repeat("+", size)
		commit(t, l, confirmed)
		_, replayed := mustOpen(t, disk)
		require.Equal(t, confirmed, replayed)
	}
}

func TestFailedSyncIsNeverRetried(t *testing.T) {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	commit(t, l, "<safe>")
	syncs := 0
	disk.Before = func(op memfs.Op, _ string) error {
		if op != memfs.Sync {
			return nil
		}
		syncs++
		return syscall.EIO
	}
	cached := strings.Repeat("<only in the page cache>", 100)
	index := l.Commit([]byte(cached))
	require.ErrorIs(t, l.Sync(index), syscall.EIO)
	require.ErrorIs(t, l.Sync(index), syscall.EIO)
	require.ErrorIs(t, l.Sync(l.Commit([]byte("<later>"))), syscall.EIO)
	require.Equal(t, 1, syncs)
	<-l.Failed()

	// The next process can read those pages, so it must make them real.
	disk = disk.AfterKill()
	_, served := mustOpen(t, disk)
	require.Equal(t, "<safe>"+cached, served)
	_, afterPowerCut := mustOpen(t, disk.AfterPowerCut(mathrand.New(mathrand.NewPCG(1, 1))))
	require.Equal(t, served, afterPowerCut)
}

func TestCommitsThatWaitShareOneSync(t *testing.T) {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	syncing, carryOn := make(chan struct{}, 100), make(chan struct{})
	disk.Before = func(op memfs.Op, _ string) error {
		if op == memfs.Sync {
			syncing <- struct{}{}
			<-carryOn
		}
		return nil
	}
	var waiters sync.WaitGroup
	await := func(index store.Index) { waiters.Go(func() { assert.NoError(t, l.Sync(index)) }) }
	first := l.Commit([]byte("x"))
	await(first)
	<-syncing
	for range 50 {
		await(l.Commit([]byte("x")))
	}
	require.False(t, l.Synced(first))
	close(carryOn)
	waiters.Wait()
	require.Len(t, syncing, 1)
}

func TestDamagedBlobIsNeverServed(t *testing.T) {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	ref := l.AppendBlob([]byte("<body>"))
	commit(t, l, "a", "b")
	flip(t, disk, "<body>")
	_, err := l.ReadBlob(ref)
	require.Equal(t, &store.DamageError{Path: disk.Path(segment(0)), Offset: ref.Pos, Problem: "a message fails its checksum"}, err)
	require.Equal(t, err, l.Err())
}

func TestCheckpointReplacesWhatCameBefore(t *testing.T) {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	spanning := bytes.Repeat([]byte("kept "), segmentSize/2)
	kept := l.AppendBlob(spanning)
	l.Release(l.AppendBlob(make([]byte, 4*segmentSize)))
	commit(t, l, "<old>")
	checkpoint := l.BeginCheckpoint()
	commit(t, l, "<during>")
	require.NoError(t, checkpoint.Write([]byte("<snapshot>")))
	require.NoError(t, checkpoint.Finish())
	require.NoError(t, l.Tidy())
	commit(t, l, "<after>")

	files, err := disk.List()
	require.NoError(t, err)
	require.NotContains(t, files, segment(4))
	l, replayed := mustOpen(t, disk.AfterKill())
	require.Equal(t, "<snapshot><during><after>", replayed)
	require.NoError(t, l.Retain(kept))
	data, err := l.ReadBlob(kept)
	require.NoError(t, err)
	require.Equal(t, spanning, data)

	require.NoError(t, disk.Remove(segment(1)))
	l, _ = mustOpen(t, disk)
	require.ErrorContains(t, l.Retain(kept), segment(1)+": the file is missing")
}

func TestRealDirectory(t *testing.T) {
	dir := store.Dir(t.TempDir())
	l, _ := mustOpen(t, dir)
	id := l.ID()
	body := bytes.Repeat([]byte("large"), 1<<20)
	require.NoError(t, l.Reserve(len(body)))
	ref := l.AppendBlob(body)
	commit(t, l, "<put>")
	require.NoError(t, l.Close())

	l, replayed := mustOpen(t, dir)
	require.Equal(t, "<put>", replayed)
	require.Equal(t, id, l.ID())
	data, err := l.ReadBlob(ref)
	require.NoError(t, err)
	require.True(t, bytes.Equal(body, data))
	require.NoError(t, l.Close())
}

func TestCommitsGoOnThoughTheDiskFillsAsSoonAsTheStoreIsMade(t *testing.T) {
	disk := memfs.New(diskSize)
	l, _ := mustOpen(t, disk)
	disk.SetCapacity(disk.Used())
	for range 1000 {
		commit(t, l, strings.Repeat("x", 150))
		if l.CheckpointDue() {
			checkpoint := l.BeginCheckpoint()
			require.NoError(t, checkpoint.Write([]byte("state")))
			require.NoError(t, checkpoint.Finish())
		}
		require.NoError(t, l.Tidy())
	}
}

// Whoever tidies goes on to set the limits, so that must not always call for more.
func TestLimitsThatStayAsTheyAreCallForNoTidying(t *testing.T) {
	l, _ := mustOpen(t, memfs.New(diskSize))
	l.SetLimits(0, 100)
	<-l.Untidy()
	l.SetLimits(0, 100)
	require.Empty(t, l.Untidy())
	l.SetLimits(0, 200)
	require.Len(t, l.Untidy(), 1)
}
