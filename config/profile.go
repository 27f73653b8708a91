package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bargemq/barge/internal/wildcard"
)

// Generic reports whether an MQSC name, in which * stands for any text, fits name.
func Generic(pattern, name string) bool { return wildcard.Match(pattern, name) }

// bySpecificity puts first the pattern that is first to be the more exact, from the left.
func bySpecificity(a, b string) int {
	ranks := func(pattern string) (all []int) {
		for _, r := range strings.ReplaceAll(pattern, "**", "\x00") {
			all = append(all, 2*(1+strings.IndexRune("?*\x00", r)))
		}
		if strings.HasSuffix(pattern, "*") {
			return append(all, 7) // after whatever has more to say
		}
		return append(all, 1)
	}
	return cmp.Or(slices.Compare(ranks(a), ranks(b)), cmp.Compare(a, b))
}

// profileFits is IBM MQ's match for queues. Between dots, ? is a character, * is
// any text, and ** is any number of such parts.
func profileFits(profile, name string) bool {
	if !strings.ContainsAny(profile, "*?") {
		return profile == name
	}
	patterns := strings.Split(profile, ".")
	parts := strings.Split(name, ".")
	if at := slices.Index(patterns, "**"); at >= 0 {
		if len(parts) < len(patterns)-1 {
			return false
		}
		parts = slices.Delete(parts, at, at+len(parts)-len(patterns)+1)
		patterns = slices.Delete(patterns, at, at+1)
	}
	return slices.EqualFunc(patterns, parts, wildcard.MatchOne)
}

func checkProfile(profile string) error {
	if CheckQueueName(strings.NewReplacer("*", "x", "?", "x").Replace(profile)) != nil || strings.Count(profile, "**") > 1 {
		return fmt.Errorf("%.100q is not a profile such as ORDERS, SHOP.* or SHOP.**", profile)
	}
	return nil
}

// Covers reports whether the grant is about an address. A profile is about local names only.
func (g Grant) Covers(a Address) bool {
	if g.Profile {
		return a.Manager == "" && profileFits(string(g.Queue), a.Queue)
	}
	return g.Queue.Covers(a)
}
