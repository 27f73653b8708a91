package engine_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// redelivered returns the bodies on Q that say so.
func redelivered(m *et.Manager) (bodies []string) {
	for _, message := range m.Browse("Q") {
		if message.Redelivered {
			bodies = append(bodies, string(message.Body))
		}
	}
	return bodies
}

func numbers(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

func TestMessageThatWasSeenSaysSoAfterAPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		m := et.New(t, "QM", seed, "Q")
		c := m.Client(et.Admin)
		c.Put("Q", "first", "unseen")
		require.NoError(t, c.Ask(putType(7, "selected")))
		require.False(t, c.Hold("Q", 1)[0].Redelivered)
		require.NoError(t, c.Do(&wire.Receive{Request: 9, Queue: "Q", Messages: 1, Bytes: 1, Select: wire.Selection{Type: 7}}))
		require.IsType(t, &wire.Delivery{}, c.Next())

		m.PowerCut()
		require.Equal(t, []string{"first", "selected"}, redelivered(m))
		copied := restored(t, m.Copy())
		require.Equal(t, []string{"first", "selected"}, redelivered(copied))
		again := m.Client(et.Admin).Hold("Q", 2)
		require.Equal(t, []int{1, 0}, []int{again[0].Backouts, again[1].Backouts})
	}
}

func TestCrashesOfTheManagerDeadLetterNothing(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold = 2 })
	m.Client(et.Admin).Put("Q", "job")
	for range 3 {
		m.Client(et.Admin).Hold("Q", 1)
		m.Kill()
	}
	c := m.Client(et.Admin)
	held := c.Hold("Q", 1)[0]
	require.NoError(t, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true}))
	require.Equal(t, 1, m.Depth("Q"), "it has failed once")
}

func TestMarksThatRanAheadAreTakenBack(t *testing.T) {
	for name, end := range map[string]func(*et.Manager){
		"at a stop":     (*et.Manager).Finish,
		"after a pause": func(m *et.Manager) { m.Advance(time.Second) },
	} {
		m := et.New(t, "QM", 1, "Q")
		c := m.Client(et.Admin)
		c.Put("Q", numbers(300)...)
		c.Take("Q", 200)
		held := c.Hold("Q", 10)
		require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: held[0].Stream, Seen: 1, Declined: 2}))
		require.Equal(t, []string{"200", "201"}, redelivered(m))
		require.Greater(t, len(redelivered(et.Open(t, m.Disk.AfterKill(), 1))), 9, "a crash cannot tell")

		end(m)
		require.NoError(t, m.Log().Flush())
		m.PowerCut()
		require.Equal(t, []string{"200", "201"}, redelivered(m), name)
	}
}

func TestOnlyAFailureMovesAMessageAside(t *testing.T) {
	closing := func(f wire.Close) func(*et.Manager, *et.Conn, wire.Ticket) {
		return func(_ *et.Manager, c *et.Conn, _ wire.Ticket) { require.NoError(t, c.Ask(&f)) }
	}
	for name, test := range map[string]struct {
		end  func(*et.Manager, *et.Conn, wire.Ticket)
		dead int
	}{
		"close": {closing(wire.Close{Stream: 1, Seen: 1}), 0},
		"released close": {func(m *et.Manager, c *et.Conn, ticket wire.Ticket) {
			c.Agree(0)
			closing(wire.Close{Stream: 1, Seen: 1})(m, c, ticket)
		}, 1},
		"close after a panic": {closing(wire.Close{Stream: 1, Seen: 1, Failed: true}), 1},
		"panic before it":     {closing(wire.Close{Stream: 1, Failed: true}), 0},
		"death":               {func(_ *et.Manager, c *et.Conn, _ wire.Ticket) { c.Hangup() }, 1},
		"farewell": {func(_ *et.Manager, c *et.Conn, ticket wire.Ticket) {
			require.NoError(t, c.Do(&wire.Forget{Secret: ticket.Secret}))
			c.Hangup()
		}, 0},
		"connecting again": {func(m *et.Manager, _ *et.Conn, ticket wire.Ticket) { recall(t, m, ticket) }, 0},
		"stop of the manager": {func(m *et.Manager, c *et.Conn, _ wire.Ticket) {
			m.Quiesce()
			c.Hangup()
		}, 0},
	} {
		m := et.New(t, "QM", 1)
		m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold = 1 })
		c := m.Client(et.Admin)
		c.Agree(wire.ClientFeatures)
		ticket, err := c.Ticket()
		require.NoError(t, err)
		c.Put("Q", "job")
		c.Hold("Q", 1)
		test.end(m, c, ticket)
		require.Equal(t, []int{1 - test.dead, test.dead}, []int{m.Depth("Q"), m.Depth(config.DeadLetterQueue)}, name)
	}
}
