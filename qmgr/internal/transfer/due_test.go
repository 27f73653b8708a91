package transfer

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDueTimesKeepTheirOrderAndAreNeitherEarlyNorLaterThanTheSlowestBatch(t *testing.T) {
	const second = 1_000_000
	const clocks, slowest = -3600 * second, 30 * second
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s spans
		var theirs, ours []int64
		for range 100 {
			due := 1<<50 + random.Int64N(int64(1+10*seed)*dueSpan)
			skew := clocks + random.Int64N(slowest)
			got := s.convert(due, skew, 0)
			require.GreaterOrEqual(t, got, due+skew)
			require.LessOrEqual(t, got, due+clocks+slowest)
			for i := range theirs {
				if theirs[i] <= due && ours[i] > got {
					t.Fatalf("seed %d: a message passes message %d", seed, i)
				}
			}
			theirs = append(theirs, due)
			ours = append(ours, got)
		}
	}
}

func TestClockThatHasBeenSetMakesNothingLate(t *testing.T) {
	var s spans
	s.convert(1, longestTransit+1, 0)
	require.EqualValues(t, 2, s.convert(2, 0, 0))
}

func TestSpansAreBounded(t *testing.T) {
	var s spans
	for n := range int64(3 * maxSpans) {
		s.convert(1+n*dueSpan, 0, 0)
	}
	require.Len(t, s.all, maxSpans)
	const later = 1 << 50
	s.convert(later, 0, later)
	require.Len(t, s.all, 1)
}
