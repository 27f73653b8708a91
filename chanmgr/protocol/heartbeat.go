package protocol

import (
	"fmt"
	"time"

	"github.com/bargemq/barge/ipc/wire"
)

// stallTicks is how many heartbeats a receiving qmgr may leave a batch unanswered.
const stallTicks = 2

// A pulse is a link's heartbeats. Its times are on the caller's clock, which is never 0.
type pulse struct {
	theirs, heardAt time.Duration // the partner's last

	owed       uint64 // at the receiving end: the cost of all that has been passed to qmgr
	taken      uint64
	quietTicks int
	stalled    string // at either end
}

// Tick is the step for each heartbeat interval.
func (l *Link) Tick(now time.Duration) Effects {
	if l.sender == Partner && l.owed > l.taken && l.paused == "" {
		if l.quietTicks++; l.quietTicks >= stallTicks {
			l.stalled = fmt.Sprintf("%s has been sent messages, and its qmgr has not confirmed them: check its disk", l.manager)
		}
	}
	return l.heartbeat(now, false)
}

// Probe asks the partner for a heartbeat at once.
func (l *Link) Probe(now time.Duration) Effects { return l.heartbeat(now, true) }

func (l *Link) heartbeat(now time.Duration, ask bool) Effects {
	beat := &wire.Heartbeat{Sent: now, Echo: l.theirs, Held: now - l.heardAt, Ask: ask}
	if l.sender == Partner {
		beat.Stalled = l.stalled
	}
	return Effects{ToPartner: beat}
}

// Heard is the step for the partner's heartbeat. It returns the round trip, or 0 if that is not yet known.
func (l *Link) Heard(beat *wire.Heartbeat, now time.Duration) (effects Effects, roundTrip time.Duration) {
	if l.theirs, l.heardAt = beat.Sent, now; l.sender == Qmgr {
		l.stalled = clip(beat.Stalled)
	}
	if beat.Echo > 0 {
		roundTrip = max(now-beat.Echo-beat.Held, time.Microsecond)
	}
	if beat.Ask {
		effects = l.heartbeat(now, false)
	}
	return effects, roundTrip
}

func (l *Link) count(f wire.Frame) {
	switch f := f.(type) {
	case *wire.Batch:
		for _, content := range f.Messages {
			l.owed += wire.Cost(content)
		}
	case *wire.Part:
		if len(f.Data) > 0 {
			l.owed += wire.Cost(f.Data)
		}
	case *wire.Fragment:
		l.owed += wire.Cost(f.Data)
	case *wire.Confirm:
		l.taken, l.quietTicks, l.stalled = f.Taken, 0, ""
	}
}
