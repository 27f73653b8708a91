package queues_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/queues"
	"github.com/bargemq/barge/qmgr/internal/queues/queuestest"
)

func newSite(t *testing.T, edit func(*config.Queue)) *queuestest.Site {
	return queuestest.New(t, "A", func(c *config.Catalog) {
		def := config.NewQueue("Q", config.FromFile)
		edit(&def)
		c.Queues["Q"] = def
	})
}

func message(body string) wire.Message { return wire.Message{Body: []byte(body), Persistent: true} }

func TestWaitersAreServedByPriorityAndThenInTurn(t *testing.T) {
	s := newSite(t, func(q *config.Queue) { q.MaxDepth = 1 })
	require.NoError(t, s.Put("Q", message("first"), queues.Claimant{}))
	for i, body := range []string{"early", "late", "urgent"} {
		m := message(body)
		m.Priority = uint8(i / 2)
		w := new(queues.Waiter)
		w.Proceed = func() {
			if err := s.Put("Q", m, queues.Claimant{Waiter: w}); err != nil {
				s.Wait(w, m.Priority, err)
				return
			}
			s.LeaveLine(w)
		}
		w.Proceed()
	}
	for _, want := range []string{"first", "urgent", "early", "late"} {
		require.Equal(t, []string{want}, s.Bodies("Q"))
		p, _ := s.Named("Q").Next()
		s.State.Remove(p)
		s.Dispatch(func() {})
	}
	require.Zero(t, s.Named("Q").Line.Len())
}

func TestExpiryOutlivesARestart(t *testing.T) {
	s := newSite(t, func(*config.Queue) {})
	brief := message("brief")
	brief.Expiry = s.Time.Add(time.Minute).UnixMicro()
	require.NoError(t, s.Put("Q", brief, queues.Claimant{}))
	require.NoError(t, s.Put("Q", message("lasting"), queues.Claimant{}))
	bytes := s.Named("Q").Bytes

	s = queuestest.Open(t, s.Disk.AfterKill())
	require.Equal(t, bytes, s.Named("Q").Bytes)
	due, _ := s.NextAlarm()
	require.Equal(t, time.Minute, due.Sub(s.Time))
	s.Time = due
	s.Dispatch(func() {})
	require.Equal(t, []string{"lasting"}, s.Bodies("Q"))
}

func TestOnlyAFailureMovesAMessageAside(t *testing.T) {
	s := newSite(t, func(q *config.Queue) { q.BackoutThreshold = 1 })
	require.NoError(t, s.Put("Q", message("poison"), queues.Claimant{}))
	for _, how := range []queues.Outcome{queues.Unseen, queues.Declined, queues.Returned, queues.Failed} {
		require.Empty(t, s.Bodies(config.DeadLetterQueue))
		p, m := s.Named("Q").Next()
		s.Named("Q").Take(p.Priority, m)
		s.GiveBack(p, how)
		s.Sync()
	}
	require.Equal(t, []string{"poison"}, s.Bodies(config.DeadLetterQueue))
	require.Empty(t, s.Bodies("Q"))
}
