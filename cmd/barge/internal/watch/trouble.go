package watch

import (
	"errors"
	"io/fs"
	"time"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/internal/backoff"
)

// A trouble is why one file was not sent. It is reported once, and not at each try.
type trouble struct {
	reported string
	failed   bool // and is not merely unfinished
	tries    int
	retryAt  time.Time
}

func (t *trouble) due() bool { return !time.Now().Before(t.retryAt) }

func (t *trouble) note(name string, err error) {
	if errors.Is(err, errChanged) || errors.Is(err, fs.ErrNotExist) { // which the next scan will see
		return
	}
	t.failed = !errors.Is(err, errBeingWritten)
	if t.failed {
		t.retryAt = time.Now().Add(backoff.Nth(t.tries, longestInterval, longestRetry))
		t.tries++
	}
	switch {
	case err.Error() == t.reported:
	case t.failed:
		display.Warnf("cannot send %s: %v", name, err)
	default:
		display.Notef("leaving %s for now: %v", name, err)
	}
	t.reported = err.Error()
}
