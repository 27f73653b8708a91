package protocol_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/chanmgr/protocol"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func control(m *et.Manager, stoppedAt int64) {
	m.Change(func(c *config.Catalog) {
		def := c.Channels[channelName]
		def.Control.StoppedAt = stoppedAt
		c.Channels[channelName] = def
	})
}

func TestStopAtAnyStepLeavesNothingInDoubt(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		w := newWorld(t, seed)
		w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 4 + int64(seed%3*2) })
		var sent []string
		for n := range 6 {
			sent = append(sent, fmt.Sprintf("%020000d", n))
		}
		w.put(sent...)
		c := w.connect()
		for range seed / 2 % 30 {
			w.step()
		}
		stopped := []*et.Manager{w.from, w.to}[seed%2]
		control(stopped, 1)
		w.settle()
		require.Equal(t, wire.ChannelEnded, wire.ReasonOf(c.sender.err), "seed %d: %v", seed, c.sender.err)
		require.False(t, stopped.Finishing(channelName))
		require.Zero(t, w.sender().InDoubt, "seed %d", seed)

		control(stopped, 0)
		w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = config.NoLimit })
		require.NoError(t, w.exchange())
		require.Equal(t, sent, w.arrived(), "seed %d", seed)
	}
}

func TestReceiverWhoseQmgrConfirmsNothingSaysSoAtBothEnds(t *testing.T) {
	w := newWorld(t, 1)
	c := w.connect()
	w.settle()
	w.put("x")
	w.stepUntil(func() bool { return len(c.receiver.toQmgr) > 0 })
	for tick := range time.Duration(2) {
		_, paused := c.sender.link.Status()
		require.Empty(t, paused)
		c.sender.link.Heard(c.receiver.link.Tick(tick+1).ToPartner.(*wire.Heartbeat), tick+1)
	}
	for _, link := range []*protocol.Link{c.sender.link, c.receiver.link} {
		_, paused := link.Status()
		require.Contains(t, paused, "B has been sent messages, and its qmgr has not confirmed them")
	}
	w.settle()
	_, paused := c.sender.link.Status()
	require.Empty(t, paused)
}

func TestRoundTripLeavesOutTheTimeThatAHeartbeatWasHeld(t *testing.T) {
	c := newWorld(t, 1).connect()
	const theirClock = time.Hour
	c.receiver.link.Heard(c.sender.link.Tick(time.Second).ToPartner.(*wire.Heartbeat), theirClock)
	echo := c.receiver.link.Tick(theirClock + 5*time.Second).ToPartner.(*wire.Heartbeat)
	_, roundTrip := c.sender.link.Heard(echo, 6200*time.Millisecond)
	require.Equal(t, 200*time.Millisecond, roundTrip)
}

func TestDeadLetterAfterWaitsOnceForEachBlockage(t *testing.T) {
	w := newWorld(t, 1)
	w.to.Alter("Q", func(q *config.Queue) { q.InhibitPut = true })
	w.to.Change(func(c *config.Catalog) {
		def := c.Channels[channelName]
		def.DeadLetterAfter = config.Duration(time.Minute)
		c.Channels[channelName] = def
	})
	deadAfter := func(d time.Duration, bodies ...string) int {
		w.to.Now = w.to.Now.Add(d)
		w.to.Dispatch()
		w.put(bodies...)
		require.NoError(t, w.exchange())
		return w.to.Depth(config.DeadLetterQueue)
	}
	require.Equal(t, 0, deadAfter(0, "1", "2"))
	require.Equal(t, 0, deadAfter(59*time.Second), "connecting again does not restart the wait")
	require.Equal(t, 3, deadAfter(time.Second, "3"))
	require.Equal(t, 3, deadAfter(time.Hour, "4"))
	require.Equal(t, 4, deadAfter(time.Minute))

	require.Equal(t, 4, deadAfter(time.Hour, "withdrawn"))
	control(w.from, 1)
	w.settle()
	w.from.Client(et.Admin).Take("B", 0)
	control(w.from, 0)
	require.Equal(t, 4, deadAfter(time.Hour, "5"), "it does not inherit the wait of one that has gone")
}

// pauseOnDemand has a non-persistent message wait for room at the receiver, on an on-demand channel.
func (w *world) pauseOnDemand() *conn {
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 0 })
	w.from.Change(func(c *config.Catalog) {
		def := senderDefinition()
		def.OnDemand = true
		c.Channels[channelName] = def
	})
	put := et.Put("Q@B", "in memory")
	put.Persistence = wire.NonPersistent
	require.NoError(w.t, w.from.Client(et.Admin).Ask(put))
	c := w.connect()
	w.settle()
	return c
}

func TestPausedOnDemandChannelIsNotIdleAndAStopKeepsWhatWaits(t *testing.T) {
	w := newWorld(t, 1)
	c := w.pauseOnDemand()
	w.from.Now = w.from.Now.Add(time.Hour)
	w.from.Dispatch()
	w.settle()
	require.NoError(t, c.sender.err)
	control(w.from, 1)
	w.settle()
	require.Zero(t, w.to.Health().Purged)
	require.Equal(t, []string{"in memory"}, et.Bodies(w.from.Browse("B")))
}

func TestCutLinkCountsTheNonPersistentMessagesThatWaited(t *testing.T) {
	w := newWorld(t, 1)
	w.pauseOnDemand()
	w.cut()
	w.settle()
	require.EqualValues(t, 1, w.to.Health().Purged)
	require.Zero(t, w.sender().Backlog)
}

func TestAbandonedFileDoesNotCountTheMessageAheadOfItAsTaken(t *testing.T) {
	w := newWorldOn(t, 1, 16<<20)
	w.to.Alter("Q2", func(*config.Queue) {})
	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 0 })
	w.putWith("Q2@B", "file", 0, 4<<20)
	w.connect()
	w.stepUntil(func() bool { return w.to.Health().HalfReceivedBytes >= 1<<20 })
	put := et.Put("Q@B", "in memory")
	put.Persistence = wire.NonPersistent
	require.NoError(t, w.from.Client(et.Admin).Ask(put))
	w.settle()
	require.Equal(t, []string{"file"}, et.Bodies(w.from.Client(et.Admin).Take("B", 0)))
	w.settle()
	require.EqualValues(t, 1, w.sender().Backlog)

	w.to.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
	w.settle()
	require.Equal(t, []string{"in memory"}, w.arrived())
	require.Zero(t, w.sender().Backlog)
	require.Zero(t, w.to.Health().HalfReceived)
}

func TestStopCountsWhatAReleasedSenderWillHaveDropped(t *testing.T) {
	w := newWorld(t, 1)
	w.released = true
	w.pauseOnDemand()
	control(w.from, 1)
	w.settle()
	require.EqualValues(t, 1, w.to.Health().Purged)
}

func TestManagersSecondNameHasTheSameGrants(t *testing.T) {
	w := newWorld(t, 1)
	w.from.Change(func(c *config.Catalog) { c.Manager.DefaultTransmissionQueue = "B" })
	w.to.Alter("HEAD", func(q *config.Queue) { q.Type, q.RemoteManager = config.Remote, "B" })
	w.from.Client(et.Admin).Put("Q@HEAD", "x")
	w.from.Client(et.Admin).Put("PRIVATE@HEAD", "y")
	require.NoError(t, w.exchange())
	require.Equal(t, []int{1, 0}, []int{w.to.Depth("Q"), w.to.Depth("PRIVATE")})
}
