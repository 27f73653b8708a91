package engine

import (
	"time"
)

// The engine measures expiries and ages by its own clock, which is the wall clock less every
// step that it has seen that take. The difference is logged, so it outlives a restart.

// leastStep is far above what the two clocks can drift apart between two readings.
const leastStep = time.Second

type clock struct {
	offset  time.Duration // ours less the wall clock's
	zero    time.Time     // our time when Env.Uptime was 0
	stepped time.Duration // what the log has yet to be told

	// Messages that are handled together share one reading of the wall clock, and so one result.
	reading, result time.Time
}

// startClock never goes back before the last message's arrival. A host with no battery
// may start in 1970, and be put right later.
func (e *Engine) startClock(lastArrival time.Time) {
	e.clock = clock{offset: e.state.ClockOffset}
	if e.env.Uptime == nil {
		return
	}
	now := e.env.Now().Round(0).Add(e.clock.offset)
	e.clock.zero = now.Add(-e.env.Uptime())
	if now.Before(lastArrival) {
		e.clock.zero = lastArrival.Add(-e.env.Uptime())
	}
}

// now is the engine's time.
func (e *Engine) now() time.Time {
	c := &e.clock
	if reading := e.env.Now(); reading != c.reading {
		c.reading = reading
		c.result = e.correct(reading)
	}
	return c.result
}

// correct takes the wall clock's steps out of a reading of it, and notices a new one.
func (e *Engine) correct(reading time.Time) time.Time {
	c := &e.clock
	now := reading.Round(0).Add(c.offset)
	if c.zero.IsZero() {
		return now
	}
	steady := c.zero.Add(e.env.Uptime())
	step := now.Sub(steady)
	if step.Abs() < leastStep {
		return now
	}
	c.offset -= step
	c.stepped += step
	return steady
}

// wallTime turns a time of the engine's into one that can be shown. Zero stays zero.
func (e *Engine) wallTime(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return t.Add(-e.clock.offset)
}

// callerTime turns a time of the engine's into one that the caller can set a timer by.
func (e *Engine) callerTime(t time.Time) time.Time { return e.env.Now().Add(t.Sub(e.now())) }

// WatchClock is for an idle manager to call now and then, so that a crash cannot hide a step of the clock.
func (e *Engine) WatchClock() {
	e.now()
	e.logStep()
}

func (e *Engine) logStep() {
	if e.clock.stepped == 0 {
		return
	}
	e.env.Logger.Warn().Stringer("by", e.clock.stepped.Round(time.Second)).
		Msg("the system's clock has been set: expiries and ages go on as they were")
	e.clock.stepped = 0
	e.state.SetClockOffset(e.clock.offset)
	e.commit()
}
