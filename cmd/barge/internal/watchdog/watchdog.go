// Package watchdog ends a long series of exchanges with a manager when one of them takes too long.
// It costs far less than a context for each message.
package watchdog

import (
	"context"
	"math"
	"time"
)

// A Watchdog gives each exchange the same time.
type Watchdog struct {
	parent  context.Context
	ctx     context.Context
	timer   *time.Timer
	timeout time.Duration
	cause   error
}

// New returns a watchdog that is not yet counting. An exchange that takes over timeout ends with cause.
func New(timeout time.Duration, cause error) *Watchdog {
	w := &Watchdog{timeout: timeout, cause: cause}
	w.Follow(context.Background())
	return w
}

// Follow has later exchanges end with ctx too.
func (w *Watchdog) Follow(ctx context.Context) {
	w.parent = ctx
	w.arm()
}

func (w *Watchdog) arm() {
	ctx, cancel := context.WithCancelCause(w.parent)
	w.ctx = ctx
	w.timer = time.AfterFunc(math.MaxInt64, func() { cancel(w.cause) })
}

// Context returns the context that During passes on, up to the first timeout.
func (w *Watchdog) Context() context.Context { return w.ctx }

// During counts while exchange runs.
func (w *Watchdog) During(exchange func(ctx context.Context) error) error {
	if w.ctx.Err() != nil { // the caller goes on after a timeout
		w.arm()
	}
	w.Feed()
	defer w.timer.Stop()
	return exchange(w.ctx)
}

// Feed starts the count again.
func (w *Watchdog) Feed() { w.timer.Reset(w.timeout) }

// Pause stops the count until the next Feed, for a wait that is not the manager's fault.
func (w *Watchdog) Pause() { w.timer.Stop() }
