package chlauth

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzAddressPattern wants a pattern that is accepted to fit some address, or a rule that blocks would block nobody.
func FuzzAddressPattern(f *testing.F) {
	for _, seed := range []string{
		"*", "10.1.*", "10.*.7", "10.1.2.1-9", "10.1.2.9-1", "10.1.2.1*", "::1", "::ffff:10.1.2.3", "fe80::1%eth0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		spans, ok := parseSpans(pattern)
		if !ok {
			return
		}
		var highest []byte
		for _, s := range spans {
			highest = append(highest, s.high)
		}
		addr, ok := netip.AddrFromSlice(highest)
		require.True(t, ok && ParseAddressPattern(pattern).Fits(addr), "it does not fit %v", highest)
	})
}
