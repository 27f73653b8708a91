package protocol_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func numbered(prefix string, count int) (bodies []string) {
	for n := range count {
		bodies = append(bodies, fmt.Sprint(prefix, n))
	}
	return bodies
}

// consume takes messages one at a time, with a pause before each.
func (w *world) consume(count int, pause time.Duration) (bodies []string) {
	c := w.to.Client(et.Admin)
	for range count {
		w.pass(pause)
		bodies = append(bodies, et.Bodies(c.Take("Q", 1))...)
	}
	return bodies
}

func from(prefix string, bodies []string) []string {
	return slices.DeleteFunc(slices.Clone(bodies), func(body string) bool { return !strings.HasPrefix(body, prefix) })
}

func eachOrder(t *testing.T, test func(t *testing.T, w *world)) {
	for _, kind := range []string{"channel", "queue", "released"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, 1)
			w.released = kind == "released"
			if !w.released {
				alterChannel(w.to, func(def *config.Channel) { def.Order = config.Order(kind) })
			}
			test(t, w)
		})
	}
}

func TestBacklogsForOneQueueTakeTurns(t *testing.T) {
	eachOrder(t, func(t *testing.T, w *world) {
		w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 5 })
		for _, name := range []string{"A", "C", "D"} {
			w.addSender(name)
			w.put(numbered(name, 100)...)
			w.connectAlso()
			w.settle()
		}
		taken := w.consume(65, 0)
		for _, name := range []string{"A", "C", "D"} {
			require.Len(t, from(name, taken[5:]), 20, "%v", taken)
			require.Equal(t, numbered(name, len(from(name, taken))), from(name, taken))
		}
	})
}

func TestHigherPriorityGoesFirstInLine(t *testing.T) {
	eachOrder(t, func(t *testing.T, w *world) {
		w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
		w.put(numbered("A", 10)...)
		w.connect()
		w.settle()
		w.addSender("C")
		w.putWith("Q@B", "urgent", 9, 0)
		w.putWith("Q@B", "urgent too", 9, 0)
		w.connectAlso()
		require.Equal(t, []string{"A0", "urgent", "urgent too", "A1"}, w.consume(4, 0))
	})
}

func TestPlaceInLineOutlivesAConnection(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
	w.to.Client(et.Admin).Put("Q", "local")
	w.put("first in line")
	w.connect()
	w.settle()
	w.cut()
	w.settle()
	shaky := w.from
	w.addSender("C")
	w.put(numbered("C", 5)...)
	w.connectAlso()
	w.settle()
	w.from = shaky
	w.connectAlso()
	require.Equal(t, []string{"local", "first in line", "C0"}, w.consume(3, 0))
}

func TestDeadLetterAfterCountsOnlyTimeInWhichTheQueueTookNothing(t *testing.T) {
	eachOrder(t, func(t *testing.T, w *world) {
		alterChannel(w.to, func(def *config.Channel) { def.DeadLetterAfter = config.Duration(5 * time.Second) })
		w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
		for n := range 10 {
			w.putWith("Q@B", fmt.Sprint("urgent", n), 9, 0)
		}
		w.connect()
		w.settle()
		w.addSender("C")
		w.put("patient", "too late")
		w.connectAlso()
		require.Equal(t, numbered("urgent", 10), w.consume(10, 4*time.Second))
		w.pass(4 * time.Second)
		require.Equal(t, []string{"patient"}, w.arrived())
		require.Zero(t, w.to.Depth(config.DeadLetterQueue))
		w.pass(2 * time.Second)
		require.Equal(t, []string{"too late"}, et.Bodies(w.to.Browse(config.DeadLetterQueue)))
	})
}

// sendPastABlockedQueue alternates messages for Q, which takes none, and for Q2.
func (w *world) sendPastABlockedQueue(block func(*config.Queue)) *conn {
	w.to.Alter("Q", block)
	w.to.Alter("Q2", func(*config.Queue) {})
	for n := range 50 {
		w.putWith("Q@B", fmt.Sprint(n), 0, 0)
		w.putWith("Q2@B", fmt.Sprint(n), 0, 0)
	}
	c := w.connect()
	w.pass(time.Second)
	return c
}

var blocks = map[string]func(*config.Queue){
	"is full":       func(q *config.Queue) { q.MaxDepth = 0 },
	"are inhibited": func(q *config.Queue) { q.InhibitPut = true },
}

func TestOrderByQueueAtEitherEndHoldsOnlyTheBlockedQueue(t *testing.T) {
	for why, block := range blocks {
		for _, atSender := range []bool{false, true} {
			w := newWorld(t, 1)
			asker := map[bool]*et.Manager{false: w.to, true: w.from}[atSender]
			alterChannel(asker, func(def *config.Channel) { def.Order = config.QueueOrder })
			c := w.sendPastABlockedQueue(block)
			require.Equal(t, numbered("", 50), et.Bodies(w.to.Browse("Q2")))
			_, paused := c.sender.link.Status()
			require.Empty(t, paused)
			require.Regexp(t, `messages for "Q@B" have waited here .*`+why, attention(w.from))
			require.Regexp(t, `messages for "Q@B" have waited at A .*`+why, attention(w.to))

			w.to.Alter("Q", func(q *config.Queue) { *q = config.NewQueue("Q", config.FromFile) })
			w.settle()
			require.Equal(t, numbered("", 50), w.arrived())
			require.Empty(t, attention(w.from)+attention(w.to))
		}
	}
}

func TestPausedChannelNamesTheOrderKey(t *testing.T) {
	for advice, released := range map[string]bool{`unless the channel has order = "queue"`: false, "needs a newer Barge at A": true} {
		for _, block := range blocks {
			w := newWorld(t, 1)
			w.released = released
			c := w.sendPastABlockedQueue(block)
			require.Zero(t, w.to.Depth("Q2"))
			for _, e := range []*end{c.sender, c.receiver} {
				_, paused := e.link.Status()
				require.Contains(t, paused, advice)
			}
		}
	}
}

func TestOrderThatAReleasedPartnerCannotHaveNeedsAttention(t *testing.T) {
	w := newWorld(t, 1)
	w.released = true
	alterChannel(w.from, func(def *config.Channel) { def.Order = config.QueueOrder })
	w.connect()
	w.settle()
	require.Contains(t, attention(w.from), `has order = "queue", and the Barge at B is too old`)
}
