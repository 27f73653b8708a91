package site

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCountSeesEveryKindOfFault(t *testing.T) {
	require.True(t, Count(3, []uint64{0, 1, 2}).Sound())
	tally := Count(4, []uint64{2, 0, 2, 3, 9})
	require.False(t, tally.Sound())
	require.Equal(t, Tally{Confirmed: 4, ConfirmedArrived: 3, Lost: 1, Doubled: 1, OutOfOrder: 1, Invented: 1}, tally)
}
