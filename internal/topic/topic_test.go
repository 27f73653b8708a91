package topic

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRefusals(t *testing.T) {
	deep := strings.Repeat("a/", MaxLevels) + "a"
	for name, reason := range map[string]string{
		"": "empty", "a/+": "only for", "a#": "only for", "$SYS/a": "kept for", "a\nb": "one line", "\xff": "UTF-8",
		"a\u00a0": "space", deep: "65 levels", strings.Repeat("a", MaxLength+1): "1001 bytes",
	} {
		require.ErrorContains(t, Check(name), reason, name)
	}
	for pattern, reason := range map[string]string{
		"": "empty", "a/#/b": "must come last", "a+/b": "whole levels", "a/b#": "whole levels", deep: "65 levels",
	} {
		require.ErrorContains(t, CheckPattern(pattern), reason, pattern)
	}
	for _, name := range []string{"a", "/", "dev/", "a//b", "prix/été", "a b/c@d", "SYSTEM.FTE", deep[2:]} {
		require.NoError(t, Check(name))
		require.NoError(t, CheckPattern(name))
	}
}

// matches is the rule again, as a regular expression.
func matches(pattern, name string) bool {
	rule := strings.NewReplacer(`\+`, `[^/]*`, `/#`, `(/.*)?`, `#`, `.*`).Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile("^" + rule + "$").MatchString(name)
}

// paths returns each of up to some levels.
func paths(levels int, choices ...string) []string {
	if levels == 1 {
		return choices
	}
	all := append([]string{}, choices...)
	for _, rest := range paths(levels-1, choices...) {
		for _, first := range choices {
			all = append(all, first+"/"+rest)
		}
	}
	return all
}

func TestMatchingAgreesWithTheRule(t *testing.T) {
	names := paths(4, "a", "b", "")
	matched := map[string]map[string]bool{}
	var tree Tree[string]
	for _, pattern := range paths(3, "a", "", "+", "#") {
		if CheckPattern(pattern) != nil {
			continue
		}
		tree.Add(pattern, pattern)
		matched[pattern] = map[string]bool{}
		for _, name := range names {
			if matches(pattern, name) {
				matched[pattern][name] = true
				require.True(t, strings.HasPrefix(name, Stem(pattern)), "%q %q", pattern, name)
			}
			require.Equal(t, matched[pattern][name], Overlap(pattern, name), "%q %q", pattern, name)
		}
	}
	for a := range matched {
		for b := range matched {
			some := false
			for name := range matched[a] {
				some = some || matched[b][name]
			}
			require.Equal(t, some, Overlap(a, b), "%q %q", a, b)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, pattern := range paths(3, "a", "", "+", "#") {
		if matched[pattern] == nil {
			continue
		}
		name := names[random.IntN(len(names))]
		var want []string
		for other := range matched {
			if matched[other][name] {
				want = append(want, other)
			}
		}
		require.ElementsMatch(t, want, tree.AppendMatches(nil, name), name)
		tree.Remove(pattern, pattern)
		delete(matched, pattern)
	}
	require.Empty(t, tree.children)
}

func FuzzPattern(f *testing.F) {
	f.Add("a/+/#", "a/b")
	f.Add("+/", "/")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if CheckPattern(pattern) != nil || Check(name) != nil {
			return
		}
		var tree Tree[int]
		tree.Add(pattern, 1)
		require.Equal(t, matches(pattern, name), Overlap(pattern, name))
		require.Equal(t, matches(pattern, name), len(tree.AppendMatches(nil, name)) == 1)
	})
}
