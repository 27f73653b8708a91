package site

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCountSeesEachKindOfFault(t *testing.T) {
	fates := []Fate{Confirmed, Unknown, Confirmed, Confirmed, Unknown}
	require.True(t, Count(fates, []uint64{0, 2, 3, 4}).Sound())

	tally := Count(fates, []uint64{2, 1, 2, 9, 3})
	require.False(t, tally.Sound())
	require.Equal(t, Tally{Confirmed: 3, ConfirmedArrived: 2, Unknown: 2, UnknownArrived: 1, Lost: 1, Doubled: 1, OutOfOrder: 1, Invented: 1}, tally)
}
