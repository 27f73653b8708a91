package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// fullQueue returns a manager whose Q is full with one message.
func fullQueue(t *testing.T) *et.Manager {
	m := et.New(t, "QM", 1, "Q", "OTHER")
	m.Alter("Q", func(q *config.Queue) { q.MaxDepth = 1 })
	m.Client(et.Admin).Put("Q", "first")
	return m
}

func currentClient(m *et.Manager) *et.Conn {
	c := m.Client(et.Admin)
	c.Agree(wire.ClientFeatures)
	return c
}

func waitingPut(request uint64, body string, priority uint8) *wire.Put {
	put := et.Put("Q", body)
	put.Request = request
	put.Wait = time.Minute
	put.Message.Priority = priority
	return put
}

func takeEach(m *et.Manager) (bodies []string) {
	for c := m.Client(et.Admin); m.Depth("Q") > 0; {
		bodies = append(bodies, et.Bodies(c.Take("Q", 1))...)
	}
	return bodies
}

func TestWaitingPutsGoByPriorityAndThenInTurn(t *testing.T) {
	m := fullQueue(t)
	for _, name := range []string{"a", "b"} {
		c := currentClient(m)
		for n := range 3 {
			put := waitingPut(1, fmt.Sprint(name, n), 0)
			put.Pipeline = 1
			require.NoError(t, c.Do(put))
		}
	}
	require.NoError(t, currentClient(m).Do(waitingPut(1, "urgent", 9)))
	status, err := m.QueueStatus("Q")
	require.NoError(t, err)
	require.Equal(t, 3, status.WaitingForRoom)
	require.Equal(t, []string{"first", "urgent", "a0", "b0", "a1", "b1", "a2", "b2"}, takeEach(m))
}

func TestWaitingPutSetsNoAlarmButItsDeadline(t *testing.T) {
	m := fullQueue(t)
	c := currentClient(m)
	require.NoError(t, c.Do(waitingPut(1, "late", 0)))
	alarm, _ := m.NextAlarm()
	require.Equal(t, time.Minute, alarm.Sub(m.Now))
	require.Zero(t, c.Pending())
	m.Advance(time.Minute)
	require.Equal(t, wire.QueueFull, wire.ReasonOf(c.Next().(*wire.Done).Err()))
	require.Equal(t, []string{"first"}, takeEach(m))
}

func TestWaitingPutDoesNotHoldUpItsConnection(t *testing.T) {
	m := fullQueue(t)
	c := currentClient(m)
	require.NoError(t, c.Do(waitingPut(100, "second", 0)))
	require.Nil(t, c.Blocked())
	c.Put("OTHER", "passes")
	held := c.Hold("Q", 1)[0]
	require.NoError(t, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag}))
	require.EqualValues(t, 100, c.Next().(*wire.Stored).Request)
	require.Equal(t, []string{"second"}, takeEach(m))
}

// A released client counts on its calls being carried out in order.
func TestReleasedClientsCallsWaitBehindItsPut(t *testing.T) {
	m := fullQueue(t)
	c := m.Client(et.Admin)
	require.NoError(t, c.Do(waitingPut(100, "second", 0)))
	require.NoError(t, c.Do(et.Put("OTHER", "behind")))
	blocked := c.Blocked()
	require.NotNil(t, blocked)
	require.Zero(t, m.Depth("OTHER"))
	require.Equal(t, []string{"first", "second"}, takeEach(m))
	require.Equal(t, 1, m.Depth("OTHER"))
	<-blocked
}

func TestWaitingPutLeavesTheLineWithItsCaller(t *testing.T) {
	m := fullQueue(t)
	gone, cancelled := currentClient(m), currentClient(m)
	require.NoError(t, gone.Do(waitingPut(1, "gone", 0)))
	require.NoError(t, cancelled.Do(waitingPut(1, "cancelled", 0)))
	require.NoError(t, currentClient(m).Do(waitingPut(1, "patient", 0)))
	gone.Hangup()
	require.NoError(t, cancelled.Do(&wire.Close{Stream: 1}))
	require.Equal(t, []string{"first", "patient"}, takeEach(m))
}

func TestWaitingPutFollowsAChangeToItsQueue(t *testing.T) {
	m := fullQueue(t)
	c := currentClient(m)
	require.NoError(t, c.Do(waitingPut(1, "second", 0)))
	require.NoError(t, c.Do(waitingPut(2, "third", 0)))
	m.Alter("Q", func(q *config.Queue) { q.MaxDepth = 2 })
	require.IsType(t, &wire.Stored{}, c.Next())
	m.Alter("Q", func(q *config.Queue) { q.InhibitPut = true })
	require.Equal(t, wire.PutInhibited, wire.ReasonOf(c.Next().(*wire.Done).Err()))
}

func TestWhatWaitsOnOneConnectionIsBounded(t *testing.T) {
	m := fullQueue(t)
	c := currentClient(m)
	put := waitingPut(1, string(make([]byte, 128<<10)), 0)
	put.Pipeline = 1
	count := 0
	for ; c.Blocked() == nil && count < 100; count++ {
		require.NoError(t, c.Do(put))
	}
	require.Equal(t, 32, count, "4 MiB")
}
