package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// maxBacklog is how much may wait for a slow disk or reader.
	maxBacklog = 8 << 20
	// retryPause is how often a failing outlet is tried while nothing is logged.
	retryPause = time.Second
)

var errTooSlow = errors.New("it was not taking them fast enough")

// An outlet passes lines to a writer, and never makes their source wait. What it
// has to drop it counts, and it says so in their place.
type outlet struct {
	out   io.Writer
	wake  chan struct{}
	ended chan struct{}

	mu       sync.Mutex
	backlog  []byte
	overflow int // lines dropped since the backlog was last taken
	closed   bool
	failure  error // of the last write
}

func newOutlet(out io.Writer) *outlet {
	o := &outlet{out: out, wake: make(chan struct{}, 1), ended: make(chan struct{})}
	go o.run()
	return o
}

func (o *outlet) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outlet) add(line []byte) {
	o.update(func() {
		if o.overflow > 0 || len(o.backlog)+len(line) > maxBacklog {
			o.overflow++
		} else {
			o.backlog = append(o.backlog, line...)
		}
	})
}

func (o *outlet) close() { o.update(func() { o.closed = true }) }

func (o *outlet) err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure
}

// A gap is lines that were dropped, and not yet owned up to.
type gap struct {
	lines int
	cause error
}

func (o *outlet) run() {
	defer close(o.ended)
	var lost gap
	for closed := false; !closed; {
		var retry <-chan time.Time
		if lost.lines > 0 {
			retry = time.After(retryPause)
		}
		select {
		case <-o.wake:
		case <-retry:
		}
		o.mu.Lock()
		lines, overflow := o.backlog, o.overflow
		o.backlog, o.overflow, closed = nil, 0, o.closed
		o.mu.Unlock()

		err := o.write(&lost, lines)
		if lost.lines += overflow; err == nil && overflow > 0 {
			lost.cause = errTooSlow
			err = o.write(&lost, nil)
		}
		o.mu.Lock()
		o.failure = err
		o.mu.Unlock()
	}
}

func (o *outlet) write(lost *gap, lines []byte) (err error) {
	if lost.lines > 0 {
		notice := remark(time.Now(), zerolog.WarnLevel, fmt.Sprintf("%d lines are missing from the log here: %v", lost.lines, lost.cause))
		if _, err = o.out.Write(notice.line); err == nil {
			*lost = gap{}
		}
	}
	written := 0
	if err == nil && len(lines) > 0 {
		written, err = o.out.Write(lines)
	}
	if err != nil {
		*lost = gap{lost.lines + bytes.Count(lines[written:], []byte{'\n'}), err}
	}
	return err
}
