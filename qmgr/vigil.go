package qmgr

import "time"

const (
	// vigilTime is enough for a program on another core to be woken by an answer, and to ask again.
	vigilTime = 50 * time.Microsecond
	// aloneAfter is how many turns in a row show that no other connection is busy.
	aloneAfter = 8
	// longestRest is the most turns that pass between two vigils.
	longestRest = 1 << 10
)

// A vigil keeps a connection's thread awake for its next request. A program that waits for each answer is
// often back sooner than a sleeping thread could be woken. Each vigil that is in vain doubles the rest before the
// next, so a caller that is slow or distant, or that needs this very core, costs next to nothing.
type vigil struct {
	turns    int // in a row, with no other connection's between
	rest     int // the turns to let pass after the next vigil, if that is in vain
	restLeft int
}

// noteTurn is called under the driver's lock, which guards last: the vigil of whoever had the turn before.
func (v *vigil) noteTurn(last **vigil) {
	if *last != v {
		*last = v
		v.turns = 0
	}
	v.turns++
}

// due reports whether to keep a vigil after this turn.
func (v *vigil) due() bool {
	if v.turns < aloneAfter {
		return false
	}
	if v.restLeft > 0 {
		v.restLeft--
		return false
	}
	return true
}

// keep returns once arrived says so, or after vigilTime.
func (v *vigil) keep(arrived func() bool) {
	start := time.Now()
	for !arrived() {
		if time.Since(start) > vigilTime {
			v.restLeft = v.rest
			v.rest = min(2*v.rest+1, longestRest)
			return
		}
	}
	v.rest /= 2
}
