package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bargemq/barge/test/torture/check"
)

// A flow is the messages for one queue. Its numbers only pace the traffic: the checker has its own.
type flow struct {
	check.Queue
	window int64 // how far the producer may run ahead; the relay follows its input instead

	// The highest numbers that have got so far. The producer owes one above mark.
	made, confirmed, arrived, mark int64
	// awaited is the number that a probe wants to see passed.
	awaited int64
}

func (f *flow) address() string { return f.Name + "@" + f.At }

// flows are all of a campaign's, but for its ballast.
type flows struct {
	single, work, done, far, near, files, kernel, shared *flow

	fanned *flow // which is put to QUEUE@*

	mqi, amqp *flow // each nil unless the Setup has it

	delayed []*flow
	keyed   []*flow // one from each site
	heard   []*flow // those that each publication is on
	routed  []*flow // all but shared
}

func newFlows(s Setup) (all flows) {
	route := func(name, from, at string, window int64) *flow {
		f := &flow{Queue: check.Queue{Name: name, From: from, At: at}, window: window}
		all.routed = append(all.routed, f)
		return f
	}
	all.single = route("SINGLE", "A", "C", 6)
	all.work = route("WORK", "A", "B", 12)
	all.done = route("DONE", "B", "C", 0)
	all.far = route("FAR", "C", "A", 8)
	all.near = route("NEAR", "C", "C", 8)
	all.files = route("FILES", "B", "A", 1)
	all.kernel = route("KERNEL", "A", "C", 12)
	all.kernel.Kernel = true
	all.keyed = []*flow{route("KEYED.A", "A", "C", 6), route("KEYED.B", "B", "B", 6), route("KEYED.C", "C", "A", 6)}
	for _, f := range all.keyed {
		f.Keyed = true
	}
	all.fanned = route("FANNED", "B", "C", 6)
	all.heard = []*flow{
		route(subscribed+"HERE", "B", "B", 6), route(subscribed+"ONWARD", "B", "C", 6),
		route("FED.NEXT", "B", "C", 6), route("FED.FAR", "B", "A", 6),
	}
	all.delayed = []*flow{route("DELAYED.NEAR", "B", "B", 6), route("DELAYED.FAR", "A", "B", 6)}
	for _, f := range all.delayed {
		f.Delayed = true
	}
	// With replicas both ends are at the group, so that each must follow its leader.
	from := "A"
	if s.Replicas {
		from = replicatedSite
	}
	if s.MQI != "" {
		all.mqi = route("MQI", from, replicatedSite, 6)
		all.mqi.Protocol = "MQI"
	}
	if s.AMQP != "" {
		all.amqp = route("AMQP", from, replicatedSite, 6)
		all.amqp.Protocol = amqpProtocol
		all.amqp.Keyed = true
	}
	all.shared = &flow{Queue: check.Queue{Name: "SHARED", From: "B", At: "B", Shared: true}}
	return all
}

// Traffic is the clients, and the history that it writes for them. Producers rest between
// volleys, so that a campaign's time goes on faults and recovery.
type traffic struct {
	flows
	setup     Setup
	ballast   map[string]*ballast
	processes []*process

	began   time.Time
	ops     atomic.Int64
	history *os.File

	mu       sync.Mutex
	changed  chan struct{} // closed at each change
	running  bool
	arrivals int64
	busy     int // producers
	failure  error
}

