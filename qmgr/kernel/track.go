package kernel

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// The kernel cannot say when a message is read, so the tracker looks: often while
// they are leaving, seldom while they are not, and never when none is there.
const (
	briskLook = 2 * time.Millisecond
	slowLook  = time.Second
	// The cost of copying a queue grows with the square of its depth, so one that
	// is deeper than shallow is copied for only a share of the time.
	shallow   = 256
	lookShare = 10
	// lastLookTime bounds the look that a stop waits for.
	lastLookTime = 50 * time.Millisecond
)

// A tracker lists the messages that were fed and not yet seen to leave.
type tracker struct {
	mu       sync.Mutex
	messages []fedMessage

	// The last look that copied the queue.
	lookedAt time.Time
	saw      sysv.Info
	tracked  int
	took     time.Duration
}

type fedMessage struct {
	seq        uint64
	id         wire.MessageID
	persistent bool
	content    uint64 // a hash of type and data
}

var contentSeed = maphash.MakeSeed()

func (t *tracker) add(f engine.Feeding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.messages = append(t.messages, fedMessage{f.Seq, f.ID, f.Persistent, maphash.Bytes(contentSeed, f.Message)})
}

func (t *tracker) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.messages)
}

func (t *tracker) takeAll() []fedMessage {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.messages
	t.messages = nil
	return all
}

// takeLeft removes, of the first n messages, those that are not among the present.
// Whatever readers select, equal messages leave in the order that they came, so
// those that remain are the latest.
func (t *tracker) takeLeft(n int, present map[uint64]int) (left []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := n
	for _, m := range slices.Backward(t.messages[:n]) {
		if present[m.content] == 0 {
			left = append(left, m.seq)
			continue
		}
		present[m.content]--
		kept--
		t.messages[kept] = m
	}
	t.messages = t.messages[kept:]
	return left
}

// census counts a queue's messages by content. Going towards the head it may
// count one twice as others leave, but cannot miss one that stays.
func census(ctx context.Context, id sysv.Queue, depth int64) (map[uint64]int, error) {
	var peeker sysv.Peeker
	present := map[uint64]int{}
	for index := depth - 1; index >= 0; index-- {
		m, err := peeker.Peek(id, index)
		if err == nil {
			present[maphash.Bytes(contentSeed, m)]++
		} else if !errors.Is(err, sysv.ErrNoMessage) {
			return nil, err
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	return present, nil
}

// track deletes fed messages from the log as they leave the kernel.
func (q *queue) track(ctx context.Context, id sysv.Queue) error {
	for pause := briskLook; ctx.Err() == nil; {
		if q.fed.count() == 0 {
			_ = q.wakeTracker.await(ctx)
			continue
		}
		anyLeft, err := q.look(ctx, id)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if pause = min(2*pause, slowLook); anyLeft {
			pause = briskLook
		}
		sleep(ctx, briskLook)
		select {
		case <-ctx.Done():
		case <-q.wakeTracker:
			pause = briskLook
		case <-time.After(pause - briskLook):
		}
	}
	// What has been read by now is not to be fed again after a reboot.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLookTime)
	defer cancel()
	_, _ = q.look(last, id)
	return context.Cause(ctx)
}

func (q *queue) look(ctx context.Context, id sysv.Queue) (anyLeft bool, err error) {
	t, now := &q.fed, time.Now()
	n := t.count() // before the look, so that each of these was in the kernel by then
	info, err := id.Stat()
	// The kernel's times are whole seconds, and a little behind ours.
	if err != nil || n == 0 || info == t.saw && n == t.tracked && info.Received < t.lookedAt.Unix()-1 {
		return false, err
	}
	if info.Messages > shallow && now.Sub(t.lookedAt) < lookShare*t.took {
		return false, nil
	}
	present, err := census(ctx, id, info.Messages)
	if err != nil {
		return false, err
	}
	q.locked(func() {
		left := t.takeLeft(n, present)
		q.bridge.Forget(left...)
		anyLeft, t.lookedAt, t.took, t.saw, t.tracked = len(left) > 0, now, time.Since(now), info, n-len(left)
	})
	return anyLeft, nil
}
