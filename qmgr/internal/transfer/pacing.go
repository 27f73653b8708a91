package transfer

import (
	"math"
	"time"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// Whatever has been sent is ahead of an urgent message that comes now. So a sender
// keeps in flight only what the link carries in two round trips and a little more.
const (
	firstWindow = 64 << 10
	leastWindow = 4 << 10
	windowSlack = 250 * time.Millisecond
)

// A pace is what a sender has sent and not yet seen taken, in units of wire.Cost.
type pace struct {
	sent, taken uint64
	window      uint64
	marks       []mark
	quickest    time.Duration
}

// A mark is one batch or part.
type mark struct {
	end, takenThen uint64
	at             time.Time
	messages       int
	full           bool // the window was in use, so the mark says what the link can do
}

func newPace(maxBandwidth int64) pace {
	if maxBandwidth > 0 {
		return pace{window: uint64(min(max(maxBandwidth, leastWindow), firstWindow))}
	}
	return pace{window: firstWindow}
}

func (p *pace) hasWindow() bool { return p.sent-p.taken < p.window }

func (p *pace) mark(now time.Time, messages int) {
	p.marks = append(p.marks, mark{p.sent, p.taken, now, messages, 2*(p.sent-p.taken) >= p.window})
}

// advance takes in a confirm, and returns how many messages it has completed the batches of.
func (p *pace) advance(now time.Time, taken uint64) (messages int) {
	for p.taken = taken; len(p.marks) > 0 && p.marks[0].end <= taken; p.marks = p.marks[1:] {
		m := p.marks[0]
		took := max(now.Sub(m.at), time.Microsecond)
		messages += m.messages
		if p.quickest == 0 || took < p.quickest {
			p.quickest = took
		}
		rate := float64(taken-m.takenThen) / took.Seconds()
		fitting := uint64(min(max(rate*(2*p.quickest+windowSlack).Seconds(), leastWindow), wire.Window))
		if m.full || fitting > p.window {
			p.window = fitting
		}
	}
	return messages
}

// rateMemory is the time over which a rate is averaged.
const rateMemory = 10 * time.Second

// A flow counts the messages that have crossed.
type flow struct {
	last     time.Time
	messages int64
	rate     float64 // a second, as it was at last
}

func (f *flow) rateAt(now time.Time) float64 {
	return f.rate * math.Exp(-max(now.Sub(f.last), 0).Seconds()/rateMemory.Seconds())
}

func (f *flow) add(now time.Time, messages int) {
	if messages > 0 {
		*f = flow{now, f.messages + int64(messages), f.rateAt(now) + float64(messages)/rateMemory.Seconds()}
	}
}

func (f *flow) describe(now time.Time) admin.Flow {
	return admin.Flow{LastConfirmed: f.last, Messages: f.messages, Rate: math.Round(100*f.rateAt(now)) / 100}
}
