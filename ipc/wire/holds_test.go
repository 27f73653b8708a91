package wire

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHoldsAgreesWithAMap(t *testing.T) {
	for seed := range uint64(50) {
		random, model := rand.New(rand.NewPCG(seed, 0)), map[uint64]int{}
		var holds Holds[int]
		for step := range 1000 {
			tag := uint64(step/4) + random.Uint64N(seed+1) // mostly rising, as tags do
			want, held := model[tag]
			got, found := holds.Get(tag)
			require.Equal(t, held, found)
			require.Equal(t, want, got)
			if !held && random.IntN(3) > 0 {
				holds.Add(tag, step)
				model[tag] = step
				continue
			}
			if len(model) > 0 && random.IntN(2) == 0 {
				tag, held = slices.Min(slices.Collect(maps.Keys(model))), true
			}
			require.Equal(t, held, holds.Remove(tag))
			delete(model, tag)
			require.Equal(t, len(model), holds.Len())
		}
		var drained []uint64
		for tag, value := range holds.Drain() {
			require.Equal(t, model[tag], value)
			drained = append(drained, tag)
		}
		require.Equal(t, slices.Sorted(maps.Keys(model)), drained)
		require.Zero(t, holds.Len())
	}
}
