package chlauth

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config/internal/attrs"
)

func TestMostSpecificRuleDecides(t *testing.T) {
	var all []Rule
	for _, a := range []attrs.Map{
		{"PROFILE": "IN", "TYPE": "QMGRMAP", "QMNAME": "HQ", "WARN": "YES"},
		{"PROFILE": "IN", "TYPE": "QMGRMAP", "QMNAME": "H*"},
		{"PROFILE": "IN", "TYPE": "ADDRESSMAP", "ADDRESS": "10.1.2.1-9"},
		{"PROFILE": "IN", "TYPE": "ADDRESSMAP", "ADDRESS": "10.*"},
		{"PROFILE": "I*", "TYPE": "QMGRMAP", "QMNAME": "HQ"},
		{"PROFILE": "*", "TYPE": "ADDRESSMAP", "ADDRESS": "*"},
	} {
		all = append(all, Parse(a))
	}
	caller := Caller{Address: netip.MustParseAddr("10.1.2.3"), Manager: "HQ"}
	for i := 1; i < len(all); i++ {
		given := append([]Rule{all[0]}, all[i:]...)
		slices.Reverse(given)
		require.Equal(t, all[i], InForce(given).Mapping("IN", caller))
	}
	require.Zero(t, InForce(all[:1]).Mapping("IN", caller))
}
