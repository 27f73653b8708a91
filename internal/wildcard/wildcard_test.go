package wildcard

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, name    string
		match, one, ends bool
	}{
		{"", "", true, true, true},
		{"", "A", false, false, false},
		{"*", "", true, true, true},
		{"SHOP", "SHOP.1", false, false, false},
		{"SHOP.*", "SHOP.", true, true, true},
		{"SHOP.*", "SHOP", false, false, false},
		{"*.IN", "A.IN.IN", true, true, true},
		{"*IN*", "LINK", true, true, true},
		{"A*A", "A", false, false, false},
		{"A*B*C", "ABXBC", true, true, false},
		{"A?", "AB", false, true, false},
		{"**.example", "a.example", true, true, false},
		{"**.example", "*.example", true, true, true},
	} {
		require.Equal(t, c.match, Match(c.pattern, c.name), "%+v", c)
		require.Equal(t, c.one, MatchOne(c.pattern, c.name), "%+v", c)
		require.Equal(t, c.ends, MatchEnds(c.pattern, c.name), "%+v", c)
	}
}

func FuzzMatchOne(f *testing.F) {
	f.Add("A*B?*C", "AXBBYC")
	f.Add("*A*A", "AAB")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if strings.Trim(pattern, "ABCXY*?") != "" || strings.Trim(name, "ABCXY") != "" {
			t.Skip("path.Match gives other characters a meaning")
		}
		want, err := path.Match(pattern, name)
		require.NoError(t, err)
		require.Equal(t, want, MatchOne(pattern, name))
	})
}
