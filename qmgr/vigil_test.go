package qmgr

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// vigilsIn gives v some turns alone, and returns how many it kept a vigil after.
func vigilsIn(v *vigil, last **vigil, turns int, prompt bool) (kept int) {
	for range turns {
		v.noteTurn(last)
		if v.due() {
			v.keep(func() bool { return prompt })
			kept++
		}
	}
	return kept
}

func TestVigilIsForACallerThatIsAlone(t *testing.T) {
	var one, other vigil
	var last *vigil
	for range 100 {
		require.Zero(t, vigilsIn(&one, &last, aloneAfter-1, true))
		require.Zero(t, vigilsIn(&other, &last, 1, true))
	}
	require.Equal(t, 100-aloneAfter+1, vigilsIn(&one, &last, 100, true))
}

func TestVigilsInVainBecomeRare(t *testing.T) {
	var v vigil
	var last *vigil
	require.Equal(t, 11, vigilsIn(&v, &last, 2*longestRest, false))
	require.Equal(t, 10, vigilsIn(&v, &last, 10*(longestRest+1), false))

	vigilsIn(&v, &last, longestRest, true)
	require.Equal(t, 100, vigilsIn(&v, &last, 100, true), "the caller has become prompt")
}
