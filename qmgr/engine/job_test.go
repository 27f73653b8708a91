package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

// deep is several slices.
const deep = 3000

// deepQueue has messages that expire in a minute, each with its number as its correlation id.
func deepQueue(t *testing.T) *et.Manager {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	c := m.Client(et.Admin)
	for n := range deep {
		put := et.Put("Q", fmt.Sprint(n))
		put.Message.CorrelID = put.Message.Body
		put.Lifetime = time.Minute
		require.NoError(t, c.Do(put))
	}
	return m
}

func TestClearGoesASliceAtATimeAndSparesLaterMessages(t *testing.T) {
	m := deepQueue(t)
	cleared := int64(-1)
	require.NoError(t, m.BeginClear("Q", func(n int64) { cleared = n }))
	require.Greater(t, m.Depth("Q"), deep/2)

	c := m.Client(et.Admin)
	c.Put("Q", "later")
	require.NoError(t, c.Do(&wire.Receive{Request: 2, Queue: "Q", Messages: 10, Bytes: 1 << 20}))
	require.EqualValues(t, -1, cleared)
	m.Advance(0)
	require.EqualValues(t, deep, cleared)
	got, err := c.Messages()
	require.NoError(t, err)
	require.Equal(t, []string{"later"}, et.Bodies(got))
}

func TestMassExpiryGoesASliceAtATimeAndNoneIsDelivered(t *testing.T) {
	m := deepQueue(t)
	c := m.Client(et.Admin)
	c.Put("Q", "lasting")
	m.Now = m.Now.Add(time.Minute)
	require.NoError(t, c.Do(&wire.Receive{Request: 2, Queue: "Q", Messages: 10, Bytes: 1 << 20, NoWait: true}))
	require.Greater(t, m.Depth("Q"), deep/2)
	require.Zero(t, c.Pending(), "it can say neither that there is a message nor that there is none")
	m.Advance(0)
	got, _ := c.Messages()
	require.Equal(t, []string{"lasting"}, et.Bodies(got))
}

func TestFirstSelectionIsIndexedASliceAtATime(t *testing.T) {
	last := fmt.Sprint(deep - 1)
	for _, f := range []wire.Frame{
		&wire.Browse{Request: 1, Queue: "Q", Select: wire.Selection{CorrelID: last}},
		&wire.Receive{Request: 1, Queue: "Q", Messages: 10, Bytes: 1 << 20, NoWait: true, Select: wire.Selection{CorrelID: last}},
	} {
		m := deepQueue(t)
		c, other := m.Client(et.Admin), m.Client(et.Admin)
		require.NoError(t, c.Do(f))
		require.Zero(t, c.Pending())
		put := et.Put("Q", "meanwhile")
		put.Message.CorrelID = []byte(last)
		require.NoError(t, other.Ask(put))
		m.Advance(0)
		got, _ := c.Messages()
		require.Equal(t, []string{last, "meanwhile"}, et.Bodies(got), "%T", f)
	}
}
