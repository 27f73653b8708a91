package main

import (
	"context"
	"math"
	"time"
)

// A watchdog ends a long series of exchanges when one of them takes too long.
// It costs far less than a context for each message.
type watchdog struct {
	parent  context.Context
	ctx     context.Context
	timer   *time.Timer
	timeout time.Duration
	cause   error
}

// watchdog returns one that is not yet counting. It allows for a wait that was asked for.
func (a *app) watchdog(wait time.Duration) *watchdog {
	w := &watchdog{timeout: a.timeout + min(wait, math.MaxInt64-a.timeout), cause: a.errTimeout()}
	w.follow(context.Background())
	return w
}

// follow has later exchanges end with ctx too.
func (w *watchdog) follow(ctx context.Context) {
	w.parent = ctx
	w.arm()
}

func (w *watchdog) arm() {
	ctx, cancel := context.WithCancelCause(w.parent)
	w.ctx, w.timer = ctx, time.AfterFunc(math.MaxInt64, func() { cancel(w.cause) })
}

// during counts while exchange runs.
func (w *watchdog) during(exchange func(ctx context.Context) error) error {
	if w.ctx.Err() != nil { // the caller goes on after a timeout
		w.arm()
	}
	w.feed()
	defer w.timer.Stop()
	return exchange(w.ctx)
}

// feed starts the count again.
func (w *watchdog) feed() { w.timer.Reset(w.timeout) }
