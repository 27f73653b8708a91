package main

import (
	"context"
	"math/rand/v2"
	"time"
)

// delays are few, so that many a message has the same as the one before it, and must stay behind that.
var delays = []time.Duration{20 * time.Millisecond, 40 * time.Millisecond, 80 * time.Millisecond}

// A few messages have longDelay, which outlasts a restart or a failover. If either forgets a delay, they come early.
const (
	longDelay      = 3 * time.Second
	longDelayEvery = 16
)

func (p program) putDelayed(ctx context.Context, f *flow) error {
	m, described := p.compose(f, smallSize())
	m.Delay = delays[rand.IntN(len(delays))]
	if described.Number%longDelayEvery == 0 {
		m.Delay = longDelay
	}
	described.Delay = m.Delay
	return p.put(ctx, f, m, described)
}
