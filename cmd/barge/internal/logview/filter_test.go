package logview

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSince(t *testing.T) {
	now := time.Date(2026, 7, 10, 12, 0, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"15m":                  now.Add(-15 * time.Minute),
		"2d":                   now.AddDate(0, 0, -2),
		"09:30":                now.Add(-150 * time.Minute),
		"2026-07-09":           now.Add(-36 * time.Hour),
		"2026-07-10 11:59:30":  now.Add(-30 * time.Second),
		"2026-07-10T08:00:00Z": time.Date(2026, 7, 10, 8, 0, 0, 0, time.UTC),
	} {
		got, err := parseSince(text, now)
		require.NoError(t, err)
		require.WithinDuration(t, want, got, 0, text)
	}
}
