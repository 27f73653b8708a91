package logview

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzSince(f *testing.F) {
	seeds := []string{"15m", "-2562047h47m16.854775808s", "65535d", "09:30", "2026-07-10T08:00:00Z", "yesterday"}
	for _, seed := range seeds {
		f.Add(seed)
	}
	now := time.Date(2026, 7, 10, 12, 0, 0, 0, time.Local)
	f.Fuzz(func(t *testing.T, text string) {
		since, err := parseSince(text, now)
		if err != nil {
			require.ErrorContains(t, err, "--since")
		} else if strings.ContainsAny(text, "dhms") {
			require.False(t, since.After(now), "a while ago is %s", since)
		}
	})
}
