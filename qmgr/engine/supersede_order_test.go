package engine_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	et "github.com/bargemq/barge/qmgr/engine/enginetest"
)

func superseding(address, body, key string) *wire.Put {
	put := et.Put(address, body)
	put.Message.Header = (&wire.Header{Supersede: key}).Encode()
	return put
}

func TestTransactionKeepsItsOrderAroundAMessageThatSupersedes(t *testing.T) {
	t.Parallel()
	m := et.New(t, "QM", 1, "Q")
	c := m.Client(et.Admin)
	for _, put := range []*wire.Put{et.Put("Q", "first"), superseding("Q", "second", "key"), et.Put("Q", "third")} {
		put.Tx = 1
		require.NoError(t, c.Ask(put))
	}
	require.NoError(t, c.Ask(&wire.End{Request: 1, Tx: 1, Commit: true}))
	require.Equal(t, []string{"first", "second", "third"}, et.Bodies(m.Browse("Q")))
}

func TestFanOutSupersedesOnAFullTransmissionQueue(t *testing.T) {
	t.Parallel()
	m := et.New(t, "QM", 1)
	m.Change(addSender)
	m.Alter("HQ", func(q *config.Queue) { q.MaxDepth = 1 })
	c := m.Client(et.Admin)
	require.NoError(t, c.Ask(superseding("Q@*", "yesterday's", "prices")))
	require.NoError(t, c.Ask(superseding("Q@*", "today's", "prices")))
	requireReason(t, wire.QueueFull, c.Ask(superseding("Q@*", "another", "notices")))
	require.Equal(t, []string{"today's"}, et.Bodies(m.Browse("HQ")))
}
