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
	var snapshot [][]entry
	search := func(seq uint64) (int, bool) {
		return slices.BinarySearchFunc(model, seq, func(m entry, seq uint64) int { return cmp.Compare(m.seq, seq) })
	}
	for step := range uint64(12_000) {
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
			l.insert(entry{seq: seq})
			model = slices.Insert(model, at, entry{seq: seq})
		case choice == 6:
			l.find(seq).backouts++
			model[at].backouts++
		default:
			removed, _ := l.remove(seq)
			require.Equal(t, model[at], removed)
			model = slices.Delete(model, at, at+1)
		}
		if step%500 == 499 {
			require.Equal(t, model, slices.Collect(l.from(0)))
			require.Equal(t, snapshotModel, slices.Concat(snapshot...))
			snapshot, snapshotModel = nil, slices.Clone(model)
			for i := range l.chunks {
				l.chunks[i].shared, snapshot = true, append(snapshot, l.chunks[i].entries)
			}
		}
	}
	require.Greater(t, len(l.chunks), 4)
}
