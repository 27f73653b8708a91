package main

import (
	"context"
	"time"
)

// patience bounds any one wait.
const patience = 45 * time.Second

// until retries try until it succeeds. Its pauses are about a hundredth of the
// wait so far, because the end of a wait is often the end of a measurement.
func until(ctx context.Context, try func() error) error {
	start := time.Now()
	for {
		err := try()
		waited := time.Since(start)
		switch {
		case err == nil || waited > patience:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		time.Sleep(min(waited/100+time.Millisecond, 20*time.Millisecond))
	}
}

// untilCount waits for a count to be want, for as long as it keeps changing.
func untilCount(what string, want int64, count func() (int64, error)) error {
	var now, before int64
	for {
		err := until(context.Background(), func() error {
			n, err := count()
			if err != nil {
				return err
			}
			now = n
			return expect(what, now, want)
		})
		if err == nil || now == before {
			return err
		}
		before = now
	}
}
