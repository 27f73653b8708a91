package protocol_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestBacklogThatStandsForAMinuteNeedsAttentionAtBothEnds(t *testing.T) {
	// Each connection opens, and is cut before it has carried a message.
	connectBriefly := func(w *world) {
		c := w.connect()
		w.stepUntil(func() bool { return c.receiver.qmgr.Pending() > 0 })
		w.cut()
	}
	for name, hinder := range map[string]func(*world){
		"connections that carry nothing": connectBriefly,
		"a queue that takes nothing": func(w *world) {
			w.to.Alter("Q", func(q *config.Queue) { q.InhibitPut = true })
			w.connect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.put("1", "2", "3")
			for range 5 {
				hinder(w)
				w.pass(11 * time.Second)
				require.NotContains(t, attention(w.from)+attention(w.to), "no progress")
			}
			w.pass(5 * time.Second)
			require.Contains(t, attention(w.from), "no progress for 1m0s, with 3 messages waiting for B")
			require.Contains(t, attention(w.to), "no progress for 1m0s, with 3 messages waiting at A")
			require.Len(t, w.receiver().Stalled, 1)

			w.to.Alter("Q", func(q *config.Queue) { q.InhibitPut = false })
			require.NoError(t, w.exchange())
			w.pass(time.Hour)
			require.Empty(t, attention(w.from)+attention(w.to))
		})
	}
}

func TestSlowFileIsProgress(t *testing.T) {
	w := newWorldOn(t, 1, 16<<20)
	w.putWith("Q@B", "large", 0, 4<<20)
	w.connect()
	for w.to.Depth("Q") == 0 {
		require.NotContains(t, attention(w.from)+attention(w.to), "no progress")
		require.True(t, w.step())
		for _, m := range []*et.Manager{w.from, w.to} {
			m.Tidy()
			m.Advance(500 * time.Millisecond)
		}
	}
	require.Greater(t, w.to.Now.Sub(time.UnixMicro(w.to.Browse("Q")[0].PutTime)), time.Minute)
}

func TestTwoManagersWithOneNameAreReportedAtBothEnds(t *testing.T) {
	eachRelease(t, func(t *testing.T, w *world) {
		twins := []*et.Manager{w.newSender("A"), w.newSender("A")}
		for _, w.from = range append(twins, twins...) {
			require.NoError(t, w.exchange())
		}
		require.Contains(t, attention(w.to), "two managers are using the name A on channel LINK")
		if !w.released {
			require.Contains(t, attention(w.from), "B says that two managers are using the name A")
		}
		w.pass(5 * time.Minute)
		require.Empty(t, attention(w.to)+attention(w.from))
	})
}

func TestRestartedOrRebuiltManagerIsNoNamesake(t *testing.T) {
	w := newWorld(t, 1)
	for range 10 {
		w.deliver("before")
		w.restart(w.from, w.from.Kill)
		w.deliver("after")
		w.addSender("A")
	}
	require.Empty(t, attention(w.to))
}

func TestLateCallsOfDeadRunsAreNoNamesake(t *testing.T) {
	w := newWorld(t, 1)
	for range 10 {
		w.deliver("before")
		late := w.connect()
		w.stepUntil(func() bool { return len(late.receiver.toQmgr) > 0 })
		w.restart(w.from, w.from.Kill)
		w.conns = nil // the receiver's qmgr hears that call only after the next run's
		w.deliver("after")
		w.conns = append(w.conns, late)
		w.settle()
	}
	require.Empty(t, attention(w.to)+attention(w.from))
}

func TestTwoRunsOfOneStoreAreNamesakes(t *testing.T) {
	w := newWorld(t, 1)
	call := func(run uint64) {
		attach := &wire.Attach{Partner: "A", Store: w.from.Log().ID(), Offer: wire.Offer{Run: run}}
		c := w.connect()
		c.receiver.toQmgr = [][]byte{wire.Append(nil, attach)}
		w.cut()
		w.settle()
	}
	for range 4 {
		call(1)
		require.Empty(t, attention(w.to))
		call(2)
	}
	require.Contains(t, attention(w.to), "two managers are using the name A on channel LINK")
	w.pass(5 * time.Minute)
	call(1)
	require.Empty(t, attention(w.to))
}

func TestStallOfAStoppedChannelSaysToStartIt(t *testing.T) {
	w := newWorld(t, 1)
	w.put("1")
	w.pass(time.Minute)
	require.Contains(t, attention(w.from), "see why with `barge channel show")
	alterChannel(w.from, func(def *config.Channel) { def.Control.StoppedAt = 1 })
	require.Contains(t, attention(w.from), "it is stopped, so run `barge channel start")
}