func newTraffic(out string, s Setup) (t *traffic, err error) {
	t = &traffic{flows: newFlows(s), setup: s, began: time.Now(), changed: make(chan struct{})}
	t.ballast = map[string]*ballast{}
	for _, name := range siteNames {
		t.ballast[name] = &ballast{flow: &flow{Queue: check.Queue{Name: "BALLAST." + name, From: name, At: name}}}
	}
	if t.history, err = os.OpenFile(filepath.Join(out, check.HistoryFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	for _, q := range t.queues() {
		t.write(check.Event{Queue: &q})
	}
	return t, nil
}

func (t *traffic) queues() []check.Queue {
	queues := []check.Queue{t.shared.Queue}
	for _, f := range t.routed {
		queues = append(queues, f.Queue)
	}
	for _, name := range siteNames {
		queues = append(queues, t.ballast[name].flow.Queue)
	}
	return queues
}

func (t *traffic) now() time.Duration { return time.Since(t.began) }

// write is not buffered, so that an interrupted campaign leaves its history.
func (t *traffic) write(e check.Event) {
	if err := json.NewEncoder(t.history).Encode(e); err != nil {
		t.update(func() { t.failure = err })
	}
}

func (t *traffic) number(f *flow) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	f.made++
	return f.made
}

func (t *traffic) invoke(op check.Op) check.Op {
	op.ID, op.Outcome, op.Start = t.ops.Add(1), check.Invoked, t.now()
	t.write(check.Event{Op: &op})
	return op
}

func (t *traffic) conclude(op check.Op) {
	op.End = t.now()
	t.write(check.Event{Op: &op})
	t.update(func() {
		for _, f := range t.routed {
			for _, m := range op.Puts {
				if m.Queue == f.Name && op.Outcome == check.Confirmed {
					f.confirmed = max(f.confirmed, m.Number)
					f.made = max(f.made, m.Number) // since a producer with keys numbers its own
				}
			}
			for _, m := range op.Gets {
				if m.Queue == f.Name && op.Outcome != check.Failed {
					f.arrived, t.arrivals = max(f.arrived, m.Number), t.arrivals+1
				}
			}
		}
	})
}

func (t *traffic) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	close(t.changed)
	t.changed = make(chan struct{})
}

// await reports whether the condition came to hold before ctx ended. It calls it with the lock held.
func (t *traffic) await(ctx context.Context, condition func() bool) bool {
	for ctx.Err() == nil {
		t.mu.Lock()
		holds, changed := condition(), t.changed
		if t.mu.Unlock(); holds {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// resume sets the producers going, and returns the condition that so many messages have arrived since.
func (t *traffic) resume(messages int64) func() bool {
	t.update(func() { t.running, messages = true, messages+t.arrivals })
	return func() bool { return t.arrivals >= messages }
}

// hasFailed reports whether stop has a failure to return.
func (t *traffic) hasFailed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.failure != nil
}

func (t *traffic) pause() { t.update(func() { t.running = false }) }

// probe asks for a new message on every route, and returns the condition that they have all arrived.
// For delayed messages it waits only for the last probe's, so that the next fault finds some that are not yet due.
func (t *traffic) probe() func() bool {
	t.update(func() {
		for _, f := range t.routed {
			f.awaited = f.made
			if f.Delayed {
				f.awaited = f.mark
			}
			f.mark = f.made
		}
	})
	behind := func(f *flow) bool { return f.arrived <= f.awaited }
	return func() bool { return !slices.ContainsFunc(t.routed, behind) }
}

// idle is the condition that no producer is at work, or is about to be.
func (t *traffic) idle() bool {
	return t.busy == 0 && !slices.ContainsFunc(t.routed, func(f *flow) bool { return f != t.done && t.due(f)() })
}

// due is the condition for the producer of these flows to put more.
func (t *traffic) due(flows ...*flow) func() bool {
	owed := func(f *flow) bool { return f.confirmed <= f.mark }
	full := func(f *flow) bool { return f.confirmed-f.arrived >= f.window }
	return func() bool { return slices.ContainsFunc(flows, owed) || t.running && !slices.ContainsFunc(flows, full) }
}

// inStep returns the condition for a sharer to go on. They keep step with the rest, and with one another.
func (t *traffic) inStep() func() bool {
	var next int64
	return func() bool {
		due := t.running && t.arrivals >= next
		if due {
			next = (t.arrivals/24 + 1) * 24
		}
		return due
	}
}

func (t *traffic) String() (text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.routed {
		text += fmt.Sprintf("  %s from %s: %d made, %d confirmed, %d arrived\n", f.address(), f.From, f.made, f.confirmed, f.arrived)
	}
	return text
}
