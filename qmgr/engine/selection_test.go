package engine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/sysv"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func putType(mtype int64, body string) *wire.Put {
	put := et.Put("Q", body)
	put.Message.Type = mtype
	return put
}

// getType takes one message, or with keep backs it out again.
func getType(t testing.TB, c *et.Conn, mtype int64, keep bool) []string {
	return getSelected(t, c, wire.Selection{Type: mtype}, keep)
}

func getSelected(t testing.TB, c *et.Conn, selection wire.Selection, keep bool) []string {
	stream := c.Request()
	require.NoError(t, c.Do(&wire.Receive{Request: stream, Queue: "Q", Messages: 1, Bytes: 1, Limit: 1, NoWait: true, Select: selection}))
	messages, _ := c.Messages()
	for _, m := range messages {
		require.NoError(t, c.Do(&wire.Settle{Stream: stream, Tag: m.Tag, Backout: keep}))
	}
	require.NoError(t, c.Ask(&wire.Close{Request: 1, Stream: stream}))
	return et.Bodies(messages)
}

func TestSelectionAgreesWithTheKernel(t *testing.T) {
	kernel, err := sysv.Create(sysv.Private, 0o600)
	require.NoError(t, err)
	defer func() { require.NoError(t, kernel.Remove()) }()
	m := et.New(t, "QM", 1, "Q")
	c, random := m.Client(et.Admin), rand.New(rand.NewPCG(1, 1))
	types := []int64{1, 2, 3, 5, math.MaxUint32, math.MaxUint32 + 1, math.MaxInt64}
	for step := range 3000 {
		mtype := types[random.IntN(len(types))]
		if random.IntN(2) == 0 {
			require.NoError(t, c.Ask(putType(mtype, fmt.Sprint(step))))
			require.NoError(t, kernel.TrySend(sysv.NewMessage(mtype, fmt.Append(nil, step))))
			continue
		}
		selection := []int64{0, mtype, mtype, -mtype, -mtype, math.MinInt64}[random.IntN(6)]
		var want []string
		if taken, err := kernel.TryReceive(make(sysv.Message, 64), sysv.Selector{Type: selection}); err == nil {
			want = []string{string(taken.Data())}
		}
		require.Equal(t, want, getType(t, c, selection, true), "type %d", selection)
		require.Equal(t, want, getType(t, c, selection, false), "type %d, after a backout", selection)
		if m.Tidy(); step%200 == 0 {
			m.PowerCut()
			c = m.Client(et.Admin)
		}
	}
}

func TestWaitingStreamsEachGetTheirOwnType(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	sevens, low := m.Client(et.Admin), m.Client(et.Admin)
	require.NoError(t, sevens.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 9, Bytes: 9999, Select: wire.Selection{Type: 7}}))
	require.NoError(t, low.Do(&wire.Receive{Request: 1, Queue: "Q", Messages: 9, Bytes: 9999, Select: wire.Selection{Type: -2}}))
	for _, mtype := range []int64{2, 5, 7, 1, 7} {
		require.NoError(t, m.Client(et.Admin).Ask(putType(mtype, fmt.Sprint(mtype))))
	}
	for c, want := range map[*et.Conn][]string{sevens: {"7", "7"}, low: {"2", "1"}} {
		got, err := c.Messages()
		require.NoError(t, err)
		require.Equal(t, want, et.Bodies(got))
	}
}

func TestBrowseByTypeRunsAcrossPages(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	want := make([][]string, 3)
	for n := range 900 {
		mtype := 2 - n%3
		want[mtype] = append(want[mtype], fmt.Sprint(n))
		require.NoError(t, c.Ask(putType(int64(mtype+1), fmt.Sprint(n))))
	}
	var got []et.Message
	for page, err := (&wire.Browse{Request: 1, Queue: "Q", Select: wire.Selection{Type: -2}}), error(nil); err == nil; {
		require.NoError(t, c.Do(page))
		var messages []et.Message
		messages, err = c.Messages()
		got = append(got, messages...)
		page.After, page.AfterType = got[len(got)-1].Tag, got[len(got)-1].Type
	}
	require.Equal(t, append(want[0], want[1]...), et.Bodies(got))
}

func TestSelectionByIDs(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	var ids []string
	put := func(body, correlID string, mtype int64, priority uint8) {
		f := putType(mtype, body)
		f.Message.CorrelID, f.Message.Priority = []byte(correlID), priority
		require.NoError(t, c.Do(f))
		ids = append(ids, string(c.Next().(*wire.Stored).ID[:]))
	}
	put("a", "x", 1, 0)
	put("b", "", 1, 0)
	require.Equal(t, []string{"b"}, getSelected(t, c, wire.Selection{ID: ids[1]}, true))
	require.Equal(t, []string{"a"}, getSelected(t, c, wire.Selection{CorrelID: "x"}, true))
	put("c", "x", 2, 0) // after the indexes were built
	put("d", "x", 1, 5)
	require.Empty(t, getSelected(t, c, wire.Selection{ID: ids[1], CorrelID: "x"}, false))
	require.Equal(t, []string{"c"}, getSelected(t, c, wire.Selection{CorrelID: "x", Type: 2}, false))
	require.Empty(t, getSelected(t, c, wire.Selection{ID: ids[2]}, false))

	m.PowerCut()
	c = m.Client(et.Admin)
	for _, want := range [][]string{{"d"}, {"a"}, nil} {
		require.Equal(t, want, getSelected(t, c, wire.Selection{CorrelID: "x"}, false))
	}
}

// BenchmarkSelection puts and gets one message behind many that are not selected.
func BenchmarkSelection(b *testing.B) {
	for _, depth := range []int64{1000, 1_000_000} {
		m := et.New(b, "QM", 1, "Q")
		c := m.Client(et.Admin)
		put := func(mtype int64, correlID string) {
			f := putType(mtype, "")
			f.Persistence, f.Message.CorrelID = wire.NonPersistent, []byte(correlID)
			require.NoError(b, c.Ask(f))
		}
		for n := range depth {
			put(2+n%1000, fmt.Sprint(n))
		}
		for i, selection := range []wire.Selection{{Type: -1}, {CorrelID: "wanted"}} {
			b.Run(fmt.Sprint([]string{"type", "correl-id"}[i], "/", depth), func(b *testing.B) {
				require.NoError(b, m.Client(et.Admin).Do(&wire.Browse{Request: 1, Queue: "Q", Select: selection}))
				m.Advance(0) // which builds the index
				for b.Loop() {
					put(1, "wanted")
					require.Len(b, getSelected(b, c, selection, false), 1)
				}
			})
		}
	}
}
