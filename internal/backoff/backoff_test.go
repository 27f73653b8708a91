package backoff

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPauseDoublesUpToTheLongest(t *testing.T) {
	pause := Pause{First: 3, Longest: 20}
	for _, want := range []time.Duration{3, 6, 12, 20, 20} {
		require.Equal(t, want, pause.Next())
	}
	pause.Reset()
	require.Equal(t, time.Duration(3), pause.Next())

	short := Pause{First: 3, Longest: 2}
	require.Equal(t, time.Duration(2), short.Next())
	require.Equal(t, time.Hour, Nth(1_000_000, time.Second, time.Hour))
}

func TestJitterKeepsAtLeastHalf(t *testing.T) {
	pause := Pause{First: 8, Longest: 8}
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[pause.NextJittered()] = true
	}
	require.Equal(t, map[time.Duration]bool{4: true, 5: true, 6: true, 7: true}, seen)
}

func TestSleepEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.True(t, Sleep(ctx, time.Nanosecond))
	cancel()
	require.False(t, Sleep(ctx, time.Hour))
}
