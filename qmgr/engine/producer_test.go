package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func recall(t *testing.T, m *et.Manager, ticket wire.Ticket) *wire.Recalled {
	t.Helper()
	c := m.Client(et.Admin)
	require.NoError(t, c.Do(&wire.Recall{Request: 1, Ticket: ticket}))
	return c.Next().(*wire.Recalled)
}

// produce puts to each address, with numbers from 1.
func produce(t *testing.T, m *et.Manager, persistence wire.Persistence, addresses ...string) (*et.Conn, wire.Ticket) {
	c := m.Client(et.Admin)
	ticket, err := c.Ticket()
	require.NoError(t, err)
	for i, address := range addresses {
		put := et.Put(address, "")
		put.Number, put.Persistence = uint64(i+1), persistence
		_ = c.Ask(put) // the caller recalls the outcome
	}
	return c, ticket
}

func TestRecallTellsRefusalsFromPutsAndFences(t *testing.T) {
	m := et.New(t, "QM", 1, "Q")
	old, ticket := produce(t, m, wire.Persistent, "Q", "Q", "NONE", "Q")
	want := wire.History{Runs: []wire.Run{{First: 1, Last: 2}, {First: 4, Last: 4}}}
	require.Equal(t, &wire.Recalled{Request: 1, History: want}, recall(t, m, ticket))
	require.Error(t, old.Do(et.Put("Q", "still on its way")))
	require.Equal(t, ticket.IDOf(4), m.Browse("Q")[2].ID)

	filler := m.Client(et.Admin)
	for range 100 { // enough for several checkpoints
		filler.Put("Q", string(make([]byte, 4000)))
		filler.Take("Q", 0)
		m.Tidy()
	}
	m.PowerCut()
	require.Equal(t, &wire.Recalled{Request: 1, History: want, Restarted: true}, recall(t, m, ticket))
	c := m.Client(et.Admin)
	require.NoError(t, c.Do(&wire.Forget{Secret: ticket.Secret}))
	require.Empty(t, recall(t, m, ticket).History.Runs)
}

func TestWhatIsForgottenIsNeverCalledUndone(t *testing.T) {
	m := et.NewOn(t, 8<<20, "QM", 1, "Q")
	var addresses []string
	for range wire.MaxRuns + 1 {
		addresses = append(addresses, "Q", "NONE")
	}
	c, first := produce(t, m, wire.Persistent, addresses...)
	c.Hangup()
	require.EqualValues(t, 1, recall(t, m, first).History.Forgotten)

	for range 16_384 {
		c, _ := produce(t, m, wire.NonPersistent, "Q")
		c.Hangup()
	}
	_, idle := produce(t, m, wire.Persistent)
	require.NoError(t, m.Log().Flush())
	m.PowerCut()
	require.Greater(t, recall(t, m, first).History.Forgotten, uint64(len(addresses)))
	require.Zero(t, recall(t, m, idle).History.Forgotten)

	again := et.Put("Q", "x")
	again.Again = true
	require.NoError(t, m.Client(et.Admin).Ask(again))
	again.Persistence = wire.NonPersistent
	require.Equal(t, wire.OutcomeUnknown, wire.ReasonOf(m.Client(et.Admin).Ask(again)))
}
