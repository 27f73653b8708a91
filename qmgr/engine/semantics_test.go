package engine_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func alias(m *et.Manager, name, target string) {
	m.Alter(name, func(q *config.Queue) { q.Type, q.Target = config.Alias, target })
}

func receive(queue string) *wire.Receive {
	return &wire.Receive{Request: 1, Queue: queue, Messages: 100, Bytes: 1 << 20}
}

func TestCollectionsAreSeparateNamespaces(t *testing.T) {
	m := et.New(t, "QM", 1, "orders", "shop:orders", "depot:orders")
	m.Change(func(c *config.Catalog) { grant(c, "ann", "shop:*", config.Deliver) })
	ann := m.Client(engine.Caller{User: "ann"})
	ann.Put("shop:orders@QM", "x")
	requireReason(t, wire.NotAuthorised, ann.Ask(et.Put("depot:orders", "x")))
	m.PowerCut()
	require.Equal(t, []int{0, 1, 0}, []int{m.Depth("orders"), m.Depth("shop:orders"), m.Depth("depot:orders")})
}

func TestAliasIsItsOwnRoute(t *testing.T) {
	m := et.New(t, "QM", 1, "Q", "OTHER")
	m.Change(func(c *config.Catalog) {
		addSender(c)
		grant(c, "ann", "A*", config.Deliver, config.Fetch)
	})
	m.Alter("REMOTE", func(q *config.Queue) { q.Type, q.RemoteQueue, q.RemoteManager = config.Remote, "IN", "HQ" })
	for name, target := range map[string]string{"A": "Q", "A.FAR": "REMOTE", "A.XMIT": "HQ", "A.NONE": "NONE"} {
		alias(m, name, target)
	}
	ann := m.Client(engine.Caller{User: "ann"})
	ann.Put("A", "near")
	ann.Put("A.FAR", "far")
	require.Equal(t, "IN@HQ", m.Browse("HQ")[0].Destination)
	requireReason(t, wire.NotAuthorised, ann.Ask(et.Put("Q", "x")))
	requireReason(t, wire.NotAuthorised, ann.Ask(receive("A.XMIT")))
	requireReason(t, wire.WrongQueueType, ann.Ask(receive("A.FAR")))
	requireReason(t, wire.UnknownObject, ann.Ask(et.Put("A.NONE", "x")))
	require.Equal(t, []string{"near"}, et.Bodies(ann.Take("A", 0)))

	require.NoError(t, ann.Do(receive("A")))
	alias(m, "A", "OTHER")
	requireReason(t, wire.Replaced, ann.Next().(*wire.Done).Err())
}

func TestInhibitsApplyToEveryNameOnTheWay(t *testing.T) {
	for _, inhibited := range []string{"Q", "A"} {
		m := et.New(t, "QM", 1, "Q")
		alias(m, "A", "Q")
		c, waiting := m.Client(et.Admin), m.Client(et.Admin)
		require.NoError(t, waiting.Do(receive("A")))
		m.Alter(inhibited, func(q *config.Queue) { q.InhibitGet = true })
		requireReason(t, wire.GetInhibited, waiting.Next().(*wire.Done).Err())
		c.Put("A", "x")
		m.Alter(inhibited, func(q *config.Queue) { q.InhibitPut = true })
		requireReason(t, wire.PutInhibited, c.Ask(et.Put("A", "x")))
		requireReason(t, wire.GetInhibited, c.Ask(receive("A")))
		require.Len(t, m.Browse("A"), 1)
	}
}

func TestExpiry(t *testing.T) {
	m := et.New(t, "QM", 1, "Q", "BUSY")
	c := m.Client(et.Admin)
	for body, lifetime := range []time.Duration{time.Minute, 2 * time.Minute, time.Hour, 0} {
		put := et.Put("Q", string(rune('a'+body)))
		put.Lifetime = lifetime
		require.NoError(t, c.Ask(put))
	}
	c.Put("BUSY", slices.Repeat([]string{strings.Repeat("x", 10_000)}, 20)...)
	m.Tidy() // through a checkpoint
	m.PowerCut()
	next, ok := m.NextAlarm()
	require.True(t, ok)
	require.Equal(t, time.Minute, next.Sub(m.Now))

	c = m.Client(et.Admin)
	held := c.Hold("Q", 1)[0]
	m.Now = m.Now.Add(2 * time.Minute)
	m.Dispatch()
	require.Equal(t, []string{"a", "c", "d"}, et.Bodies(m.Browse("Q")), "a held message cannot expire")
	require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: held.Stream}))
	status, err := m.QueueStatus("Q")
	require.NoError(t, err)
	require.Equal(t, []int64{2, 2}, []int64{status.Depth, status.Expired})

	require.NoError(t, c.Do(receive("Q")))
	require.Equal(t, 58*time.Minute, c.Next().(*wire.Delivery).Lifetime)
	require.Zero(t, c.Next().(*wire.Delivery).Lifetime)
	_, ok = m.NextAlarm()
	require.False(t, ok)
}

func TestPoisonIsMovedAsideAndTakesNoOtherWithIt(t *testing.T) {
	for _, aside := range []string{"ASIDE", "FULL", ""} {
		m := et.New(t, "QM", 1, "ASIDE")
		m.Alter("FULL", func(q *config.Queue) { q.MaxDepth = 0 })
		m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold, q.BackoutQueue = 3, aside })
		m.Client(et.Admin).Put("Q", "before", "poison", "after", "last")
		var processed []string
		deaths := 0
		for ; m.Depth("Q") > 0; deaths++ {
			require.Less(t, deaths, 10)
			c := m.Client(et.Admin)
			require.NoError(t, c.Do(receive("Q")))
			for alive := true; alive && c.Pending() > 0; {
				switch f := c.Next().(type) {
				case *wire.OnDemand:
					require.NoError(t, c.Do(&wire.Credit{Stream: 1, Demand: true}))
				case *wire.Delivery:
					var message wire.Message
					require.NoError(t, new(codec.Codec).Decode(f.Message, &message))
					if alive = string(message.Body) != "poison"; alive {
						processed = append(processed, string(message.Body))
						require.NoError(t, c.Do(&wire.Settle{Stream: 1, Tag: f.Tag}))
					}
				}
			}
			c.Hangup()
			require.NoError(t, m.Log().Flush())
			m.PowerCut()
		}
		require.Equal(t, []string{"before", "after", "last"}, processed)
		require.Equal(t, 3+1, deaths)
		if aside != "ASIDE" {
			aside = config.DeadLetterQueue
		}
		moved := m.Browse(aside)
		require.Equal(t, []string{"poison"}, et.Bodies(moved))
		require.Equal(t, wire.BackedOut, moved[0].DeadReason)
		require.Equal(t, "Q", moved[0].Destination)
	}
}
