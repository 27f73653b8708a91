package engine

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestEntryIsSmall(t *testing.T) { require.LessOrEqual(t, unsafe.Sizeof(entry{}), uintptr(32)) }

func TestLaneAgreesWithASliceAndLeavesSnapshotsAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var l lane
	var model, snapshotModel []entry
	var snapshot indexSnapshot
	var packed int
	search := func(seq uint64) (int, bool) {
		return slices.BinarySearchFunc(model, seq, func(m entry, seq uint64) int { return cmp.Compare(m.seq, seq) })
	}
	for step := range uint64(40_000) {
		seq := 2 * step
		choice := random.IntN(10)
		if choice >= 5 && len(model) > 0 {
			seq = model[[]int{0, len(model) - 1, random.IntN(len(model))}[random.IntN(3)]].seq
		}
		if choice == 5 {
			seq++ // out of order
		}
		switch at, there := search(seq); {
		case !there:
			require.Nil(t, l.find(seq))
			m := entry{seq, random.Int64(), random.Uint32(), uint32(step), uint32(choice), uint16(step), state(step % 3), step%2 == 0}
			l.insert(m)
			model = slices.Insert(model, at, m)
		case choice == 6:
			l.find(seq).backouts++
			model[at].backouts++
		default:
			removed, _ := l.remove(seq)
			require.Equal(t, model[at], removed)
			model = slices.Delete(model, at, at+1)
		}
		if step%500 == 499 {
			at := random.IntN(len(model))
			require.True(t, slices.Equal(model, slices.Collect(l.from(0))) && slices.Equal(model[at:], slices.Collect(l.from(model[at].seq))))
			require.Equal(t, model[slices.IndexFunc(model, func(m entry) bool { return m.state == available })], *l.firstAvailable())
			l.cursor = 0
			var kept []entry
			for _, m := range snapshot.all {
				kept = append(kept, m)
			}
			require.True(t, slices.Equal(snapshotModel, kept))
			snapshot, snapshotModel = nil, slices.Clone(model)
			for i := range l.chunks {
				if random.IntN(2) == 0 {
					l.chunks[i].pack()
					packed++
				}
				l.chunks[i].shared = true
				snapshot = append(snapshot, indexPart{chunk: l.chunks[i]})
			}
		}
	}
	require.Greater(t, packed, 100)
}

func TestABacklogIsPacked(t *testing.T) {
	const messages = 100_000
	var l lane
	for seq := range uint64(messages) {
		l.insert(entry{seq: seq, pos: 1100 * int64(seq), size: 1084, arrived: 1_800_000_000, shortType: 1, persistent: true})
	}
	size := func() (bytes int) {
		for _, c := range l.chunks {
			bytes += cap(c.packed) + cap(c.entries)*int(unsafe.Sizeof(entry{}))
		}
		return bytes
	}
	require.Less(t, size(), 12*messages)
	for seq := range uint64(messages) {
		l.find(seq).backouts++
	}
	require.Greater(t, size(), 30*messages)
	require.Equal(t, 5, l.repack(5))
	l.repack(messages)
	require.Less(t, size(), 12*messages)
	for seq := range uint64(messages) {
		require.EqualValues(t, 1100*seq, l.firstAvailable().pos)
		l.remove(seq)
	}
	require.Empty(t, l.chunks)
}
