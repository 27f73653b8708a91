package engine_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func TestStepOfTheWallClockChangesNoExpiryOrAge(t *testing.T) {
	const day = 24 * time.Hour
	for _, step := range []time.Duration{day, -day, -50 * 365 * day} {
		m := et.New(t, "QM", 1, "Q")
		put := et.Put("Q", "lasts 12 hours")
		put.Lifetime = 12 * time.Hour
		require.NoError(t, m.Client(et.Admin).Ask(put))
		m.Advance(time.Hour)
		m.SetClock(step)
		m.WatchClock()
		require.NoError(t, m.Log().Flush())

		for hours := range int64(3) {
			status, err := m.QueueStatus("Q")
			require.NoError(t, err)
			require.Equal(t, []int64{1, (1 + hours) * 3600}, []int64{status.Depth, status.OldestAgeSeconds}, step)
			m.Advance(time.Hour)
			m.PowerCut()
		}
		m = restored(t, m.Copy()).At(m)
		m.Client(et.Admin).Put("Q", "later")
		require.Equal(t, m.Wall().UnixMicro(), m.Browse("Q")[1].PutTime, "people are shown the wall clock")
		m.Advance(8*time.Hour - time.Second)
		require.Equal(t, 2, m.Depth("Q"))
		m.Advance(time.Second)
		require.Equal(t, 1, m.Depth("Q"))
	}
}

func TestHostThatStartsIn1970ExpiresNothingWhenItIsPutRight(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	put := et.Put("Q", "lasts an hour")
	put.Lifetime = time.Hour
	require.NoError(t, m.Client(et.Admin).Ask(put))
	since1970 := m.Now.Sub(time.Unix(0, 0))
	for range 2 {
		m.SetClock(-since1970)
		m.PowerCut()
		m.Advance(time.Minute)
		m.SetClock(since1970)
		m.Advance(time.Minute)
		require.NoError(t, m.Log().Flush())
		require.Equal(t, 1, m.Depth("Q"))
	}
	m.Advance(time.Hour)
	require.Zero(t, m.Depth("Q"))
}

func TestDeadLetterKeepsItsTimeThroughAStepOfTheClock(t *testing.T) {
	m := et.New(t, "QM", 1)
	m.Alter("Q", func(q *config.Queue) { q.BackoutThreshold = 1 })
	c := m.Client(et.Admin)
	put := et.Put("Q", "lasts an hour")
	put.Lifetime = time.Hour
	require.NoError(t, c.Ask(put))
	m.SetClock(48 * time.Hour)
	held := c.Hold("Q", 1)[0]
	require.NoError(t, c.Do(&wire.Settle{Stream: held.Stream, Tag: held.Tag, Backout: true}))
	m.SetClock(-5 * time.Hour)
	m.Advance(3 * time.Hour)
	moveAll(t, m, c, config.DeadLetterQueue, admin.Move{})
	m.Advance(time.Hour - time.Second)
	require.Equal(t, 1, m.Depth("Q"))
	m.Advance(time.Second)
	require.Zero(t, m.Depth("Q"))
}
