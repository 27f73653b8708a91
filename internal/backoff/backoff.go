// Package backoff spaces out the tries of something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// mostDoublings keeps a first pause of up to 8 s from overflowing.
const mostDoublings = 30

// Nth returns first doubled n times, or longest if that is less.
func Nth(n int, first, longest time.Duration) time.Duration {
	return min(first<<min(n, mostDoublings), longest)
}

// A Pause doubles with each try, from First up to Longest.
type Pause struct {
	First, Longest time.Duration

	tries int
}

// Next returns how long to wait before the next try.
func (p *Pause) Next() time.Duration {
	p.tries++
	return Nth(p.tries-1, p.First, p.Longest)
}

// NextJittered is between half of Next and all of it, so that many callers do not come back as one.
func (p *Pause) NextJittered() time.Duration {
	half := p.Next() / 2
	return half + rand.N(half)
}

// Reset makes the next pause the first again.
func (p *Pause) Reset() { p.tries = 0 }

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
