package authority

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config/internal/names"
)

func TestProfileHidesOnlyItsGranteesWiderRules(t *testing.T) {
	x := NewIndex[string]()
	x.AddGroup("clerks", []string{"ann"})
	x.Add(Rule{Who: "ann", Scope: PatternScope("*"), Privileges: []Privilege{Deliver}}, "")
	x.Add(Rule{Who: "clerks", Scope: PatternScope("*"), Privileges: []Privilege{Browse}}, "")
	hiding := Rule{Who: "ann", Scope: ProfileScope("PAY.**")}
	x.Add(hiding, "")

	pay := names.Address{Queue: "PAY.IN"}
	require.True(t, x.Allows("ann", nil, Deliver, names.Address{Queue: "ORDERS"}))
	require.False(t, x.Allows("ann", nil, Deliver, names.Address{Queue: "ORDERS", Manager: "HQ"}))
	require.False(t, x.Allows("ann", nil, Deliver, pay))
	require.True(t, x.Allows("ann", nil, Browse, pay))

	x.Remove(hiding)
	require.True(t, x.Allows("ann", nil, Deliver, pay))
}

func TestAllowsByPatternWithoutAllocating(t *testing.T) {
	x := NewIndex[string]()
	x.Add(Rule{Who: "ann", Scope: PatternScope("*@HQ"), Privileges: []Privilege{Deliver}}, "")
	to := names.Address{Queue: "ORDERS", Manager: "HQ"}
	require.Zero(t, testing.AllocsPerRun(10, func() { x.Allows("ann", nil, Deliver, to) }))
}
