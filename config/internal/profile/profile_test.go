package profile

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFits(t *testing.T) {
	queues := []string{"A", "AB", "A.B", "A.C", "A.B.C", "B.C"}
	for text, want := range map[string][]string{
		"A.B":    {"A.B"},
		"A?":     {"AB"},
		"A*":     {"A", "AB"},
		"A.*":    {"A.B", "A.C"},
		"A.**":   {"A", "A.B", "A.C", "A.B.C"},
		"A.**.C": {"A.C", "A.B.C"},
		"**.C":   {"A.C", "A.B.C", "B.C"},
		"**":     queues,
	} {
		p := Parse(text)
		got := slices.DeleteFunc(slices.Clone(queues), func(queue string) bool { return !p.Fits(queue) })
		require.Equal(t, want, got, text)
	}
}

func TestBySpecificity(t *testing.T) {
	want := []string{"A.B", "A.?", "A.*.C", "A.*", "A.**", "A*", "*", "**"}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, BySpecificity)
	require.Equal(t, want, got)
}
