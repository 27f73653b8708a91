package driver

import (
	"time"

	"golang.org/x/sys/unix"
)

// A clock is read once for a few messages that are handled together. It is under the Driver's lock.
type clock struct {
	uses   int
	wall   time.Time
	uptime time.Duration

	// The kernel's uptime takes a system call, so it is asked only when Go's two clocks part.
	askedAt     time.Time
	askedUptime time.Duration
}

const (
	clockUses = 256
	// clockParting is less than the engine takes for a step.
	clockParting = 100 * time.Millisecond
)

func (c *clock) now() time.Time {
	if c.uses%clockUses == 0 {
		c.read()
	}
	c.uses++
	return c.wall
}

// up includes the time that the host was suspended, which Go's monotonic clock leaves out.
func (c *clock) up() time.Duration { return c.uptime }

func (c *clock) read() {
	c.wall = time.Now()
	monotonic := c.wall.Sub(c.askedAt)
	parted := c.wall.Round(0).Sub(c.askedAt) - monotonic
	if !c.askedAt.IsZero() && parted.Abs() < clockParting {
		c.uptime = c.askedUptime + monotonic
		return
	}
	var boot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &boot) // every kernel that Go runs on has it
	c.askedAt = c.wall
	c.askedUptime = time.Duration(boot.Nano())
	c.uptime = c.askedUptime
}
