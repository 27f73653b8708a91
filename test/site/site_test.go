package site

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFreeAddressStaysReservedThoughNothingListens(t *testing.T) {
	port := int(netip.MustParseAddrPort(FreeAddress()).Port())
	require.True(t, isFree(port))
	require.False(t, reserve(port))
}
